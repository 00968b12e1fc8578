"""Homing: find the track's ends, the hanging pole's zero and every sign, at low force.

No port and no clock: each reading goes in, and the force to jog with comes out.
"""

import math
from collections.abc import Generator
from typing import NamedTuple, TypeVar

from hil.packets import Reading, Status
from hil.swing import Path, Swing, fit_swing, rest_of
from hil.units import Units, Zero
from plant_sim.actuator import actuator_of
from plant_sim.errors import UprightError
from plant_sim.profile import MOST_HOMING_SHARE, CartPole

# Faster ticks hold the last force: speed cannot be had from counts over less than this.
STEP_S = 0.009
STILL_RAD = math.radians(2)
STILL_TRIES = 3
CALM_RAD = math.radians(0.5)
FALLEN_RAD = math.radians(60)
# The first push grows to the homing force over this long, until the cart has moved this far.
RAMP_S, NUDGE_M = 1.0, 0.003
# The cart is at an end when the whole homing force moves it less than this in this long.
STALL_M, STALL_S = 0.001, 0.25
SETTLE_S = 8.0
# A stepper must stop between a switch and its end stop. It is off a switch within this distance.
STEPPER_M_S, SWITCH_M = 0.1, 0.02
# How far the counts may run before an end is given up, in tracks. A stepper grinds meanwhile.
MOST_TRACKS, MOST_STEPPED_TRACKS = 8.0, 1.3
ZERO_JOG_S = 0.3
# How many times stronger than its profile says a motor may be, before its wiring is blamed.
MOST_GAIN = 4.0
_MISWIRED = "cut the motor's power, and check the driver's wiring against `upright firmware`"
_RAN_AWAY = f"If the cart ran to an end by itself, the driver is miswired; {_MISWIRED}"

T = TypeVar("T")
Routine = Generator[float | None, None, T]


class HomingFailed(UprightError):
    pass


class Findings(NamedTuple):
    """What homing has measured, in the profile's own scales and signs."""

    zero: Zero
    track_m: float
    motor_agrees: bool  # a positive force makes the cart's position grow
    swing: Swing


