"""What a monitor knows of the daemon: telemetry and the time in, a view out. No sockets."""

from collections.abc import Iterable
from typing import Any

import msgspec

from controller.monitoring.live_run import Run
from controller.monitoring.status import Status
from controller.monitoring.summary import TIMINGS, counted
from controller.monitoring.verdict import (
    Finding,
    Verdict,
)
from plant_sim.errors import UprightError
from plant_sim.profile import Truck
from plant_sim.runtime.text import printable

STALE_S = 1.0  # four status messages have failed to come
_NO_FAILURES = {"stop": "stopped", "finished": "between episodes"}


class Watch:
    def __init__(self, address: str) -> None:
        self.address = address
        self.run: Run | None = None
        self.age_s = 0.0  # since the last message
        self._heard_s = 0.0
        self._following = False  # whether ticks belong to `run`

    def update(self, messages: Iterable[dict[str, Any]], now_s: float) -> None:
        ticks: list[dict[str, Any]] = []
        newest = self.run.last_tick if self.run else -1
        for message in messages:
            kind, tick = message.get("type"), message.get("tick")
            if not isinstance(tick, int):
                continue
            if kind == "tick":
                # Ticks do not name their run, but a new run counts from zero again.
                self._following &= tick > newest
                if self._following:
                    ticks.append(message)
                    newest, self._heard_s = tick, now_s
            elif kind == "status":
                status = self._status_of(message)
                self._take(ticks)
                # A log that is replayed twice keeps its run's number.
                if not self.run or status.run != self.run.status.run or status.tick < newest:
                    self.run, newest = Run(status), -1
                self.run.revise(status)
                self._following, self._heard_s = not status.ended, now_s
        self._take(ticks)
        self.age_s = now_s - self._heard_s

    @property
    def live(self) -> bool:
        return self.run is not None and self.age_s < STALE_S and not self.run.status.ended

    def verdict(self) -> Verdict:
        if self.run is None:
            doing = f"No daemon at {self.address} yet"
            return Verdict("waiting", doing, step="start one with `upright run`")
        if self.live or self.run.status.ended:
            return self.run.verdict()
        silence = f"nothing heard for {self.age_s:,.0f} s; these figures are from before that"
        remedy = "see that the cart is still, and whether the daemon is running"
        return Verdict("stale", "The daemon is silent", findings=[Finding(silence, remedy)])

    def facts(self) -> dict[str, str]:
        """The run's standing, as labelled lines."""
        if self.run is None:
            return {}
        status, log = self.run.status, self.run.status.log
        clock = "lockstep" if status.lockstep else "real-time priority"
        if not (status.lockstep or status.realtime):
            clock = "not fully real-time"
        mode = ": ".join(filter(None, [status.state, status.fault]))
        found = {
            "mode": _NO_FAILURES.get(status.fault, mode),
            "policy": status.policy + f", shadowed by {status.shadow}" * bool(status.shadow),
            "plant": f"{status.profile.name} on {status.link}",
            "clock": f"{1 / self.run.period_s:.4g} Hz, {clock}",
            "ticks": f"{status.steps:,} run, {status.missed:,} missed",
            "safety": f"{status.interventions:,} filtered, {counted(status.trips, 'trip')}",
            "link": counted(status.link_errors, "error"),
            "log": log.state,
        }
        if log.state != "off":
            found["log"] += f", {counted(log.rows, 'row')}, {log.lost:,} lost"
        if isinstance(status.profile, Truck):
            found["drives"] = f"{status.episode:,} begun"
        if status.cost is not None:
            found["cost"] = f"{status.cost:.3g} while armed"
        if status.target_m:
            found["target"] = f"{status.target_m:+z.3f} m"
        if status.unattended:
            found["mode"] += ", unattended"
        if status.swing_up or status.swing_ups:
            by = f", by {status.swing_up}" * bool(status.swing_up)
            found["swings"] = f"{status.swing_ups:,} caught{by}"
        if (trials := self.run.trials()) or status.learning:
            last = f"the last was {trials[-1].outcome}" if trials else "none has ended"
            found["trials"] = f"{status.promotions:,} promoted; {last}"
        if self.run.dropped:
            found["monitor"] = f"did not hear {counted(self.run.dropped, 'tick')}"
        return {label: printable(text) for label, text in found.items()}

    def summary(self) -> dict[str, Any]:
        """The keys of `run --json`: counts for the whole run, timings for the last minute."""
        if self.run is None:
            raise UprightError(f"no daemon at {self.address}; start one with `upright run`")
        status, verdict = msgspec.to_builtins(self.run.status), self.verdict()
        keys = "steps", "missed", "trips", "interventions", "log", "state", "policy", "link_errors"
        more = "armed_steps", "cost", "force_rms_n", "swing_ups", "promotions"
        return (
            {key: status[key] for key in (*keys, *more)}
            | {key: self.run.recent(key).quantiles() for key in TIMINGS}
            | {
                "missed_by_stage": self.run.recent_causes(),
                "plant_changed": self.run.change is not None,
                "health": verdict.level,
                "doing": verdict.doing,
                "budget_share": verdict.budget and verdict.budget.share,
                "problems": list(map(str, verdict.findings)),
            }
        )

    def _status_of(self, message: dict[str, Any]) -> Status:
        try:
            return msgspec.convert(message, Status)
        except msgspec.ValidationError:
            raise UprightError(
                f"cannot read the status from {self.address}; use one version of upright"
            ) from None

    def _take(self, ticks: list[dict[str, Any]]) -> None:
        if ticks and self.run:
            self.run.add(ticks)
        ticks.clear()
