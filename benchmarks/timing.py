"""The daemon's step time, CPU and fastest rate, on its own simulator. Needs SCHED_FIFO."""

import statistics
import time
from functools import partial
from pathlib import Path

import typer
from msgspec.structs import replace

from benchmarks.common import busy, compare, interleave, peer, row, scratch, upright
from plant_sim.profile_file import load_profile, save_profile
from testbed.harness import finish, start

RATES_HZ = (1000, 2000)


def step_time(folder: Path, policy: Path, seconds: float, repeats: int) -> None:
    def ours() -> dict[str, float]:
        return upright("run", "--policy", policy, "--log", folder, "--seconds", seconds)["step_us"]

    with busy():
        runs = interleave(repeats, ours=ours, theirs=partial(peer, "round_trip", seconds))
    for key in ("p50", "p99"):
        figures = ([run[key] for run in side] for side in runs.values())
        compare(f"Step time on `sim` under load, {key}, beside a bare round trip", *figures, "µs")


def cpu_share(folder: Path, policy: Path, seconds: float, repeats: int) -> None:
    def cpu_s(pid: int) -> float:
        threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(path.read_text().split()[0]) for path in threads) / 1e9

    shares = []
    for _ in range(repeats):
        daemon = start("run", "--policy", policy, "--log", folder, "--json")
        time.sleep(4)
        before_s = cpu_s(daemon.pid)
        time.sleep(seconds / 2)
        shares.append((cpu_s(daemon.pid) - before_s) / (seconds / 2))
        daemon.terminate()
        finish(daemon)
    share = statistics.median(shares)
    row("Daemon CPU at 50 Hz", f"{share:.1%}", "one core", "")


def fastest_rate(folder: Path, seconds: float) -> None:
    held = 0
    for rate_hz in RATES_HZ:
        plant = folder / f"{rate_hz}.toml"
        save_profile(replace(load_profile("cartpole"), period_s=1 / rate_hz), plant)
        totals = upright("run", "--plant", plant, "--seconds", seconds, "--log", folder)
        missed = totals["missed"] / (rate_hz * seconds)
        row(f"Missed at {rate_hz:,} Hz", f"{missed:.3%}", f"{totals['trips']} trips", "")
        if missed >= 0.001:
            break
        held = rate_hz
    row("Fastest rate held", f"{held:,} Hz", "", "")


def main(seconds: float = 10, repeats: int = 3, rate_seconds: float = 30) -> None:
    with scratch() as folder:
        policy = folder / "pole.policy"
        upright("train", "--out", policy)
        step_time(folder, policy, seconds, repeats)
        cpu_share(folder, policy, seconds, repeats)
        fastest_rate(folder, rate_seconds)


if __name__ == "__main__":
    typer.run(main)
