"""Reading a million log rows, beside the mcap library's Python reader."""

import json

from mcap.reader import make_reader

from benchmarks.common import compare, interleave, scratch, upright, wall_s
from benchmarks.long_log import write_day
from controller import read_log

ROWS = 1_002_000


def read_mcap(path, decode):
    with path.open("rb") as file:
        for *_, message in make_reader(file).iter_messages(log_time_order=False):
            decode(message.data)


if __name__ == "__main__":
    with scratch() as folder:
        log, mcap = folder / "a.log", folder / "a.mcap"
        write_day(log, ROWS)
        upright("export", log, mcap)
        runs = interleave(
            3,
            ours=lambda: wall_s(read_log, log),
            decoded=lambda: wall_s(read_mcap, mcap, json.loads),
            undecoded=lambda: wall_s(read_mcap, mcap, len),
        )
    for name in ("decoded", "undecoded"):
        compare(f"A million rows, beside mcap, {name}", runs["ours"], runs[name], "s")
