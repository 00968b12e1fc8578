"""From samples to states: differences while the motor is off, the Kalman filter while armed."""

import math
from typing import Any

from controller.estimation.encoders import (
    Evidence,
    Tolerance,
    denied_speed,
    no_evidence,
    tolerance_of,
    weigh,
)
from controller.estimation.kalman import (
    Belief,
    Kalman,
    Reading,
    begin,
    force_history,
    kalman_of,
    look_ahead,
    step,
)
from plant_sim.actuator import actuator_of
from plant_sim.messages import Sample
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import State, Vector, direct, kernel

# Velocities are differenced over at least this long, so that one count is not a spike.
DIFFERENCE_S = 0.015

# The belief and the evidence are plain tuples here: numba is slow to hand back a named one.
Tracked = tuple[Any, Any, State, tuple[float, float], bool]


class Estimator:
    def __init__(self, profile: CartPole) -> None:
        self.innovation = (0.0, 0.0)
        self.broken = False
        self.knows_speed = False
        self._kalman = kalman_of(profile)
        self._tolerance = tolerance_of(profile)
        self._forces = force_history(profile.period_s, actuator_of(profile).delay_s)
        self._period_s = profile.period_s
        self._latency_s = 0.0
        self._track = direct(_track)
        self._anchor: tuple[float, float, float] | None = None
        self._speeds = (0.0, 0.0)
        self.start((0.0, 0.0, 0.0, 0.0))

    def measure(self, sample: Sample) -> State:
        """Measured positions and differenced velocities. A held pole would mislead the model."""
        self._latency_s = self._latency_of(sample)
        if len(sample.values) == 4:
            x, v, theta, omega = sample.values
            self.knows_speed = True
            return x, v, math.remainder(theta, math.tau), omega
        x, theta = sample.values
        then_s, then_x, then_theta = self._anchor or (math.inf, x, theta)
        dt_s = sample.t - then_s
        if not 0 <= dt_s < DIFFERENCE_S:
            self._anchor, self.knows_speed = (sample.t, x, theta), dt_s > 0
            turn = math.remainder(theta - then_theta, math.tau)
            self._speeds = ((x - then_x) / dt_s, turn / dt_s) if dt_s > 0 else (0.0, 0.0)
        return x, self._speeds[0], math.remainder(theta, math.tau), self._speeds[1]

    def start(self, state: State) -> None:
        self._evidence = no_evidence(state)
        self.belief = _begin(self._forces, state, self._latency_s)
        self.broken = False

    def track(self, sample: Sample, dt_s: float) -> State:
        """The state at the moment when the answer to `sample` will start to act."""
        tracked = self._step(sample, dt_s, self._forces)
        belief, self._evidence, state, self.innovation, self.broken = tracked
        self.belief = tuple.__new__(Belief, belief)
        if len(values := sample.values) == 2:
            # Should the motor stop now, differencing goes on from here.
            self._anchor, self._speeds = (sample.t, values[0], values[1]), state[1::2]
        return state

    def rehearse(self, sample: Sample) -> None:
        """Do the work of `track`, and keep nothing."""
        self._step(sample, self._period_s, self._forces.copy())

    def _step(self, sample: Sample, dt_s: float, forces: Vector) -> Tracked:
        values = sample.values
        exact = len(values) == 4
        read: Any = values if exact else (values[0], 0.0, values[1], 0.0)
        reading = Reading(read, exact, sample.applied, self._latency_of(sample), min(dt_s, 1.0))
        return self._track(
            self._kalman, self._tolerance, self.belief, self._evidence, forces, reading
        )

    def _latency_of(self, sample: Sample) -> float:
        """To the microsecond, as the log holds it, so that replay sees the same."""
        return min(round(sample.latency_s * 1e6) / 1e6, self._period_s)


@kernel
def _begin(forces: Vector, state: State, latency_s: float) -> Belief:
    return begin(forces, state, latency_s)


@kernel
def _track(
    kalman: Kalman,
    tolerance: Tolerance,
    before: Belief,
    evidence: Evidence,
    forces: Vector,
    reading: Reading,
) -> Tracked:
    belief, innovation = step(kalman, before, forces, reading)
    denied_m_s = denied_speed(tolerance, evidence, before, belief, reading)
    evidence, broken = weigh(kalman, tolerance, evidence, before, belief, reading, innovation)
    x, v, theta, omega = look_ahead(kalman, belief, forces)
    seen = x, v + denied_m_s, theta, omega
    return belief[:], evidence[:], seen, innovation, broken and not reading.exact
