"""Pulses that show how a homed rig moves, with its pole hanging."""

import random

from hil.packets import Opcode, Reading
from hil.units import Units, Zero
from plant_sim.actuator import actuator_of
from plant_sim.profile import CartPole

PROBE_S = 8.4
SHORTEST_S, LONGEST_S = 0.06, 0.26
# As shares of the strongest pulse. Weak ones and pauses tell the dead band from friction.
LEVELS = (1.0, 1.0, 0.8, 0.6, 0.4, 0.2, 0.0)
# Shares of the travel. The cart turns back before it would coast beyond the first, and the
# strongest pulse takes the time of a turn to cover the second.
TURN_SHARE, OVERSHOOT_SHARE = 0.45, 0.3
# A ramped cart has no drag, so the probe gives it one that slows it to 1/e in this time.
RAMPED_LAG_S = 0.08
TOP_SPEED_SHARE = 0.7


class Probe:
    """`rough` need only give the cart's speed and its lag to within tens of percent."""

    def __init__(self, rough: CartPole, zero: Zero, seed: int) -> None:
        self._units, self._zero, self._random = Units(rough), zero, random.Random(seed)
        actuator, travel_m = actuator_of(rough), rough.limits.travel_m
        self._added_n_s_m = rough.ramped * actuator.mass_kg / RAMPED_LAG_S
        drag_n_s_m = actuator.drag_n_s_m + self._added_n_s_m
        lag_s = actuator.mass_kg / drag_n_s_m
        self._coast_s = lag_s + rough.period_s
        self._turn_m = TURN_SHARE * travel_m
        speed_m_s = OVERSHOOT_SHARE * travel_m / rough.timeout_s
        speed_m_s = min(speed_m_s, TOP_SPEED_SHARE * actuator.top_speed_m_s or speed_m_s)
        self._most_n = min(rough.limits.force_n, drag_n_s_m * speed_m_s)
        self._first_us: int | None = None
        self._levels: list[float] = []
        self._t = self._x = self._until_s = self._force_n = 0.0
        self._side = 1

    def answer(self, reading: Reading) -> tuple[Opcode, int] | None:
        if self._first_us is None:
            self._first_us = reading.time_us
        t = (reading.time_us - self._first_us) % 2**32 / 1e6
        if t >= PROBE_S:
            return None
        x, _ = self._units.pose(reading.cart, reading.pole, self._zero)
        v = (x - self._x) / (t - self._t) if t > self._t else 0.0
        rest_m = x + self._coast_s * v
        self._t, self._x = t, x
        if t >= self._until_s or self._side * rest_m > self._turn_m:
            # A cart that is well off centre is sent back, even if it was last sent that way.
            far = abs(rest_m) > self._turn_m / 2
            self._side = (-1 if rest_m > 0 else 1) if far else -self._side
            self._levels = self._levels or self._random.sample(LEVELS, len(LEVELS))
            self._force_n = self._side * self._levels.pop() * self._most_n
            self._until_s = t + self._random.uniform(SHORTEST_S, LONGEST_S)
        return Opcode.DRIVE, self._units.command(self._force_n - self._added_n_s_m * v)
