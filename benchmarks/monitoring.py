"""What monitoring costs the daemon's step, a day's report, a monitor's memory, and how often a
comparison of two runs is wrong.

Run as `python -m benchmarks.monitoring [step|report|memory|comparison]...`, on a quiet machine.
"""

import argparse
import os
import pty
import re
import statistics
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from benchmarks.common import interleave, scratch, upright
from controller import simulate
from controller.logs.reader import Log
from controller.monitoring.comparison import Comparison
from controller.monitoring.report import Report
from testbed.harness import COMMAND, environment, finish, start
from testbed.monitoring import write_day

POLL_S, SCRAPE_S = 0.2, 1.0
PAIRS = 60
fetch = build_opener(ProxyHandler({})).open


@contextmanager
def three_monitors():
    """A terminal that is read, a page that is polled as a browser would, and a scraper."""
    done = threading.Event()

    def poll(url, every_s):
        while not done.wait(every_s):
            fetch(url).read()

    def read(terminal):
        with suppress(OSError):
            while os.read(terminal, 1 << 16):
                pass

    ours, theirs = pty.openpty()
    env = environment(TERM="xterm", UPRIGHT_PARENT_PID=str(os.getpid()))
    processes = {
        "terminal": subprocess.Popen([*COMMAND, "monitor"], stdout=theirs, env=env),
        "web": start("monitor", "--web", "--web-port=0"),
        "prometheus": start("monitor", "--prometheus", "--prometheus-port=0"),
    }
    os.close(theirs)
    clients = []
    try:
        os.read(ours, 1)
        threading.Thread(target=read, args=(ours,), daemon=True).start()
        for name, path, every_s in ("web", "view.json", POLL_S), ("prometheus", "", SCRAPE_S):
            url = next(filter(None, (re.search(r"http\S+", s) for s in processes[name].stderr)))[0]
            clients.append(threading.Thread(target=poll, args=(url + path, every_s)))
            clients[-1].start()
        yield processes
        assert all(process.poll() is None for process in processes.values()), "a monitor died"
        assert all(client.is_alive() for client in clients), "a request failed"
    finally:
        done.set()
        for client in clients:
            client.join()
        for process in processes.values():
            process.terminate()
            process.communicate()
        os.close(ours)


def step(options, folder):
    def alone():
        return upright("run", "--link", options.link, "--log", folder, "--seconds", options.seconds)

    runs = interleave(options.repeats, alone=alone, monitored=three_monitors()(alone))
    for name, totals in runs.items():
        p99 = sorted(each["step_us"]["p99"] for each in totals)
        print(
            f"{name}: {sum(each['missed'] for each in totals)} of "
            f"{sum(each['steps'] for each in totals):,} ticks missed; p99 step time "
            f"{statistics.median(p99):.0f} µs (runs from {p99[0]:.0f} to {p99[-1]:.0f})"
        )


def report(options, folder):
    log = write_day(folder / "day.log")
    for words in [], ["--html", folder / "day.html", "--overwrite"]:
        took_s = []
        for _ in range(options.repeats):
            began_s = time.monotonic()
            process = start("report", log, *words)
            peak_mib = 0.0
            while process.poll() is None:
                peak_mib = max(peak_mib, memory_mib(process, "VmHWM"))
                time.sleep(0.02)
            assert process.returncode == 0, process.communicate()
            took_s.append(time.monotonic() - began_s)
        print(
            f"report{' --html' * bool(words)} of a day ({log.stat().st_size / 1e6:.0f} MB): "
            f"{statistics.median(took_s):.2f} s, {peak_mib:.0f} MiB"
        )
    for segment in folder.glob("day.log*"):
        segment.unlink()


def memory(options, folder):
    """A daemon in lockstep gives the monitors hours of ticks in a minute."""
    with three_monitors() as monitors:
        daemon = start("run", "--lockstep", "--explore=2", "--json")
        sizes = {name: [] for name in monitors}
        for _ in range(6):
            time.sleep(options.seconds / 3)
            for name, process in monitors.items():
                sizes[name].append(memory_mib(process, "VmRSS"))
        daemon.terminate()
        print(f"resident MiB, at six times during {finish(daemon)['steps']:,} ticks:")
    for name, values in sizes.items():
        print(f"  {name:11}", *(f"{value:.1f}" for value in values))


def comparison(options, folder):
    """Pairs of minutes on `bench` that differ only in their seeds, or also in their exploration."""

    def minute(explore_n, seed):
        log = folder / "minute.log"
        simulate("pid", "bench", log=log, explore=explore_n, seed=seed, overwrite=True)
        return Report(Log(log))

    for first_n, second_n in (0, 0), (1, 1), (1, 1.2):
        found = []
        for seed in range(0, 2 * PAIRS, 2):
            both = Comparison(minute(first_n, seed), minute(second_n, seed + 1))
            found.append(both.summary()["cost"]["better"])
        print(
            f"--explore {first_n} against {second_n}, of {PAIRS} pairs: the first is said to cost "
            f"less in {found.count('first')}, and the second in {found.count('second')}"
        )


def memory_mib(process, field):
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0


def main():
    parts = {part.__name__: part for part in (step, report, memory, comparison)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seconds", type=float, default=20, help="of each run of the daemon")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--link", default="sim")
    options = parser.parse_args()
    with scratch() as folder:
        for name in options.parts:
            parts[name](options, folder)


if __name__ == "__main__":
    main()
