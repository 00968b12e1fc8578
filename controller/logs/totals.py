"""A run's totals, in constant memory: tick by tick in the daemon, or by batches from a log."""

import math

import numpy as np

from controller.logs.reader import Rows
from controller.logs.record import Record
from controller.logs.tally import Batches
from controller.safety.states import NOT_TRIPS, Mode
from plant_sim.cost import prices_of, stage_cost
from plant_sim.profile import CartPole, Profile

_ARMED, _SWINGING = Mode.ARMED.value, Mode.SWINGING.value


class Totals:
    """Only a cart-pole with a profile has a cost, and a truck has no force."""

    def __init__(self, profile: Profile | None) -> None:
        self.steps = self.missed = self.trips = self.interventions = self.armed_steps = 0
        self.swing_ups = 0  # that ended in a catch
        self._prices = prices_of(profile) if isinstance(profile, CartPole) else None
        self._cost = self._force_squared = 0.0  # summed over the armed steps
        self.costs, self.squared_forces = Batches(), Batches()  # the same, from a log only
        self._mode, self._fault, self._force_n = 0, 0, 0.0  # of the step before

    def count(self, record: Record) -> None:
        self.steps += 1
        self.missed += record.missed + record.skipped
        self.interventions += record.filtered
        self._count_trip(record.fault)
        force_n = record.applied
        if record.mode == _ARMED:
            self.armed_steps += 1
            self.swing_ups += self._mode == _SWINGING
            if self._prices:
                x, v, theta, omega = record.state
                state = x - record.target, v, theta, omega
                self._cost += stage_cost(self._prices, state, force_n, self._force_n)
                self._force_squared += force_n**2
        self._mode, self._force_n = record.mode, force_n

    def count_rows(self, rows: Rows) -> list[int]:
        """Returns the index of each row that tripped. An imported log lacks some columns."""
        columns = rows.dtype.names or ()
        self.steps += len(rows)
        self.missed += sum(
            int(rows[name].sum()) for name in ("missed", "skipped") if name in columns
        )
        if "filtered" in columns:
            self.interventions += int(rows["filtered"].sum())
        if "mode" in columns:
            self._count_armed(rows)
        if "fault" not in columns:
            return []
        changes = np.flatnonzero(np.diff(rows["fault"], prepend=self._fault)).tolist()
        return [at for at in changes if self._count_trip(int(rows["fault"][at]))]

    def counts(self) -> dict[str, object]:
        names = "steps", "missed", "trips", "interventions", "swing_ups"
        return {name: getattr(self, name) for name in names} | self.effort()

    def effort(self) -> dict[str, object]:
        """The mean cost and the force's RMS are over the armed steps."""
        cost = force_rms_n = None
        if self._prices and self.armed_steps:
            cost = _rounded(self._cost / self.armed_steps)
            force_rms_n = _rounded(math.sqrt(self._force_squared / self.armed_steps))
        return {"armed_steps": self.armed_steps, "cost": cost, "force_rms_n": force_rms_n}

    def _count_armed(self, rows: Rows) -> None:
        armed = rows["mode"] == _ARMED
        self.armed_steps += int(armed.sum())
        modes = np.append(self._mode, rows["mode"])
        self.swing_ups += int((armed & (modes[:-1] == _SWINGING)).sum())
        self._mode = int(modes[-1])
        if not self._prices:
            return
        state = [rows[channel] for channel in CartPole.channels]
        if "target" in (rows.dtype.names or ()):
            state[0] = state[0] - rows["target"]
        forces_n = np.append(self._force_n, rows["force"])
        costs = stage_cost(self._prices, state, forces_n[1:], forces_n[:-1])[armed]
        squared_forces = np.square(forces_n[1:][armed])
        self._cost += costs.sum()
        self._force_squared += squared_forces.sum()
        self.costs.add(costs)
        self.squared_forces.add(squared_forces)
        self._force_n = forces_n[-1]

    def _count_trip(self, fault: int) -> bool:
        tripped = not self._fault and fault not in NOT_TRIPS
        self.trips += tripped
        self._fault = fault
        return tripped


def _rounded(value: float) -> float:
    """The last digits of a sum depend on its order, and `run` and `report` must agree."""
    return float(f"{value:.6g}")
