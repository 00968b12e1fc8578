"""A measured trial: a candidate and the incumbent take turns, until their costs tell them apart."""

import math
import statistics
from typing import Literal

import msgspec
from scipy.special import stdtrit

from plant_sim.profile import CartPole

# In the pole's time constants: a spell, and the start of it that is left to the swap's transient.
# Shorter spells judge the recovery from the noise, and turn down policies that hunt less.
SPELL, SETTLING = 60, 24
# Each spell begins with noise for so long, at this share of the force limit. A rig that friction
# holds still would show nothing of a policy, and the weakest would win. Less leaves it to chance
# whether the cart and the pivot break loose, and noise throughout would hide the hunting.
STIR, STIR_SHARE = 1.5, 0.3
# After so many pairs of spells a candidate may be called better, each time on a share of the risk.
LOOKS = (6, 10, 15, 22, 32)
# From so many pairs on, a candidate is given up once its mean gain, with DOUBT standard errors
# added, is under this share of the gains' standard deviation: the rest would hardly prove it. A
# bare ratio would not do, since a spell's cost varies a hundredfold with whether the rig sticks.
PATIENCE, DOUBT, PROMISING = 3, 2.0, 0.55
# A candidate is dropped once its cost, smoothed over SMOOTHING time constants, is DROP times the
# incumbent's peak. That is at least a share of the worst, which leaves room for a stir's own cost.
SMOOTHING, DROP, LEAST_PEAK = 8, 3.0, 3e-3
# The chance that a policy which is no better is called better.
RISK = 0.05

Outcome = Literal["running", "better", "undecided", "worse", "dropped", "interrupted"]


class Report(msgspec.Struct, frozen=True):
    candidate: str
    outcome: Outcome
    reason: str  # why it was dropped or interrupted
    pairs: int
    confidence: float
    cost: float | None = None  # the mean stage cost in the candidate's spells
    incumbent_cost: float | None = None
    ratio: float | None = None
    ratio_high: float | None = None  # the true ratio is below this, with `confidence`

    def describe(self) -> str:
        text = f"{self.candidate}: {self.outcome}" + f", since {self.reason}" * bool(self.reason)
        if self.ratio is None or self.ratio_high is None:
            return text
        percent = 100 * self.confidence
        return (
            f"{text}; {self.ratio:.2f} times the incumbent's cost over {self.pairs} pairs of "
            f"spells, and at most {self.ratio_high:.3g} with {percent:.6g}% confidence"
        )


class Trial:
    """Spells go incumbent, candidate, candidate, incumbent, so that a drift favours neither.

    One that is not scored comes first, and again after any break, to let what came before die away.
    """

    def __init__(self, profile: CartPole, name: str, risk: float = RISK) -> None:
        per_step = profile.fall_rate_hz * profile.period_s
        self.spell_steps, self._settling = round(SPELL / per_step), round(SETTLING / per_step)
        self.stir_steps = math.ceil(STIR / per_step)
        self.stir_n = round(STIR_SHARE * profile.limits.force_n, 3)
        self._smoothing = per_step / SMOOTHING
        self.most_steps = (2 * LOOKS[-1] + 1) * self.spell_steps
        self.outcome: Outcome = "running"
        self._name, self._risk, self._reason = name, risk, ""
        self._peak = LEAST_PEAK * profile.cost.worst
        self._pairs: list[tuple[float, float]] = []  # the candidate's cost and the incumbent's
        self.pause()

    def pause(self) -> None:
        """The rig has stopped balancing: forget the pair that was under way."""
        self._pair: dict[bool, float] = {}
        self._scored = self.trying = False
        self.step = 0  # within the spell
        self._smoothed = self._sum = 0.0

    def add(self, cost: float, steps: int = 1) -> None:
        """The stage cost of the last `steps`, under the candidate if it was `trying`."""
        steps = min(steps, self.spell_steps - self.step)
        self.step += steps
        self._smoothed += (cost - self._smoothed) * self._smoothing
        if self.step > self._settling:
            self._sum += cost * steps
        if self._scored and not self.trying:
            self._peak = max(self._peak, self._smoothed)
        if self.trying and self._smoothed > DROP * self._peak:
            self.end("dropped", f"its cost rose to {DROP:g} times the incumbent's peak")
        elif self.step == self.spell_steps:
            self._next_spell()

    def end(self, outcome: Outcome, reason: str = "") -> None:
        self.outcome, self._reason, self.trying = outcome, reason, False

    def report(self) -> Report:
        count = len(self._pairs)
        report = Report(self._name, self.outcome, self._reason, count, 1 - self._risk)
        if count < PATIENCE:
            return report
        ours, theirs = (statistics.fmean(costs) for costs in zip(*self._pairs, strict=True))
        if not (ours and theirs):
            return report
        # Student's paired test on the costs themselves. Logarithms would forgive rare bursts, and
        # make much of the spells in which friction happens to hold the rig still.
        critical = -float(stdtrit(count - 1, self._risk / len(LOOKS)))
        doubt = critical * self._scatter() / math.sqrt(count)
        # Over the logarithmic mean, a difference of costs is the logarithm of their ratio.
        log_ratio = math.log(ours / theirs)
        middle = (ours - theirs) / log_ratio if log_ratio else ours
        high = math.exp(min(log_ratio + doubt / middle, 100))
        return msgspec.structs.replace(
            report, cost=ours, incumbent_cost=theirs, ratio=ours / theirs, ratio_high=high
        )

    def _scatter(self) -> float:
        """The standard deviation of a pair's difference in cost."""
        differences = [ours - theirs for ours, theirs in self._pairs]
        mean = statistics.fmean(differences)
        return math.sqrt(sum((each - mean) ** 2 for each in differences) / (len(differences) - 1))

    def _next_spell(self) -> None:
        if self._scored:
            self._pair[self.trying] = self._sum / (self.spell_steps - self._settling)
        self._scored, self.step, self._sum = True, 0, 0.0
        if len(self._pair) == 2:
            self._pairs.append((self._pair[True], self._pair[False]))
            self._pair = {}
            self._judge()
        candidate_first = len(self._pairs) % 2 == 1
        self.trying = self.outcome == "running" and candidate_first != bool(self._pair)

    def _judge(self) -> None:
        report = self.report()
        pairs, high = report.pairs, report.ratio_high
        if pairs < PATIENCE:
            return
        gain = statistics.fmean(theirs - ours for ours, theirs in self._pairs)
        least_gain = (PROMISING - DOUBT / math.sqrt(pairs)) * self._scatter()
        if pairs in LOOKS and high is not None and high < 1:
            self.end("better")
        elif pairs == LOOKS[-1] or gain <= least_gain:
            self.end("worse" if gain < 0 else "undecided")
