"""How a new policy is expected to do beside the old one, on rigs that could have made the log."""

import math
from itertools import cycle
from typing import Literal, NamedTuple

import numpy as np

from controller.learning.from_logs.ensemble import Ensemble
from controller.learning.starts import JUDGING_STARTS, run_cost
from controller.policies.policy import Policy
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import Matrix, Vector

# Of a trial, in the pole's time constants; and how many rigs of each ensemble have one.
SPAN, RIGS = 250, 12
# Two costs within this share of each other are not told apart.
SAME = 0.03
# A policy that may be dearer than this multiple of its rival is not served.
MOST_RATIO = 1.05
# Nor is one whose range reaches 1 and is wider than this factor: the truth may then be far above.
WIDEST_SAME = 2.0
# The share of the rigs that the range leaves out at each end.
TAIL = 0.1
# From this share of full force on, what the fit cannot explain may decide by itself whether a
# policy comes to rest or hunts.
DECISIVE = 0.005
# Beyond these, in its statistics and as a factor on its cost, the log is not explained.
MOST_MISFIT, MOST_COST_ERROR = 0.3, 1.5

Word = Literal["better", "same", "worse", "falls", "unverified"]


class Verdict(NamedTuple):
    """What is not known is not a number."""

    word: Word
    rival: str
    cost: float = math.nan  # the median over rigs from the rows that were learned from
    rival_cost: float = math.nan
    held_out_cost: float = math.nan  # and from the other rows
    rival_held_out_cost: float = math.nan
    ratio: float = math.nan  # of the costs, with its range
    ratio_low: float = math.nan
    ratio_high: float = math.nan
    logged_cost: float = math.nan  # what the log had, with its exploration
    predicted_logged_cost: float = math.nan
    misfit: float = math.nan

    @property
    def servable(self) -> bool:
        return self.word in ("better", "same")

    def describe(self) -> str:
        if self.word == "falls":
            return "the new policy is expected to fall on the rig identified from the logs"
        if math.isnan(self.ratio):
            return "no model of these logs predicts what the rig did, so no policy can be judged"
        words = {
            "better": "better than",
            "same": "about the same as",
            "worse": "WORSE than",
            "unverified": "perhaps worse than",
        }
        return (
            f"{words[self.word]} {self.rival}: {self.ratio:.2f} times its cost, in a range from "
            f"{self.ratio_low:.2f} to {self.ratio_high:.2f}; the models give the log itself "
            f"{self.predicted_logged_cost / self.logged_cost:.2f} times the cost that it had"
        )


def judge(
    policy: Policy,
    rival: Policy,
    name: str,
    learned: Ensemble,
    held_out: Ensemble | None,
    profile: CartPole,
) -> Verdict:
    """`held_out` is from rows that had no part in learning or choosing, if they allow one."""
    cost_error = abs(math.log(learned.predicted_cost / learned.logged_cost))
    verdict = Verdict(
        "unverified",
        name,
        logged_cost=learned.logged_cost,
        predicted_logged_cost=learned.predicted_cost,
        misfit=learned.misfit,
    )
    if (
        not held_out
        or max(learned.misfit, held_out.misfit) > MOST_MISFIT
        or cost_error > math.log(MOST_COST_ERROR)
    ):
        return verdict
    tables = [_costs(policy, rival, each, profile) for each in (learned, held_out)]
    cost, rival_cost, held_out_cost, rival_held_out_cost = (
        np.median(tables, axis=1).ravel().tolist()
    )
    ours, theirs = np.vstack(tables).T
    low, ratio, high = _range(ours, theirs, learned.unexplained)
    low, high = low / math.exp(cost_error), high * math.exp(cost_error)

    fell, rival_fell = ours >= profile.cost.worst, theirs >= profile.cost.worst
    falls = (fell & ~rival_fell).any() or fell.mean() > TAIL
    return verdict._replace(
        word="falls" if falls else word_for(low, ratio, high),
        cost=cost,
        rival_cost=rival_cost,
        held_out_cost=held_out_cost,
        rival_held_out_cost=rival_held_out_cost,
        ratio=ratio,
        ratio_low=low,
        ratio_high=high,
    )


def word_for(low: float, ratio: float, high: float) -> Word:
    if high < 1 - SAME:
        return "better"
    if ratio > 1 + SAME:
        return "worse"
    return "same" if high <= min(MOST_RATIO, WIDEST_SAME * low) else "unverified"


def _range(ours: Vector, theirs: Vector, unexplained: float) -> list[float]:
    """The low end, the median and the high end of the ratio of the costs.

    On a rig that is explained, costs are compared on the same members. What is unexplained may
    favour either policy, so then each cost is compared with the rival's on every member.
    """
    quantiles = [TAIL, 0.5, 1 - TAIL]
    # Over all the starts at once, which also averages out a short trial's own noise.
    our_sums, their_sums = np.reshape([ours, theirs], (2, -1, len(JUDGING_STARTS))).sum(axis=2)
    paired = np.quantile(our_sums / their_sums, quantiles)
    crossed = np.quantile(ours[:, None] / theirs, quantiles)
    share = min(1.0, unexplained / DECISIVE)
    return (paired ** (1 - share) * crossed**share).tolist()


def _costs(policy: Policy, rival: Policy, ensemble: Ensemble, profile: CartPole) -> Matrix:
    """One row for each rig, with the cost of each policy from the same start."""
    trials = zip(ensemble.rigs[:RIGS], cycle(JUDGING_STARTS))
    return np.array(
        [
            [run_cost(rig, each, profile, start, SPAN) for each in (policy, rival)]
            for rig, start in trials
        ]
    )
