"""The two sides of a cart-pole's equations of motion, from raw samples and applied forces.

Differences of encoder counts are noisy, but an equation still holds after each of its terms has
been smoothed alike. No estimate of the state is used, so no tuning of the estimator matters.
"""

import math
from typing import NamedTuple

import numpy as np

from controller.logs.reader import Rows
from controller.logs.tally import Floats
from controller.safety.states import Mode
from plant_sim.actuator import actuator_of
from plant_sim.cartpole import model_of, recoil_kg_m
from plant_sim.profile import CartPole

COLUMNS = ("tick", "mode", "sampled", "echo_latency_us", "force", "sigma", "raw_x", "raw_theta")
CART_WINDOW_S = 0.1
POLE_WINDOW_FALLS = 2.0  # in the pole's own unit of time


class Terms(NamedTuple):
    """Smoothed, with a value for each tick. On a plant like its profile, each pair is equal."""

    tick: Floats
    force_n: Floats  # what the motor was told
    answer_n: Floats  # what the cart's motion needed
    lean_rad: Floats  # from the gravity that the pole feels on the accelerating cart
    swing_rad: Floats  # the lean that the pole's motion needed
    direction: Floats  # the sign of the force
    load: Floats  # the square of the force's share of its limit
    exploration_n: Floats


class Motion:
    """Takes a run's rows in order, in batches of any size and with any gaps."""

    def __init__(self, profile: CartPole) -> None:
        self._profile, self._model = profile, model_of(profile)
        self._cart_window = _window(CART_WINDOW_S / profile.period_s)
        self._pole_window = _window(POLE_WINDOW_FALLS / profile.fall_rate_hz / profile.period_s)
        self._delay_s = actuator_of(profile).delay_s
        self._delay_ticks = math.ceil(self._delay_s / profile.period_s)
        # How many rows before a tick its terms depend on.
        self._reach = max(len(self._cart_window), len(self._pole_window)) + self._delay_ticks + 3
        self._tail = {name: np.zeros(self._reach) for name in COLUMNS}

    def add(self, rows: Rows) -> Terms:
        """The terms of each tick that ends an unbroken stretch of armed ones."""
        joined = {name: np.concatenate([self._tail[name], rows[name]]) for name in COLUMNS}
        self._tail = {name: column[-self._reach :] for name, column in joined.items()}
        follows = (joined["mode"] == Mode.ARMED) & (joined["sampled"] > 0)
        follows &= _change(joined["tick"]) == 1
        breaks = np.cumsum(~follows)
        usable = self._reach + np.flatnonzero(breaks[self._reach :] == breaks[: -self._reach])
        return Terms(*(term[usable] for term in self._terms(joined)))

    def _terms(self, columns: dict[str, Floats]) -> Terms:
        model, period_s = self._model, self._model.period_s
        force_n, theta = columns["force"], columns["raw_theta"]
        theta = theta - math.tau * np.rint(theta / math.tau)
        # Speeds are means over a period. All else is a mean over the two periods before a tick.
        speed, spin = _change(columns["raw_x"]) / period_s, _change(theta) / period_s
        acceleration, spin_rate = _change(speed) / period_s, _change(spin) / period_s
        sliding = self._mean(self._sliding(speed))
        speed, spin = self._mean(speed), self._mean(spin)
        theta = _before(theta, 2 if model.euler else 1)
        sin, cos = np.sin(theta), np.cos(theta)

        answer_n = model.mass_kg * acceleration
        answer_n += recoil_kg_m(model) * (spin_rate * cos - spin**2 * sin)
        answer_n += model.viscous_n_s_m * speed + model.drag_bias_n_s_m * abs(speed)
        answer_n += model.dry_friction_n * sliding
        torque_n_m = model.inertia_kg_m2 * spin_rate + model.pivot_friction_n_m_s * spin
        lean_rad = sin - acceleration * cos / model.gravity_m_s2
        swing_rad = torque_n_m / (model.moment_kg_m * model.gravity_m_s2)
        latency_s = np.minimum(columns["echo_latency_us"] / 1e6, period_s)
        delay = (self._delay_s + latency_s) / period_s
        return Terms(
            tick=columns["tick"],
            force_n=_smooth(self._acting(force_n, delay), self._cart_window),
            answer_n=_smooth(answer_n, self._cart_window),
            lean_rad=_smooth(lean_rad, self._pole_window),
            swing_rad=_smooth(swing_rad, self._pole_window),
            direction=_smooth(self._acting(np.sign(force_n), delay), self._cart_window),
            load=(force_n / self._profile.limits.force_n) ** 2,
            exploration_n=columns["sigma"],
        )

    def _mean(self, per_period: Floats) -> Floats:
        """An Euler step shows in the positions only after the next one."""
        earlier = _before(per_period, 1)
        return earlier if self._model.euler else (earlier + per_period) / 2

    def _sliding(self, speed: Floats) -> Floats:
        """The mean sign of the speed: a cart this slow stood still or turned within the period."""
        model = self._model
        slow_m_s = model.dry_friction_n / model.mass_kg * model.period_s / 2
        return np.tanh(speed / slow_m_s) if slow_m_s else np.zeros_like(speed)

    def _acting(self, commands: Floats, delay: Floats) -> Floats:
        """The commands as a second difference of positions feels them, `delay` periods late."""
        whole = np.floor(delay + 1e-6)
        newest = np.arange(len(commands)) - 1 - whole.astype(int)
        new, middle, old = (commands.take(newest - age, mode="clip") for age in range(3))
        if self._model.euler:
            return middle
        part = delay - whole
        return middle + (new - middle) * (1 - part) ** 2 / 2 + (old - middle) * part**2 / 2


def _window(ticks: float) -> Floats:
    weights = np.hanning(max(2, round(ticks)) + 2)[1:-1]
    return weights / weights.sum()


def _smooth(values: Floats, window: Floats) -> Floats:
    return np.convolve(values, window)[: len(values)]


def _before(values: Floats, ticks: int) -> Floats:
    return np.concatenate([values[:ticks], values[:-ticks]])


def _change(values: Floats) -> Floats:
    return values - _before(values, 1)
