"""The loop as a rig sees it under load, beside a bare pyserial loop. Needs SCHED_FIFO."""

import json
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from statistics import fmean

import typer

from benchmarks.common import busy, compare, interleave, row, scratch, upright
from plant_sim.profile_file import load_profile, save_profile
from testbed.harness import ROOT, changed, environment, eventually, start

BAUDS = (115_200, 1_000_000)
ROWS = {
    "answer": "From a sample to its command",
    "spread": "The commands' spread",
    "polls": "The polls' spread",
}


def module(name, *words):
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment(), cwd=ROOT)


def daemon(policy, plant, pty):
    return start("run", "--plant", plant, "--link", pty, "--policy", policy, "--log", pty.parent)


def armed(host):
    """A stall while the processes start may have latched a fault."""
    if host.poll() is not None:
        raise SystemExit(f"the daemon has ended:\n{host.communicate()[1]}")
    start("ctl", "reset").wait(30)
    return start("ctl", "arm", "--unattended").wait(30) == 0


def bare(plant, pty):
    return module("peers.serial_loop", plant, pty)


@contextmanager
def ended(process):
    with process:
        try:
            yield process
        finally:
            process.terminate()


def timed(plant, seconds, policy=None):
    """The daemon if there is a `policy` for it, and else the bare loop."""
    pty = plant.with_suffix(".pty")
    with ended(module("stopwatch", plant, pty, seconds)) as rig:
        rig.stdout.readline()
        with ended(daemon(policy, plant, pty) if policy else bare(plant, pty)) as host:
            if policy:
                eventually(partial(armed, host), 300)
            figures = json.loads(rig.communicate(timeout=seconds + 30)[0])
            if figures["commands"] * load_profile(str(plant)).period_s < 0.9 * seconds:
                host.terminate()
                raise SystemExit(f"the rig was not driven throughout:\n{host.communicate()[1]}")
    return figures


def main(seconds: float = 15, repeats: int = 5, baud: list[int] = BAUDS) -> None:
    with scratch() as folder:
        policy, plant = folder / "bench.policy", folder / "bench.toml"
        upright("train", "--plant", "bench", "--out", policy)
        for rate in baud:
            save_profile(changed(load_profile("bench"), serial={"baud": rate}), plant, True)
            with busy():
                runs = interleave(
                    repeats,
                    ours=partial(timed, plant, seconds, policy),
                    theirs=partial(timed, plant, seconds),
                )
            for name, what in ROWS.items():
                for share in (50, 90, 99):
                    figures = ([run[f"{name}_p{share}"] for run in side] for side in runs.values())
                    compare(f"{what}, p{share}, at {rate:,} baud", *figures, "µs")
            late = (f"{fmean(run['late'] for run in side):.2f}%" for side in runs.values())
            row("Ticks left out, since the rig itself was late", *late, "")


if __name__ == "__main__":
    typer.run(main)
