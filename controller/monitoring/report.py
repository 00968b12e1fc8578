"""One streamed pass over a log, for its totals, its exact quantiles and what went wrong."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from controller.logs.blocks import Event
from controller.logs.quantiles import QUANTILES
from controller.logs.reader import Log, Rows
from controller.logs.tally import Batches, Floats, Tally
from controller.logs.totals import Totals
from controller.loop.history import History
from controller.monitoring import timing
from controller.monitoring.channels import channels_of, marks_of
from controller.monitoring.events import Tried, trials_of
from controller.monitoring.summary import TIMINGS
from controller.monitoring.timeline import Timeline
from controller.monitoring.timing import MOST_SKIPPED, STAGE_NAMES, Misses, Stopwatch, worst_us
from controller.monitoring.verdict import (
    Budget,
    budget_of,
)
from controller.safety.states import Fault, Mode
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole
from plant_sim.runtime.text import printable

if TYPE_CHECKING:
    from controller.monitoring.alarm import Change

BEFORE_TRIP_S = 3.0
# Everything is counted; only this much is also listed.
MOST_TRIPS, MOST_MISSES = 50, 2000
ARMED_THETA = "armed_theta"  # in the timeline, where a swing-up would dwarf the balancing
_FAULTS = {fault.value: fault.name.lower() for fault in Fault}


class Miss(NamedTuple):
    tick: int
    ticks: int
    stage: int
    took_us: float
    kind: int


class Trip(NamedTuple):
    fault: str
    rows: Rows  # the seconds before it, up to the tick that tripped


class Report:
    """`plotted` also gathers what only the HTML page shows."""

    def __init__(self, log: Log, plotted: bool = False) -> None:
        self.log, self.header = log, log.header
        columns = set(log.dtype.names or ())
        self.timed = columns.issuperset(timing.COLUMNS)
        self._has_modes = "mode" in columns
        self.totals = Totals(self.header.profile)
        self.history, self._events_seen = History(self.header), 0
        self.spent = Tally()
        self.timings = {key: Tally() for key in TIMINGS}
        self.stages = {name: Tally() for name in STAGE_NAMES}
        self.causes = np.zeros(len(STAGE_NAMES), int)
        self.misses: list[Miss] = []
        self.trips: list[Trip] = []
        self.changes: list[Change] = []
        # What a comparison needs, for each tick or each armed one.
        self.batches = {"cost": self.totals.costs, "effort": self.totals.squared_forces}
        self.batches |= {key: Batches() for key in ("trips", "missed", "filtered", "step_us")}
        self.steps_by_expert: dict[tuple[str, bytes], Floats] = {}  # by policy
        self.channels = channels_of(self.header.profile, columns)
        self.timeline = Timeline(self.header.period_s)
        self._plotted = plotted and "t" in columns
        self._stopwatch = Stopwatch(self.header.period_s)
        self.recent = np.zeros(0, log.dtype)
        self._alarm = None
        if isinstance(self.header.profile, CartPole) and self.timed:
            # Imported late: only this needs the compiled model.
            from controller.monitoring.alarm import Alarm
            from controller.monitoring.motion import COLUMNS

            if columns.issuperset(COLUMNS):
                self._alarm = Alarm(self.header.profile)
        for rows in log.chunks():
            self._add_by_spells(rows)
        for event in log.events[self._events_seen :]:
            self._see(event)

    def summary(self) -> dict[str, Any]:
        """The keys of `run --json`, and then what only a report can say."""
        log, unknown = self.log, dict.fromkeys(QUANTILES)
        whole = not log.loss()
        return {
            **self.totals.counts(),
            "missed": self.totals.missed if self.timed else None,
            **({} if self._has_modes else dict.fromkeys(["armed_steps", "swing_ups"])),
            **{key: t.quantiles() if self.timed else unknown for key, t in self.timings.items()},
            "log": {
                "state": "ok" if whole else "incomplete",
                "rows": self.totals.steps + log.lost_rows,
                "lost": log.lost_rows,
            },
            "budget_share": (budget := self.budget()) and budget.share,
            "trials": [trial._asdict() for trial in self.trials()],
            "missed_by_stage": dict(zip(STAGE_NAMES, self.causes.tolist(), strict=True)),
            "stages_us": {
                name: tally.quantiles() if self.timed else unknown
                for name, tally in self.stages.items()
            },
            "plant_changes": [
                {"t": change.tick * self.header.period_s} | change._asdict()
                for change in self.changes
            ],
        }

    def budget(self) -> Budget | None:
        return budget_of(self.spent, self.header.period_s, self.header.lockstep)

    def trials(self) -> list[Tried]:
        return trials_of(self.history.trials, self.header.period_s)

    def remarks(self) -> list[str]:
        """Where the time goes, and what this log cannot show."""
        if not self.timed:
            return ["this log has no timing columns, so jitter and missed ticks are unknown"]
        if self.header.lockstep:
            return ["this run was in lockstep, which has no deadlines to be late for"]
        p99_us = {name: tally.quantiles()["p99"] for name, tally in self.stages.items()}
        name = max(p99_us, key=p99_us.__getitem__)
        share = p99_us[name] / 1e6 / self.header.period_s
        slowest = f"the slowest stage is {name}: its p99 is {share:.1%} of the period"
        return [slowest] if self.totals.steps else []

    def _add_by_spells(self, rows: Rows) -> None:
        """Each row is judged by the profile and the policy of its time. Events come ahead of it."""
        events = self.log.events if "tick" in (rows.dtype.names or ()) else []
        last_tick = rows["tick"][-1] if events else 0
        while self._events_seen < len(events) and events[self._events_seen].tick < last_tick:
            event = events[self._events_seen]
            if event.name in ("refit", "load"):
                before, rows = np.split(rows, [np.searchsorted(rows["tick"], event.tick, "right")])
                self._add(before)
            self._see(event)
            self._events_seen += 1
        self._add(rows)

    def _see(self, event: Event) -> None:
        history = self.history
        history.see(event)
        if event.name == "refit" and isinstance(history.profile, CartPole):
            self.channels = channels_of(history.profile, self.log.dtype.names or ())
            if self._alarm:
                self._alarm.refit(history.profile)

    def _add(self, rows: Rows) -> None:
        if not len(rows):
            return
        tripped = self.totals.count_rows(rows)
        if self._alarm:
            self.changes += self._alarm.add(rows)
        columns = self._time(rows, tripped) if self.timed else {}
        if self._plotted:
            self._plot(rows, columns)
        self._keep_trips(rows, tripped)

    def _time(self, rows: Rows, tripped: list[int]) -> dict[str, Floats]:
        """Returns each row's worst times, for the timeline."""
        if rows["skipped"].sum(dtype=int) > MOST_SKIPPED:
            raise UprightError(
                f"log {self.log.path} skips over {MOST_SKIPPED:,} ticks at a stretch, more than a "
                "report can count; read it with `upright export`"
            )
        timings_us, spent_us, stages_us, misses = self._stopwatch.add(rows)
        for key, values in timings_us.items():
            self.timings[key].add(values)
        for tally, values in zip(self.stages.values(), stages_us, strict=True):
            tally.add(values.astype(np.float32))
        self.spent.add(spent_us.round(1))
        self.causes += misses.by_stage()
        self._list(misses)
        self.batches["trips"].add(np.bincount(np.array(tripped, int), minlength=len(rows)))
        self.batches["filtered"].add(rows["filtered"])
        skips = np.repeat(np.arange(len(rows)), rows["skipped"])
        self.batches["missed"].add(np.insert(rows["missed"], skips, True))
        if not self.header.lockstep:
            self.batches["step_us"].add(spent_us[: len(rows)])
        return {
            "step_us": worst_us(rows, spent_us, self.header.period_s),
            "latency_us": rows["latency_us"].astype(float),
            "jitter_us": worst_us(rows, timings_us["jitter_us"], self.header.period_s),
        }

    def _list(self, misses: Misses) -> None:
        """The last entry may be the start of an outage that goes on."""
        if self.misses and len(misses.tick):
            misses = Misses(*map(np.append, self.misses.pop(), misses))
        room = MOST_MISSES - len(self.misses)
        self.misses += map(Miss, *(column[:room].tolist() for column in misses.merged()))

    def _plot(self, rows: Rows, columns: dict[str, Floats]) -> None:
        columns |= {channel.column: channel.read(rows) for channel in self.channels}
        if "target" in (rows.dtype.names or ()):
            columns["target"] = rows["target"].astype(float)
        if self._has_modes and "theta" in columns:
            columns[ARMED_THETA] = np.where(rows["mode"] == Mode.ARMED, columns["theta"], np.nan)
        if self.timed:
            columns |= marks_of(rows, self.recent["fault"][-1:].sum())
            self._share_out(rows)
        self.timeline.add(rows["t"], columns)

    def _share_out(self, rows: Rows) -> None:
        # Imported late: only this needs the policies' compiled laws.
        from controller.monitoring.experts import steps_by_expert

        history = self.history
        steps = steps_by_expert(history.policy, history.profile, rows) if history.profile else None
        if steps is not None:
            key = history.policy_name, history.policy
            self.steps_by_expert[key] = self.steps_by_expert.get(key, 0) + steps

    def _keep_trips(self, rows: Rows, tripped: list[int]) -> None:
        keep = max(1, round(BEFORE_TRIP_S / self.header.period_s))
        for at in tripped[: MOST_TRIPS - len(self.trips)]:
            before = np.append(self.recent, rows[max(0, at - keep) : at + 1])[-keep - 1 :]
            self.trips.append(Trip(_FAULTS.get(rows["fault"][at], "unknown"), before))
        self.recent = np.append(self.recent, rows[-keep:])[-keep:]


def names_of(reports: Sequence[Report]) -> list[str]:
    """The logs' names, or if those are alike, their paths."""
    names = [report.log.path.name for report in reports]
    if len(set(names)) < len(names):
        names = [f"{letter}: {r.log.path}" for letter, r in zip("AB", reports, strict=True)]
    return list(map(printable, names))