class Homing:
    def __init__(self, profile: CartPole) -> None:
        # These are set when the routine has ended.
        self.zero: Zero | None = None
        self.findings: Findings | None = None
        self._profile, self._units = profile, Units(profile)
        limits, sensors, actuator = profile.limits, profile.sensors, actuator_of(profile)
        self._limit_n = limits.force_n * limits.homing_share
        self._speed_m_s = homing_speed_m_s(profile)
        self._swing_s = math.tau / profile.fall_rate_hz
        self._blur_m = 2 * sensors.cart_m_per_count + 6 * sensors.cart_noise_m
        self._blur_rad = 2 * math.radians(sensors.pole_noise_deg)

        self._mass_kg = mass_kg = actuator.mass_kg
        self._friction_n = actuator.cart.dry_friction_n
        self._recoil_m_rad = profile.pole.mass_kg * profile.pole.centre_of_mass_m / mass_kg
        loop_s = 1.5 * max(profile.period_s, 2 * STEP_S) + actuator.delay_s
        self._drag_n_s_m = actuator.drag_n_s_m
        self._gain_n_s_m = 0.3 * mass_kg / loop_s
        damping_n_s_m = self._gain_n_s_m + self._drag_n_s_m
        self._integral_n_m = damping_n_s_m * min(0.5 * damping_n_s_m / mass_kg, 0.25 / loop_s)
        self._extra_n = 0.0
        self._motor_sign = 1
        self._stepper = profile.motor.stepper

        self._first: Reading | None = None
        self._t = self._dt = self._x = self._v = self._angle = 0.0
        self._at_switch = False
        self._path: Path = []
        self._free_m = math.inf, -math.inf  # the extremes seen with the switches closed
        self._force: float | None = None
        self._routine = self._run()

    def step(self, reading: Reading) -> float | None:
        """The force to jog with, or None to short the motor. Raises HomingFailed."""
        first = self._first = self._first or reading
        t = (reading.time_us - first.time_us) % 2**32 / 1e6
        if t - self._t >= STEP_S:
            x, self._angle = self._units.moved(reading.cart - first.cart, reading.pole - first.pole)
            self._dt = t - self._t
            self._t, self._x, self._v = t, x, (x - self._x) / self._dt
            self._at_switch = bool(reading.status & Status.SWITCH)
            self._path.append((t, x, self._angle))
            self._force = next(self._routine, None)
        return self._force

    def _run(self) -> Routine[None]:
        self._rest_rad = yield from self._find_rest()
        yield from self._stand(0.0, ZERO_JOG_S)
        yield from self._leave_switch() if self._stepper else self._find_motor_sign()
        yield from self._find_end(1)
        began_s = self._t
        yield from self._find_end(-1)
        low_m, high_m = self._free_m
        if not high_m - low_m > 4 * NUDGE_M:
            raise HomingFailed(
                "the limit switch circuit is open; close it, or bridge it if there are no switches"
                if self._at_switch
                else f"the cart is blocked; clear the track, or {self._more_force}"
            )
        # Over a shorter lag, a belt's play would be a good part of the cart's motion.
        swing = fit_swing(self._path, 2 / self._profile.fall_rate_hz)
        hangs = self._hangs(swing)
        centre_m = (low_m + high_m) / 2
        yield from self._settle(
            centre_m, high_m - centre_m, self._t - began_s, swing if hangs else None
        )
        if not hangs:
            raise HomingFailed(
                "the pole is stuck upright or held, or its encoder does not count; "
                "let it hang freely"
            )
        self.zero = self._zero_at(centre_m)
        self.findings = Findings(self.zero, high_m - low_m, self._motor_sign > 0, swing)

    def _stand(self, force_n: float | None, duration_s: float) -> Routine[None]:
        """Command no force, and see that the cart gets none."""
        until_s, began_m, began_rad = self._t + duration_s, self._x, self._angle
        swung_rad = 0.0
        while self._t < until_s:
            yield force_n
            # A swinging pole rocks a free cart.
            swung_rad = max(swung_rad, abs(self._angle - began_rad))
            if abs(self._x - began_m) > NUDGE_M + self._blur_m + 2 * self._recoil_m_rad * swung_rad:
                when = "with the motor shorted" if force_n is None else "at zero command"
                raise HomingFailed(
                    f"the cart moves {when}, so the driver is miswired, unless a push, a slope or "
                    f"a cable moved it; {_MISWIRED}"
                )

    def _find_rest(self) -> Routine[float]:
        for _ in range(STILL_TRIES):
            del self._path[:-1]
            yield from self._stand(None, 2 * self._swing_s)
            rest_rad, amplitude_rad = rest_of(self._path)
            if amplitude_rad <= STILL_RAD + self._blur_rad:
                return rest_rad
        swinging = f"the pole is swinging by ±{math.degrees(amplitude_rad):.0f}°"
        places_m = [x for _, x, _ in self._path]
        # A driver with power at rest pins the cart against an end, so that no swing rocks it.
        pinned = max(places_m) - min(places_m) <= self._blur_m
        raise HomingFailed(
            f"{swinging}; steady it, let it hang, and try again" + pinned * f". {_RAN_AWAY}"
        )

    def _find_motor_sign(self) -> Routine[None]:
        for direction in 1, -1:  # The cart may be standing against either end.
            began_s, began_m = self._t, self._x
            while self._t < began_s + 2 * RAMP_S:
                force_n, was_m_s = self._limit_n * min(1, (self._t - began_s) / RAMP_S), self._v
                yield from self._push(direction * force_n)
                self._check_leap(force_n, was_m_s)
                if abs(self._x - began_m) > NUDGE_M + self._blur_m:
                    self._motor_sign = direction if self._x > began_m else -direction
                    return
        raise HomingFailed(
            f"the cart does not move at {self._limit_n:.2g} N; check the motor's power, the "
            f"driver's wiring and the cart's encoder, or {self._more_force}"
        )

    @property
    def _more_force(self) -> str:
        if self._profile.limits.homing_share < MOST_HOMING_SHARE:
            return "raise limits.homing_share or motor.dead_band_v"
        return "see whether motor.dead_band_v is too low, or the profile's motor too strong"

    def _leave_switch(self) -> Routine[None]:
        """Steps always count, so only a switch can tell which end a stepper's cart is at."""
        for direction in 1, -1:
            if not self._at_switch:
                return
            began_m = closed_m = self._x
            while self._at_switch or abs(self._x - closed_m) < NUDGE_M:
                if abs(self._x - began_m) > SWITCH_M * (1 if direction > 0 else 2):
                    break
                yield from self._push(self._force_for(direction * self._speed_m_s / 2))
                closed_m = self._x if self._at_switch else closed_m
            yield from self._halt()
        if self._at_switch:
            raise HomingFailed("the limit switch circuit stays open; check it and the motor")

    def _halt(self) -> Routine[None]:
        """A ramped rig stops soonest by itself."""
        until_s = self._t + STALL_S
        while self._profile.ramped and abs(self._v) > STEPPER_M_S / 10 and self._t < until_s:
            yield None

    def _check_leap(self, force_n: float, was_m_s: float) -> None:
        """A driver with power at rest holds the cart still at an end, until it is reversed."""
        gained_m_s = abs(self._v) - abs(was_m_s) - 2 * self._blur_m / self._dt
        if self._mass_kg * gained_m_s / self._dt > self._limit_n + MOST_GAIN * force_n:
            raise HomingFailed(
                f"the cart leaps at {force_n:.2g} N, so the driver is miswired unless the "
                f"profile's motor or scale is far out; {_MISWIRED}"
            )

    def _find_end(self, direction: int) -> Routine[None]:
        self._extra_n = 0.0
        tracks = MOST_STEPPED_TRACKS if self._stepper else MOST_TRACKS
        began_m, most_m = self._x, tracks * 2 * self._profile.cart.end_stop_m
        # Under much drag a healthy cart crawls, but never as slowly as one that has stalled.
        until_s = self._t + 10 + 2 * self._profile.cart.end_stop_m * STALL_S / STALL_M
        since_s, since_m, was_at_switch = self._t, self._x, self._at_switch
        while self._t < until_s and abs(self._x - began_m) < most_m:
            force_n = self._force_for(direction * self._speed_m_s)
            yield from self._push(self._motor_sign * force_n)
            if abs(force_n) < self._limit_n or abs(self._x - since_m) > STALL_M + self._blur_m:
                since_s, since_m = self._t, self._x
            # A cart that leaves one switch may make it bounce, far from the other end.
            moving_on = direction * (self._x - self._free_m[direction < 0]) > 2 * NUDGE_M
            moving_on |= self._stepper and direction > 0
            if self._t > since_s + STALL_S or (self._at_switch and not was_at_switch and moving_on):
                yield from self._halt()
                return
            was_at_switch = self._at_switch
        if self._stepper:
            raise HomingFailed(
                "no limit switch has opened, and a stepper needs one at each end; check them, the "
                "motor's power, sensors.cart_m_per_count and cart.end_stop_m"
            )
        raise HomingFailed("found no end of the track; check the belt, and cart.end_stop_m")

    def _settle(
        self, centre_m: float, half_m: float, crossed_s: float, swing: Swing | None
    ) -> Routine[None]:
        """Go to the centre. Moving the cart under the swing calms the pole on the way."""
        self._extra_n = 0.0
        rate_hz, speed_m_s = self._profile.fall_rate_hz, self._speed_m_s
        calming_m_s = 0.6 * rate_hz / swing.coupling_rad_m if swing else 0.0
        homeward_hz = min(rate_hz / 4, 1.5)
        calm_s, until_s = self._t, self._t + SETTLE_S + max(3 * half_m / speed_m_s, crossed_s)
        while self._t < min(calm_s + self._swing_s / 2, until_s):
            off_m, angle_rad = self._x - centre_m, self._angle - self._rest_rad
            wanted_m_s = _clip(-homeward_hz * off_m, speed_m_s)
            wanted_m_s -= _clip(calming_m_s * angle_rad, speed_m_s)
            yield from self._push(self._motor_sign * self._force_for(wanted_m_s))
            if abs(off_m) > 0.05 * half_m or (swing and abs(angle_rad) > CALM_RAD + self._blur_rad):
                calm_s = self._t
        if abs(self._x - centre_m) > 0.3 * half_m:
            raise HomingFailed("the cart did not return to the centre; check its encoder and belt")

    def _force_for(self, speed_m_s: float) -> float:
        """A speed loop. Its integral makes up for friction, and reaches the limit at an end."""
        error_m_s = speed_m_s - self._v
        friction_n = self._friction_n * _clip(10 * speed_m_s / self._speed_m_s, 1)
        force_n = self._drag_n_s_m * speed_m_s + friction_n + self._gain_n_s_m * error_m_s
        if abs(force_n + self._extra_n) < self._limit_n or error_m_s * self._extra_n < 0:
            self._extra_n += self._integral_n_m * error_m_s * self._dt
        return force_n + self._extra_n

    def _push(self, force_n: float) -> Routine[None]:
        yield _clip(force_n, self._limit_n)
        if abs(self._angle - self._rest_rad) > FALLEN_RAD:
            raise HomingFailed("the pole was upright and fell, or was knocked; let it hang freely")
        if not self._at_switch:
            self._free_m = min(self._free_m[0], self._x), max(self._free_m[1], self._x)

    def _hangs(self, swing: Swing) -> bool:
        """Loose enough to let wrong scales through: `objection` names those."""
        profile = self._profile
        expected_rad_m = profile.fall_rate_hz**2 / profile.gravity_m_s2
        return (
            swing.explained > 0.5
            and abs(swing.coupling_rad_m) > 0.1 * expected_rad_m
            and swing.rate_hz > 0.3 * profile.fall_rate_hz
        )

    def _zero_at(self, centre_m: float) -> Zero:
        assert self._first
        cart, pole = self._units.counts(centre_m, self._rest_rad)
        pole -= self._units.counts(0, 0)[1]  # A difference has no offset.
        return self._units.hanging_at(self._first.cart + cart, self._first.pole + pole)


class StandingCheck(Homing):
    """All the homing that a rig needs if it knows its zero: no force must mean no motion."""

    def __init__(self, profile: CartPole, own_zero: Zero) -> None:
        super().__init__(profile)
        self._own_zero = own_zero

    def _run(self) -> Routine[None]:
        assert self._first
        x, _ = self._units.pose(self._first.cart, self._first.pole, self._own_zero)
        # A cart that is pinned against an end stands still too.
        if abs(x) > self._profile.limits.travel_m:
            raise HomingFailed(f"the cart is beyond its travel; centre it. {_RAN_AWAY}")
        yield from self._stand(None, ZERO_JOG_S)
        yield from self._stand(0.0, ZERO_JOG_S)
        self.zero = self._own_zero


def homing_speed_m_s(profile: CartPole) -> float:
    most_m_s = STEPPER_M_S if profile.motor.stepper else 0.25
    most_m_s = min(most_m_s, actuator_of(profile).top_speed_m_s / 3 or most_m_s)
    return min(max(0.5 * profile.limits.travel_m, 0.05), most_m_s)


def _clip(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))
