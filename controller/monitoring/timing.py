"""What a batch of rows says about time: the three timings, and the cause of each missed tick."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from controller.logs.reader import Rows
from controller.logs.record import STAGES
from controller.logs.tally import Floats

COLUMNS = (
    "tick",
    *STAGES,
    "latency_us",
    "skipped",
    "missed",
    "sampled",
    "filtered",
    "mode",
    "fault",
)
STAGE_NAMES = ("wake-up", "sample", "estimate", "policy", "safety", "send")
WAKE_UP, SAMPLE, SEND = 0, 1, 5
_LINK, _CORE = "check the link, its baud rate and its adapter", "check what else runs on its core"
DOCTOR = "check the machine and the link with `upright doctor`"
# Each stage's cause of a missed tick, and the remedy.
ADVICE = {
    "wake-up": ("the daemon was stalled", DOCTOR),
    "sample": ("the plant's sample was lost or slow", _LINK),
    "estimate": ("the daemon was held up in its estimator", _CORE),
    "policy": ("the policy was slow", "make the policy cheaper, or lengthen the period"),
    "safety": ("the daemon was held up in its safety filter", _CORE),
    "send": ("the action was lost or slow on its way", _LINK),
}
KINDS = ("skipped", "sample lost or late", "action lost", "action late")
SKIPPED, NO_SAMPLE, LOST_ACTION, LATE_ACTION = range(len(KINDS))
# A missed action that the daemon sent within this share of the period was lost on the link.
PROMPT_SHARE = 0.5
# Each skipped tick is entered in the timings. This many in one batch is two days at 50 Hz.
MOST_SKIPPED = 10_000_000


class Misses(NamedTuple):
    """One entry for each missed action and for each run of skipped ticks, in order of time."""

    tick: NDArray[np.integer]
    ticks: NDArray[np.integer]
    stage: NDArray[np.integer]
    took_us: Floats  # by that stage
    kind: NDArray[np.integer]  # an index into KINDS

    def by_stage(self) -> NDArray[np.integer]:
        return np.bincount(self.stage, self.ticks, len(STAGES)).astype(int)

    def merged(self) -> "Misses":
        """An outage as one entry, with its longest time."""
        if not len(self.tick):
            return self
        goes_on = (self.tick + self.ticks)[:-1] == self.tick[1:]
        goes_on &= (np.diff(self.stage) == 0) & (np.diff(self.kind) == 0)
        at = np.flatnonzero(np.append(True, ~goes_on))
        ticks, took_us = np.add.reduceat(self.ticks, at), np.maximum.reduceat(self.took_us, at)
        return Misses(self.tick[at], ticks, self.stage[at], took_us, self.kind[at])


class Timed(NamedTuple):
    timings_us: dict[str, Floats]  # by the keys of summary.TIMINGS
    # The step time, but at least the period for a missed tick: giving up early is not being fast.
    spent_us: Floats
    stages_us: Floats  # a row for each stage
    misses: Misses


class Stopwatch:
    """Takes a run's rows in order, in batches of any size and with any gaps."""

    def __init__(self, period_s: float) -> None:
        self._period_us = period_s * 1e6
        self._last_tick = -1
        self._last_us = np.zeros((len(STAGES), 1))

    def add(self, rows: Rows) -> Timed:
        stages_us = np.array([rows[stage] for stage in STAGES], float)
        step_us = stages_us.sum(axis=0).round(3)
        skipped, missed = rows["skipped"].astype(int), rows["missed"].copy()
        # A skipped tick counts as having waited for the next one that ran.
        owner = np.repeat(np.arange(len(rows)), skipped)
        waited_us = (1 + np.arange(len(owner)) - np.searchsorted(owner, owner)) * self._period_us
        timings_us = {
            "jitter_us": np.append(stages_us[WAKE_UP], stages_us[WAKE_UP, owner] + waited_us),
            "step_us": np.append(step_us, step_us[owner] + waited_us),
            "latency_us": rows["latency_us"][~missed].astype(float),
        }
        spent_us = timings_us["step_us"].copy()
        spent_us[np.flatnonzero(missed)] = step_us[missed].clip(self._period_us)
        misses = self._blame(rows, stages_us, np.flatnonzero(missed | (skipped > 0)))
        self._last_tick, self._last_us = rows["tick"][-1], stages_us[:, -1:].copy()
        return Timed(timings_us, spent_us, stages_us, misses)

    def _blame(self, all_rows: Rows, stages_us: Floats, at: NDArray[np.integer]) -> Misses:
        rows, own_us = all_rows[at], stages_us[:, at]
        skipped = rows["skipped"].astype(int)
        tick_before = np.where(at > 0, all_rows["tick"][at - 1], self._last_tick)
        before_us = np.where(at > 0, stages_us[:, at - 1], self._last_us)
        before_us *= tick_before == rows["tick"] - skipped - 1

        # A late start is the fault of the tick before, as far as that one overran its period.
        late_us = own_us[WAKE_UP] + skipped * self._period_us
        overrun_us = np.clip(before_us.sum(axis=0) - self._period_us, 0, late_us)
        # Starting late is not what made it overrun if its work alone was longer than a period.
        before_us[WAKE_UP] *= before_us[WAKE_UP + 1 :].sum(axis=0) < self._period_us
        inherited = overrun_us > late_us / 2
        late_stage = np.where(inherited, before_us.argmax(axis=0), WAKE_UP)
        late_took_us = np.where(inherited, before_us.max(axis=0), late_us)

        # An action's period runs from its sample, so a late start cannot make it miss.
        work_us = own_us[SAMPLE:]
        slow = work_us.sum(axis=0) > PROMPT_SHARE * self._period_us
        stage = np.where(slow, SAMPLE + work_us.argmax(axis=0), SEND)
        stage[~rows["sampled"]] = SAMPLE
        took_us = own_us[stage, np.arange(len(at))]
        kind = np.select([~rows["sampled"], slow], [NO_SAMPLE, LATE_ACTION], LOST_ACTION)

        happened = np.column_stack([skipped > 0, rows["missed"]])
        pairs = (
            (rows["tick"] - skipped, rows["tick"]),
            (skipped, np.ones_like(skipped)),
            (late_stage, stage),
            (late_took_us, took_us),
            (np.full(len(at), SKIPPED), kind),
        )
        return Misses(*(np.column_stack(pair)[happened] for pair in pairs))


def worst_us(rows: Rows, values_us: Floats, period_s: float) -> Floats:
    """One of `Timed`'s arrays with a value for each row: that of the longest wait before it."""
    return values_us[: len(rows)] + rows["skipped"] * (period_s * 1e6)
