"""`run --improve`: what ten minutes of it gain on the referee's rigs, and what it costs the loop.

    python -m benchmarks.improving [--seeds FROM:TO] [--report]
    python -m benchmarks.improving --real-time [--seconds S]

The first is on virtual time, through the daemon's own logic. Each rig is improved once from a
detuned PID and once from the built-in one. The three policies then run from the same seeds, and are
compared by true cost. Seeds count from the first of TUNING_SEEDS, or with --report of REPORT_SEEDS.
The second runs the daemon without a learner and then with one, in under four minutes if the kernels
are compiled. It wants a quiet machine.
"""

import argparse
import csv
import logging
import math
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import row, scratch, upright, verdict
from benchmarks.learning import DETUNING
from controller.commissioning.improve import EXPLORE_S
from controller.commissioning.improve_progress import CURVE, Progress
from controller.policies.builtin import pid
from controller.policies.policy import Policy
from referee.rigs import REPORT_SEEDS, TUNING_SEEDS, draw
from testbed.harness import Rigged
from testbed.improving import improve
from testbed.refereed import profile_for, refereed, true_score

IMPROVED_S = 600
# One run's cost is a matter of luck: it depends on where and for how long friction holds the rig.
JUDGED_S, JUDGED_RUNS = 120, 8
# Long enough for the learner to explore for 40 s, think, and begin a trial.
REAL_TIME_S = 100


class Result(NamedTuple):
    ratio: float  # of the final policy's true cost to the built-in PID's
    error: float  # its standard error, as a share of it
    meanwhile: float  # as the ratio, of the ten minutes themselves
    promotions: int
    falls: int  # or faults, while learning and in the final policy's runs


class Judged(NamedTuple):
    cost: float
    error: float  # its standard error, as a share of it
    falls: int


def judged(rig, policy):
    runs = range(1, 1 + JUDGED_RUNS)
    scores = [true_score(rig, policy=policy, seconds=JUDGED_S, seed=seed) for seed in runs]
    costs = np.array([score.cost for score in scores])
    error = costs.std(ddof=1) / math.sqrt(JUDGED_RUNS) / costs.mean()
    return Judged(costs.mean(), error, sum(score.falls + score.stops for score in scores))


def trials_in(folder):
    path = Path(folder, CURVE)
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def improved(seed):
    """The results from the detuned PID and from the built-in one."""
    rig = draw(seed)
    tuned = pid(profile_for(rig))
    detuned = Policy.build("pid", "pid", profile_for(rig), tuned.weights * DETUNING)
    base = judged(rig, tuned)
    for name, first in (("detuned", detuned), ("pid", tuned)):
        with tempfile.TemporaryDirectory() as folder:
            rigged = improve(refereed(rig, policy=first, seed=seed), Path(folder), IMPROVED_S, seed)
            trials = trials_in(folder)
        last, score = rigged.controller.policy, rigged.world.score
        final = base if last is tuned else judged(rig, last)
        ratio, error = final.cost / base.cost, math.hypot(final.error, base.error)
        falls = score.falls + score.stops + final.falls
        promotions = rigged.cycle.experiments.promotions
        story = ", ".join(
            f"{each['source']} {each['outcome']} {float(each['ratio'] or math.nan):.2f}"
            for each in trials
        )
        print(
            f"  rig {seed}, pid at {base.cost:.5f}, from {name}: {ratio:.2f} ({story})", flush=True
        )
        yield Result(ratio, error, score.cost / base.cost, promotions, falls)


def summarise(name, results, most):
    ratios, errors, meanwhile, promotions, falls = np.array(results).T
    row(
        name,
        f"median {np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})",
        f"{(ratios > most).sum()} of {len(ratios)} over {most}",
        f"median standard error {np.median(errors[promotions > 0]):.0%}"
        if promotions.any()
        else "",
        f"{promotions.sum():.0f} promotions, {(promotions == 0).sum()} rigs with none",
        f"{falls.sum():.0f} falls or faults",
        f"median {np.median(meanwhile):.1f} while learning",
        verdict(ratios.max() <= most and not falls.any()),
    )
    return ratios


def on_the_referee(seeds):
    logging.disable(logging.WARNING)
    from_detuned, from_tuned = zip(*(list(improved(seed)) for seed in seeds), strict=True)
    summarise("from a detuned PID", from_detuned, 1.2)
    ratios = summarise("from pid", from_tuned, 1.1)
    row("from pid, the median is below 1", verdict(np.median(ratios) < 1))
    print(f"{time.process_time():.0f} s of CPU")


def in_real_time(seconds):
    with scratch() as folder:
        # The learner's kernels are compiled first, so that it gets as far as a trial.
        improve(Rigged("bench"), Path(tempfile.mkdtemp(dir=folder)), EXPLORE_S + 1)
        words = ["run", "--plant", "bench", "--link", "emulator", "--seconds", seconds, "--log"]
        alone = upright(*words, folder / "alone.log")
        learning = upright(*words, folder / "learning.log", "--improve", folder / "learner")
        trials = Progress(folder / "learner").trials
    for name, totals in (("alone", alone), (f"learning, {trials} trials begun", learning)):
        row(
            name,
            f"{totals['missed']} of {totals['steps']:,} ticks missed",
            f"{totals['trips']} faults",
            *(f"step time {key} {totals['step_us'][key]:.0f} µs" for key in ("p50", "p99", "max")),
        )
    harmless = all(learning[key] <= alone[key] for key in ("missed", "trips"))
    row("the learner works, and misses no more", verdict(trials > 0 and harmless))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", default="0:20", metavar="FROM:TO")
    parser.add_argument("--report", action="store_true")
    parser.add_argument("--real-time", action="store_true")
    parser.add_argument("--seconds", type=float, default=REAL_TIME_S)
    options = parser.parse_args()
    if options.real_time:
        in_real_time(options.seconds)
    else:
        chosen = slice(*map(int, options.seeds.split(":")))
        on_the_referee((REPORT_SEEDS if options.report else TUNING_SEEDS)[chosen])


if __name__ == "__main__":
    main()
