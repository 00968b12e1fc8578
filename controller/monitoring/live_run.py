"""One run as a monitor has heard it: its last status, its last ticks and its last minute."""

from collections import deque
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from controller.logs.blocks import Event
from controller.logs.reader import Rows
from controller.logs.record import layout_of
from controller.logs.tally import Floats, Tally
from controller.monitoring.activity import activity, troubles
from controller.monitoring.alarm import Alarm, Change
from controller.monitoring.channels import channels_of
from controller.monitoring.events import Tried, in_words, trials_of
from controller.monitoring.experts import steps_by_expert
from controller.monitoring.status import Status
from controller.monitoring.summary import TIMINGS
from controller.monitoring.timing import MOST_SKIPPED, STAGE_NAMES, Stopwatch, Timed, worst_us
from controller.monitoring.verdict import (
    CHANGED_PLANT,
    Finding,
    Verdict,
    budget_of,
    missed_finding,
)
from controller.safety.states import Mode
from plant_sim.profile import CartPole

WINDOW_S = 60.0
TRACE_S = 10.0
MOST_ALARMS = 20
RESTART_TICKS = 4  # between two episodes
# Cumulative buckets, in µs. Each run adds an edge at its own period, which is the budget.
BUCKETS_US = [step * 10.0**power for power in range(6) for step in (1, 2.5, 5)] + [1e6]


class Run:
    """One run of the daemon, from the moment when the monitor met it."""

    def __init__(self, status: Status) -> None:
        self.status, profile = status, status.profile
        self.period_s = profile.period_s
        self.dtype = np.dtype(list(layout_of(profile)))
        self.last_tick = -1
        self.dropped = 0  # ticks that the daemon ran and this monitor did not hear of
        self.change: Change | None = None
        self._alarms: deque[Event] = deque(maxlen=MOST_ALARMS)
        self.causes = np.zeros(len(STAGE_NAMES), int)
        self.edges_us = np.unique([*BUCKETS_US, round(self.period_s * 1e6, 3), np.inf])
        self.buckets = {key: np.zeros(len(self.edges_us), int) for key in TIMINGS}
        self.sums_us = dict.fromkeys(TIMINGS, 0.0)
        self.trace = np.zeros(0, self.dtype)
        self.trace_spent_us: Floats = np.zeros(0)
        self._window: deque[tuple[float, Timed]] = deque()
        self._stopwatch = Stopwatch(self.period_s)
        self._alarm = Alarm(profile) if isinstance(profile, CartPole) else None
        self._values_of = itemgetter(*self.dtype.names or ())
        self._refit()

    def add(self, ticks: list[dict[str, Any]]) -> None:
        try:
            rows = np.array(list(map(self._values_of, ticks)), self.dtype)
        except (KeyError, TypeError, ValueError, OverflowError):
            return  # Another plant's, whose status has yet to come.
        if rows["skipped"].sum(dtype=int) > MOST_SKIPPED:
            return
        spent_us = worst_us(rows, self._count(rows).spent_us, self.period_s)
        now_s = rows["t"][-1]
        kept = np.append(self.trace["t"], rows["t"]) > now_s - TRACE_S
        self.trace = np.append(self.trace, rows)[kept]
        self.trace_spent_us = np.append(self.trace_spent_us, spent_us)[kept]
        while self._window[0][0] <= now_s - WINDOW_S:
            self._window.popleft()
        for change in self._alarm.add(rows) if self._alarm else []:
            self.change = change if change.raised else None
            self._alarms.append(change.event())

    def revise(self, status: Status) -> None:
        refitted, self.status = status.profile != self.status.profile, status
        if refitted:
            self._refit()

    def verdict(self) -> Verdict:
        status, causes = self.status, self.recent_causes()
        findings = troubles(status)
        if self.change:
            findings.append(Finding(str(self.change), CHANGED_PLANT))
        if missed := sum(causes.values()):
            stage = max(causes, key=causes.__getitem__)
            findings.append(missed_finding(missed, "the last minute", stage))
        verdict = activity(status, Mode.ARMED in self.trace["mode"][-RESTART_TICKS:])
        return verdict._replace(
            level="bad" if findings and not status.ended else verdict.level,
            budget=budget_of(self.recent_spent(), self.period_s, status.lockstep),
            findings=findings,
        )

    def events(self) -> list[tuple[float, str]]:
        """The newest first."""
        events = sorted([*self.status.events, *self._alarms], key=attrgetter("tick"))
        return [(event.tick * self.period_s, in_words(event)) for event in reversed(events)]

    def trials(self) -> list[Tried]:
        return trials_of(self.status.trials, self.period_s)

    def shares(self) -> list[float]:
        """Of the experts of the policy in control, in its part of the trace."""
        own = self.trace[self.trace["policy_id"] == self.trace["policy_id"].max(initial=0)]
        steps = steps_by_expert(self.status.policy_file, self.status.profile, own)
        return [] if steps is None else (steps / steps.sum()).tolist()

    @property
    def swinging(self) -> bool:
        """As of the latest `values`. The angle then has no limit."""
        if len(self.trace):
            return bool(self.trace["mode"][-1] == Mode.SWINGING)
        return self.status.state == "swinging"

    def recent(self, key: str) -> Tally:
        """One of the timings, over the last minute."""
        return Tally(np.concatenate([[], *(timed.timings_us[key] for _, timed in self._window)]))

    def recent_spent(self) -> Tally:
        return Tally(np.concatenate([[], *(timed.spent_us for _, timed in self._window)]))

    def recent_causes(self) -> dict[str, int]:
        missed = (timed.misses for _, timed in self._window if len(timed.misses.tick))
        counts = sum((misses.by_stage() for misses in missed), np.zeros_like(self.causes))
        return dict(zip(STAGE_NAMES, counts.tolist(), strict=True))

    def values(self) -> dict[str, float]:
        """Each channel's latest value, in its own unit; NaN while no sample comes."""
        latest = self.trace[-1:]
        if not len(latest):
            latest = np.zeros(1, self.dtype)
            latest["sampled"] = not self.status.link_trouble
            for name in self.status.profile.channels:
                latest[name] = self.status.values.get(name, np.nan)
        return {each.column: float(each.read(latest)[0]) for each in self.channels}

    def _refit(self) -> None:
        profile, self.change = self.status.profile, None
        self.channels = channels_of(profile, self.dtype.names or ())
        if self._alarm and isinstance(profile, CartPole):
            self._alarm.refit(profile)

    def _count(self, rows: Rows) -> Timed:
        ticks = rows["tick"]
        gaps = np.diff(ticks, prepend=self.last_tick) - 1 - rows["skipped"]
        self.dropped += int(gaps[int(self.last_tick < 0) :].clip(0).sum())
        self.last_tick = int(ticks[-1])
        timed = self._stopwatch.add(rows)
        self._window.append((rows["t"][-1], timed))
        self.causes += timed.misses.by_stage()
        for key, values in timed.timings_us.items():
            self.buckets[key] += Tally(values).at_most(self.edges_us)
            self.sums_us[key] += float(np.nansum(values))
        return timed
