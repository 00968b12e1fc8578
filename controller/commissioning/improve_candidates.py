"""Where the learner's candidates come from: a model of the log, or a step from the incumbent."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle
from math import isfinite
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from controller.learning.from_logs import retraining, search, verdict
from controller.learning.from_logs.search import ADJUSTERS, Adjustment, adjust
from controller.learning.starts import JUDGING_STARTS, run_cost
from controller.learning.trainers import learner_for
from controller.logs.reader import Log
from controller.policies.policy import Policy
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole

KINDS = "pid-gain", "srv-moe"
# A second search follows that of `train --from`. Its runs are long enough, in the pole's time
# constants, for a cart to hunt, and it also moves the integrator, which feeds the hunting.
HUNTING_SPAN, HUNTING_SPREAD = 160, (0.2, 0.3, 0.08, 0.1, 0.25, 0.01, 0.7, 0.025)
# It starts from this, since a band too narrow to let the rig come to rest shows no gain to follow.
QUIETER = Adjustment(quiet=0.06)
# The search's policy holds the cart too softly on most of the referee's tuning rigs, which have
# flaws that no fit shows. So it is made firmer, if its expected cost grows by under this factor.
FIRMER, MOST_FIRMER = Adjustment(overall=0.07, position=0.2, speed=0.03), 1.3


class Step(NamedTuple):
    name: str
    by: Adjustment


# Large, since a trial of a few minutes cannot resolve a few percent of cost.
_SIZES = {
    "stiffness": Adjustment(overall=0.2, position=0.3, integral=-0.5),
    "quiet": Adjustment(quiet=0.04),
    "smoothing": Adjustment(smoothing=0.3),
    "overall": Adjustment(overall=0.3),
    "position": Adjustment(position=0.4),
    "spin": Adjustment(spin=0.2),
    "speed": Adjustment(speed=0.15),
    "push": Adjustment(push=0.02),
}
STEPS = [
    Step(f"{word} {name}", Adjustment(*(sign * each for each in size)))
    for name, size in _SIZES.items()
    for word, sign in (("more", 1), ("less", -1))
]


class Model:
    """Rigs that could have made a log. It proposes and forecasts; only a trial promotes."""

    def __init__(self, path: Path, profile: CartPole, seed: int) -> None:
        """Raises UprightError if the log teaches nothing."""
        self._study, self._profile = retraining.study([Log(path)], profile, seed), profile
        self._rng = np.random.default_rng(seed)
        self._costs: dict[bytes, float] = {}
        if not isfinite(self._study.ensemble.misfit):
            raise UprightError("the fitted rigs fall where the real one did not")

    def candidates(self) -> Iterator[Policy]:
        for kind in KINDS:
            with suppress(UprightError):
                if learned := list(learner_for(kind, None)(self._study.experience)):
                    yield self._best_from(learned)

    def ratio(self, policy: Policy, rival: Policy) -> float:
        """Of their expected costs, on rigs that have had no part in the search."""
        return self._cost(policy) / self._cost(rival)

    def _best_from(self, learned: list[Policy]) -> Policy:
        profile, rigs = self._profile, self._study.ensemble.rigs[verdict.RIGS :]
        quieter = adjust(search.choose(learned, rigs, profile, self._rng), QUIETER, profile)
        best = search.choose([quieter], rigs, profile, self._rng, HUNTING_SPAN, HUNTING_SPREAD)
        firmer = adjust(best, FIRMER, profile)
        return firmer if self.ratio(firmer, best) < MOST_FIRMER else best

    def _cost(self, policy: Policy) -> float:
        if (key := policy.to_bytes()) not in self._costs:
            runs = zip(self._study.ensemble.rigs[: verdict.RIGS], cycle(JUDGING_STARTS))
            self._costs[key] = fmean(
                run_cost(rig, policy, self._profile, start, verdict.SPAN) for rig, start in runs
            )
        return self._costs[key]


def stepped(incumbent: Policy, step: Step, profile: CartPole) -> Policy | None:
    """The incumbent after the step, if its law has such a thing to change."""
    if incumbent.stored.law not in ADJUSTERS:
        return None
    before, after = (adjust(incumbent, by, profile) for by in (Adjustment(), step.by))
    return None if before.stored == after.stored else after
