"""`train --from` on the referee's flawed rigs: what is written, and what it truly costs.

    python -m benchmarks.verdict [--seeds FROM:TO] [--report]

Each rig gives two minutes of log: one of the built-in PID, and one of a detuned PID. Seeds count
from the first of TUNING_SEEDS, or with --report from the first of REPORT_SEEDS. All of it is on
virtual time, through the daemon's own logic and with its safety filter on.
"""

import argparse
import logging
import math
import time
from collections import Counter
from typing import NamedTuple

import numpy as np

from benchmarks.common import row, scratch, verdict
from benchmarks.learning import DETUNING
from benchmarks.peers.riccati import riccati_gains
from controller.learning.from_logs import candidates, retraining
from controller.learning.from_logs.verdict import Verdict
from controller.learning.trainers import learner_for
from controller.logs.reader import Log
from controller.policies.builtin import pid
from controller.policies.laws import mixture
from controller.policies.policy import Policy
from plant_sim.errors import UprightError
from referee.rigs import REPORT_SEEDS, TUNING_SEEDS, draw
from testbed.refereed import make_log, profile_for, true_cost

JUDGED_S = 60
# The second peer takes as long as training, so it has only the first so many rigs.
SEARCHED_RIGS = 10


class Result(NamedTuple):
    """Each ratio is of true costs: a new policy's over that of the policy that made the log."""

    verdict: Verdict
    ratio: float = math.nan
    cpu_s: float = math.nan
    peer_ratios: tuple[float, ...] = ()


def peers(study, searched):
    """The Riccati gains as they are; and as the only candidate, in place of TD and the mixture."""
    profile, data = study.experience.profile, study.experience.observed.transitions
    gains = riccati_gains(profile, data.states, data.actions, data.next_states)
    expert = mixture.pack(np.ones(4), np.zeros((1, 4)), gains[None], np.ones(1), np.zeros((1, 16)))
    push_n = candidates.CANCELLED * study.experience.linear_model.friction_n
    plain = Policy.build("lqr", "linear", profile, gains)
    if not searched:
        return [plain]
    found = retraining.retrain(study, lambda _: [candidates.served(expert, push_n, profile)])
    return [plain, found.policy]


def trial(seed, detuned, searched, folder):
    rig = draw(seed)
    profile = profile_for(rig)
    logged = Policy.build(
        "pid", "pid", profile, pid(profile).weights * (DETUNING if detuned else 1)
    )
    path = folder / "minute.log"
    make_log(rig, policy=logged, explore=profile.exploration, seed=seed, path=path)
    started_s = time.process_time()
    try:
        study = retraining.study([Log(path)], profile, 0)
        policy, _, found = retraining.retrain(study, learner_for("srv-moe", None))
    except UprightError as error:
        print(f"  rig {seed}: {error}")
        return Result(Verdict("unverified", "pid"), peer_ratios=(math.inf,) * (1 + searched))
    cpu_s = time.process_time() - started_s
    old, *new = (
        true_cost(rig, policy=each, seconds=JUDGED_S, seed=seed + 1)
        for each in (logged, policy, *(peers(study, searched) if detuned else ()))
    )
    ratio, *peer_ratios = (cost / old if cost < math.inf else math.inf for cost in new)
    print(
        f"  rig {seed}, {'detuned' if detuned else 'pid'} at {old:.4f}: {found.word}, "
        f"{found.ratio:.2f} ({found.ratio_low:.2f} to {found.ratio_high:.2f}); truly {ratio:.2f}",
        *(f"peer {each:.2f}" for each in peer_ratios),
        flush=True,
    )
    return Result(found, ratio, cpu_s, tuple(peer_ratios))


def spread(ratios):
    held = [ratio for ratio in ratios if ratio < math.inf] or [math.nan]
    return (
        f"median {np.median(ratios):.2f} ({min(held):.2f} to {max(held):.2f}), "
        f"{sum(ratio > 1.15 for ratio in ratios)} over 1.15, {ratios.count(math.inf)} fell"
    )


def summarise(name, results):
    """Prints a row, and returns the true ratios of the policies that are written by default."""
    written = [each for each in results if each.verdict.servable]
    ratios = [each.ratio for each in written]
    above = sum(each.ratio > each.verdict.ratio_high for each in written)
    below = sum(each.ratio < each.verdict.ratio_low for each in written)
    row(
        name,
        dict(Counter(each.verdict.word for each in results)),
        f"{len(written)} of {len(results)} written: {spread(ratios)}",
        f"{above} above the range and {below} below",
        f"{np.nanmedian([each.cpu_s for each in results]):.1f} s of CPU",
    )
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", default="0:30", metavar="FROM:TO")
    parser.add_argument("--report", action="store_true")
    options = parser.parse_args()
    chosen = slice(*map(int, options.seeds.split(":")))
    seeds = (REPORT_SEEDS if options.report else TUNING_SEEDS)[chosen]
    logging.disable(logging.WARNING)
    with scratch() as folder:
        pairs = [
            [trial(seed, detuned, n < SEARCHED_RIGS, folder) for detuned in (False, True)]
            for n, seed in enumerate(seeds)
        ]
    tuned, detuned = zip(*pairs, strict=True)
    from_tuned, from_detuned = summarise("pid", tuned), summarise("detuned", detuned)
    row("detuned, whatever the verdict", spread([r.ratio for r in detuned if r.ratio >= 0]))
    row("least squares and Riccati", spread([each.peer_ratios[0] for each in detuned]))
    first = detuned[:SEARCHED_RIGS]
    row(f"the first {len(first)}: default", spread([r.ratio for r in first if r.ratio >= 0]))
    row("the same: Riccati gains, searched", spread([each.peer_ratios[1] for each in first]))
    row("none written costs over 1.15", verdict(max(from_tuned + from_detuned, default=0) <= 1.15))
    enough = len(from_detuned) >= 0.8 * len(seeds) and np.median(from_detuned) <= 0.5
    row("four in five detuned logs give a policy, at a median of at most 0.5", verdict(enough))


if __name__ == "__main__":
    main()
