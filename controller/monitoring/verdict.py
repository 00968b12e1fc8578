"""What every view leads with: what the rig is doing, its use of the budget, and what to do next."""

from collections.abc import Sequence
from typing import NamedTuple

from controller.logs.tally import Tally
from controller.monitoring.timing import ADVICE, DOCTOR
from plant_sim.runtime.text import printable

MOST_REMEDIES = 2
_REFIT = "refit the profile with `upright identify`"
_REMEDIES = {
    **dict.fromkeys(["angle", "travel", "overrun"], f"if nothing knocked the rig, {_REFIT}"),
    "timeout": DOCTOR,
    "sample": "check the plant's sensors and its clock",
    "encoder": "check the encoders' couplings and wiring",
    "plant": "clear the plant's own fault",
    "swing": "check that the pole swings freely",
}
CHANGED_PLANT = f"inspect the rig, or {_REFIT}"
DEMOTED = "load a policy that works with `upright ctl load`"


class Finding(NamedTuple):
    what: str
    remedy: str = ""

    def __str__(self) -> str:
        return printable(": ".join(filter(None, self)))


class Budget(NamedTuple):
    share: float  # of the period
    text: str


class Verdict(NamedTuple):
    level: str  # good, bad, idle, ended, stale or waiting
    doing: str
    budget: Budget | None = None
    findings: Sequence[Finding] = ()
    step: str = ""  # what the mode asks of the operator, after any remedy

    @property
    def problems(self) -> list[str]:
        return [printable(finding.what) for finding in self.findings]

    @property
    def advice(self) -> str:
        """Later findings are often the effects of the first, so only so many remedies are given."""
        remedies = list(dict.fromkeys(each.remedy for each in self.findings if each.remedy))
        text = printable("; ".join(filter(None, [*remedies[:MOST_REMEDIES], self.step])))
        return f"Next: {text}." if text else "Nothing needs doing."

    def lines(self) -> list[str]:
        budget = [self.budget.text] if self.budget else []
        return [printable(self.doing), *budget, *self.problems, self.advice]


def budget_of(spent_us: Tally, period_s: float, lockstep: bool) -> Budget | None:
    """None if no time was measured."""
    share = spent_us.quantiles()["p99"] / 1e6 / period_s
    if not share:
        return None
    budget = f"the {period_s * 1e3:.4g} ms budget"
    text = f"A step takes {share:.{int(share < 0.1)}%} of {budget} at p99"
    if share >= 1:
        text = f"At least 1% of the ticks miss {budget}"
    return Budget(share, text + " (lockstep sets no deadline)" * lockstep + ".")


def fault_finding(when: str, fault: str) -> Finding:
    """`fault` is its name, with any detail after a colon."""
    remedy = _REMEDIES.get(fault.partition(":")[0], "check the rig")
    return Finding(f"{when}: {fault}", remedy)


def missed_finding(count: int, where: str, stage: str) -> Finding:
    cause, remedy = ADVICE[stage]
    return Finding(f"{count:,} missed in {where}; {cause}", remedy)
