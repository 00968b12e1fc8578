"""Each command's wall time: on a first run, warm, and warm on a ten-times-larger input."""

import os
import re
import shlex
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import typer
import zmq

from benchmarks.common import output, row, scratch, upright, wall_s
from controller.cli.demo import FLAWS, FOUR_NUMBERS
from testbed.harness import COMMAND, environment
from testbed.live import Live

SIZES_S = (120, 1200)
IMPORT = "--column t=t:s --column x=raw_x:m --column theta=raw_theta:rad --column command=force:N"
RIG = " " + " ".join((*FLAWS, *FOUR_NUMBERS))
# {n} is the input's length in seconds, and {out} a fresh name.
LINES = (
    "--help",
    "doctor",
    "keys {out}",
    "firmware {out}",
    "train --out {out}",
    "train --method paper --out {out}",
    "train --kind pid-gain --out {out}",
    "train --plant truck --out {out}",
    "train --task swing-up --plant bench --out {out}",
    "evaluate pole.policy",
    "evaluate swing.policy --plant bench",
    "evaluate energy --plant bench",
    "commission --link emulator --out {out} --yes" + RIG,
    "run --lockstep --seconds {n} --log {out}",
    "run --plant bench --link emulator --lockstep --seconds {n} --log {out}",
    "run --plant bench --swing-up swing.policy --lockstep --seconds {n} --log {out}",
    "run --plant bench --improve {out} --lockstep --seconds {n} --log {out}.log",
    "inspect {n}.log",
    "replay {n}.log",
    "report {n}.log",
    "report {n}.log --html {out}.html",
    "report {n}.log --compare 120.log",
    "train --from {n}.log --out {out}",
    "identify {n}.log --out {out}.toml",
    "predict {n}.log",
    "predict sine --steps {n}00",
    "export {n}.log {out}.csv",
    "export {n}.log {out}.npz",
    "export {n}.log {out}.npz --transitions",
    "export {n}.log {out}.mcap",
    "import {n}.csv --out {out} " + IMPORT,
)
CALLS = (
    "load_policy('pole.policy')",
    "read_log('{n}.log')",
    "transitions(['{n}.log'])",
    "identify(['{n}.log'])",
    "train(logs=['{n}.log'])",
    "train('bench', task='swing-up')",
    "simulate('pid', 'bench', log='{out}', seconds={n})",
)


def timed(folder: Path, words: list[str], size: int, cold: bool = False) -> float:
    with tempfile.TemporaryDirectory(dir=folder) as fresh:
        command = [word.format(n=size, out=f"{fresh}/out") for word in words]
        env = environment(NUMBA_CACHE_DIR=fresh, XDG_CACHE_HOME=fresh) if cold else environment()
        return wall_s(lambda: output(command, cwd=folder, env=env))


def first_tick_s(folder: Path, *options: str) -> float:
    with closing(Live(folder)) as live:
        (feed := live.socket(zmq.SUB, "telemetry")).subscribe(b"")
        began_s = time.perf_counter()
        live.run(*options, "--log", folder, until=None)
        while b"jitter_us" not in feed.recv():
            pass
        took_s = time.perf_counter() - began_s
        live.end()
    return took_s


def main(only: str = "") -> None:
    with scratch() as folder:
        os.chdir(folder)
        upright("train", "--out", folder / "pole.policy")
        upright("train", "--task=swing-up", "--plant=bench", "--out", folder / "swing.policy")
        for size in SIZES_S:
            rig = "--plant", "bench", "--link", "emulator", "--explore", 1.5, "--seed", size
            upright("run", *rig, "--lockstep", "--seconds", size, "--log", folder / f"{size}.log")
            upright("export", folder / f"{size}.log", folder / f"{size}.csv")
        jobs = {
            f"`{line.removesuffix(IMPORT).removesuffix(RIG)}`": [*COMMAND, *shlex.split(line)]
            for line in LINES
        }
        for call in CALLS:
            jobs[f"`{call}`"] = [sys.executable, "-c", f"import controller; controller.{call}"]
        row("Command", "First run", "Warm", "Ten times the input")
        for name, words in jobs.items():
            if re.search(only, name):
                small, large = SIZES_S
                cells = [timed(folder, words, small, cold=True)]
                cells.append(min(timed(folder, words, small) for _ in range(2)))
                cells += [timed(folder, words, large)] if "{n}" in " ".join(words) else []
                row(name, *(f"{cell:.2f} s" for cell in cells))
        for options in ("", "--link emulator", "--plant bench --link emulator"):
            took_s = statistics.median(first_tick_s(folder, *options.split()) for _ in range(3))
            row(f"`run {options}` to its first tick", "", f"{took_s:.2f} s")


if __name__ == "__main__":
    typer.run(main)
