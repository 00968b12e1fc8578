"""Swing-ups through the daemon's logic: the learned mixture, one expert, and energy shaping.

The seeds index TUNING_SEEDS, or REPORT_SEEDS with --report.
"""

import math
import statistics
import time
from typing import NamedTuple

import typer

from benchmarks.common import compare, peer, row, scratch
from controller import evaluate, identify
from controller.identification.excitation import excitation
from controller.learning.swing_up.training import train
from controller.safety.states import Fault, Mode
from controller.simulation.swing_policies import energy
from controller.simulation.swing_trials import HOLD_S, guarded_loop
from plant_sim.errors import UprightError
from plant_sim.profile_file import load_profile
from referee.rigs import REPORT_SEEDS, TUNING_SEEDS, draw
from testbed.harness import Rigged
from testbed.refereed import make_log, profile_for, refereed

PEER_CAP = 100  # times upright's CPU

app = typer.Typer(help=__doc__)


class Trial(NamedTuple):
    swing_s: float  # until the catch that held; infinite if none did
    attempts: int
    travel: float  # the true peak, as a share of the limit


def trial(rig, most_attempts):
    """Run until the pole has been balanced for HOLD_S, or the attempts are used up."""
    period_s, faults, mode = rig.profile.period_s, 0, None
    armed = 0
    while armed * period_s < HOLD_S and faults < most_attempts and rig.tick * period_s < 120:
        before, mode = mode, rig.run(1).machine.mode
        armed = armed + 1 if mode is Mode.ARMED else 0
        faults += mode is Mode.FAULT and before is not mode
        if rig.machine.fault is Fault.SWING:
            break
    travel = getattr(rig.world, "score", rig.world).farthest_m / rig.profile.limits.travel_m
    held = armed * period_s >= HOLD_S and travel <= 1
    return Trial((rig.tick - armed) * period_s if held else math.inf, faults + 1, travel)


def median_s(trials):
    return statistics.median(each.swing_s for each in trials)


def cell(trials):
    passed = sum(math.isfinite(each.swing_s) for each in trials)
    return f"{passed} of {len(trials)}, {median_s(trials):.2f} s"


def timed(profile, seed=0):
    began_s = time.process_time()
    return train(profile, seed).policy, time.process_time() - began_s


def seeds_of(text, report):
    return (REPORT_SEEDS if report else TUNING_SEEDS)[slice(*map(int, text.split(":")))]


@app.command()
def clean(seeds: str = "0:20", report: bool = False, starts: int = 10) -> None:
    """One attempt from each start, on the built-in plants and on referee rigs with no flaws."""
    row(
        "Rig",
        "Mixture",
        "One expert",
        "energy",
        "Ideal energy",
        "Ratio to the faster",
        "Peak travel",
        "Training CPU",
    )
    drawn = [[], [], [], []]
    for name in ("bench", "cartpole", *seeds_of(seeds, report)):
        truth = None if isinstance(name, str) else draw(name, scale=0)
        profile = profile_for(truth) if truth else load_profile(name)
        mixture, cpu_s = timed(profile)
        results = []
        single = train(profile, 0, experts=1).policy
        for policy in (mixture, single, energy(profile), energy(profile, ideal=True)):
            options = {"no_hand": True, "swing_up": policy}
            rigs = (
                refereed(truth, seed=seed, **options)
                if truth
                else Rigged(profile, seed=seed, **options)
                for seed in seeds_of(f"0:{starts}", report)
            )
            results.append([trial(rig, 1) for rig in rigs])
        _compare(name, results, f"{cpu_s:.1f} s")
        if truth:
            drawn = [old + new for old, new in zip(drawn, results, strict=True)]
    _compare("All referee rigs", drawn, "")


def _compare(name, results, cpu):
    ratio = median_s(results[0]) / min(map(median_s, results[2:]))
    travel = max(each.travel for trials in results for each in trials)
    row(name, *map(cell, results), f"{ratio:.2f}", f"{travel:.1%}", cpu)


def identified(truth, seed, log):
    """From a minute of `pid`; if that is refused, from the one of `excite` that it asks for."""
    owners = profile_for(truth, error_seed=seed)
    make_log(truth, owners, path=log, explore=owners.exploration, seed=seed)
    try:
        return identify(log).profile
    except UprightError:
        row(seed, "needs `excite`")
    log = log.with_suffix(".excited")
    make_log(truth, owners, excitation(owners), path=log, explore=owners.exploration, seed=seed)
    return identify(log).profile


@app.command()
def flawed(seeds: str = "0:20", report: bool = False, starts: int = 10) -> None:
    """Three attempts on flawed rigs, each identified from a minute of balancing."""
    row("Rig", "Mixture", "At the first attempt", "Peak travel")
    everything = []
    with scratch() as folder:
        for seed in seeds_of(seeds, report):
            truth, log = draw(seed), folder / f"{seed}.log"
            try:
                profile = identified(truth, seed, log)
                options = {"no_hand": True, "swing_up": train(profile, 0).policy}
            except UprightError as error:
                row(seed, error)
                everything += [Trial(math.inf, 0, 0.0)] * starts
                continue
            rigs = (refereed(truth, profile, seed=seed + n, **options) for n in range(starts))
            trials = [trial(rig, 3) for rig in rigs]
            everything += trials
            _count(seed, trials)
    _count("All", everything)


def _count(name, trials):
    first = sum(math.isfinite(each.swing_s) and each.attempts == 1 for each in trials)
    row(name, cell(trials), first, f"{max(each.travel for each in trials):.1%}")


@app.command()
def peers(seeds: int = 3) -> None:
    """stable-baselines3 on `bench`, until it swings as fast as upright or reaches PEER_CAP.

    Each is given the safety filter ready-made.
    """
    guarded_loop(bench := load_profile("bench"))
    ours = [timed(bench, seed) for seed in range(seeds)]
    scores = [evaluate(policy, bench) for policy, _ in ours]
    if any(score.passed < score.starts for score in scores):
        raise SystemExit(f"upright does not pass every start: {scores}")
    cpu_s = [each for _, each in ours]
    goal_s = statistics.median(score.median_s for score in scores)
    cap_s = PEER_CAP * statistics.median(cpu_s)
    for name in ("ppo", "sac"):
        runs = [peer("swing_up", name, seed, cap_s, goal_s) for seed in range(seeds)]
        matched = f"{sum(run['matched'] for run in runs)} of {seeds} seeds get there"
        what = f"CPU to a {goal_s:.2f} s swing-up, beside {name.upper()} ({matched})"
        compare(what, cpu_s, [run["cpu_s"] for run in runs], "s")
        what = f"CPU to any swing-up from every start, beside {name.upper()}"
        compare(what, cpu_s, [run["passing_s"] for run in runs], "s")


if __name__ == "__main__":
    app()
