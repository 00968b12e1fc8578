"""The first motion of a rig whose motor, scale and signs are unknown, and its first homing.

Pulses to and fro grow from a low duty until the hanging pole swings. Gravity fixes how far it
swings for a given speed of the cart, so the pole bounds that speed whatever the cart's counts mean.
"""

import math

import numpy as np
from msgspec.structs import replace
from scipy.signal import lfilter

from hil.homing import ZERO_JOG_S, Homing, HomingFailed, Routine
from hil.packets import Reading
from hil.swing import fit_swing
from plant_sim.profile import MOST_HOMING_SHARE, CartPole, Motor
from plant_sim.runtime.jit import Vector

# The rig's motor, pole and cart encoder may be this many times the draft's, either way.
SPREAD = 3.0
PULSE_S, STEPS, FALLING_PULSES = 0.35, 22, 5
ENOUGH_RAD, LEAST_RAD = math.radians(2.5), math.radians(0.7)
# At this speed any pole that hangs freely swings by more than LEAST_RAD.
TELLING_M_S = 0.04
MOVED_COUNTS = 10
# The first homing is slower than later ones, since it knows its speed only roughly.
PACE = 0.7
SPARE_DUTY = 0.15  # beyond what that speed takes, for the tight spots
# Until it is fitted, a strong motor is taken to answer this late, as one with a heavy rotor does.
FIRST_DELAY_S = 0.008
# A pulse's edge takes this many ticks, so that it is no blow even from a motor of unknown strength.
EDGE_TICKS = 4
# Stiction and a belt's play can pass for any lag that is shorter than this.
LEAST_LAG_S = 0.005
FINE_STEPS = 20  # to a tick, where the lag is fitted exactly


def by_force(motor: Motor, force_n_v: float, drag_n_s_m: float, dead_band_v: float) -> Motor:
    """Another motor on the same driver and supply. It is ramped if its drag is given.

    It has a data sheet's keys, since a plant that reads the profile may know no others.
    """
    return replace(
        motor,
        resistance_ohm=1.0,
        torque_n_m_a=force_n_v,
        pulley_radius_m=1.0,
        back_emf_v_s_rad=drag_n_s_m / force_n_v,
        force_per_volt_n=0.0,
        drag_n_s_m=0.0,
        dead_band_v=dead_band_v,
        command="acceleration" if drag_n_s_m else "auto",
    )


def in_volts(draft: CartPole, most_v: float) -> CartPole:
    """A profile on which a newton is a volt, and homing may use `most_v`."""
    motor = by_force(draft.motor, 1.0, 0.0, 0.0)
    return replace(
        draft,
        cart=replace(draft.cart, dry_friction_n=0.0),
        motor=motor,
        limits=replace(draft.limits, force_n=most_v, homing_share=1.0, acceleration_m_s2=0.0),
    )


def with_length(profile: CartPole, length_m: float) -> CartPole:
    """The pole keeps its mass and shape, and swings as a simple pendulum of this length."""
    pole, size = profile.pole, length_m * profile.fall_rate_hz**2 / profile.gravity_m_s2
    pole = replace(
        pole,
        centre_of_mass_m=pole.centre_of_mass_m * size,
        inertia_kg_m2=pole.inertia_kg_m2 * size**2,
    )
    return replace(profile, pole=pole)


def _lagged(values: Vector, step_s: float, lag_s: float) -> Vector:
    kept = math.exp(-step_s / lag_s)
    return lfilter([1 - kept], [1, -kept], values)


def _scaled(shape: Vector, speeds: Vector) -> tuple[float, float]:
    """What is left of `speeds` by the best multiple of `shape`, and that multiple."""
    gain = shape @ speeds / (shape @ shape or 1.0)
    return float(np.sum((speeds - gain * shape) ** 2)), float(gain)


class Ramp(Homing):
    """Its profile is from `in_volts`, and `step` gives volts.

    A motor that is to be ramped is `strong`. A step of its voltage would be a blow, so its pulses
    are rounded, and it gets no more than `stall_v` while the cart stands.
    """

    def __init__(self, profile: CartPole, strong: Motor | None, stall_v: float) -> None:
        super().__init__(profile)
        self._strong, self._stall_v = strong, stall_v
        self._least_v = math.inf  # of the pulses that moved the cart
        self.ended = False
        self._swing_s *= math.sqrt(SPREAD)
        self._volts: list[float] = []  # beside the path
        self._moving: list[bool] = []  # whether that pulse moved the cart
        self._swung_rad = 0.0
        self._latency_s = 0.0
        self.least_n = 0.0  # the motor's force on the whole supply, once `rough_profile` has run

    def step(self, reading: Reading) -> float | None:
        self._latency_s += (reading.latency_us / 1e6 - self._latency_s) / 10
        return super().step(reading)

    def _run(self) -> Routine[None]:
        self._rest_rad = yield from self._find_rest()
        # What the pole did by itself says nothing of the pulses.
        swaying_rad = max(abs(angle - self._rest_rad) for _, _, angle in self._path)
        yield from self._stand(0.0, ZERO_JOG_S)
        del self._path[:-1]
        step_v, side, level = self._limit_n / STEPS, 1, 0
        while level < STEPS and self._swung_rad < ENOUGH_RAD + swaying_rad:
            level, side = level + 1, -side
            speed_m_s = yield from self._pulse(side * level * step_v)
            if speed_m_s > SPREAD * TELLING_M_S and self._swung_rad < LEAST_RAD:
                break
        self._check_answer(swaying_rad)
        # The way down shows the speeds that a cart keeps up once it has broken loose.
        for lower in range(level, max(0, level - FALLING_PULSES), -1):
            side = -side
            yield from self._pulse(side * lower * step_v)
        for _ in range(round(self._swing_s / 2 / PULSE_S)):
            yield from self._pulse(0.0)
        self.ended = True

    def _pulse(self, volts: float) -> Routine[float]:
        """Returns the cart's mean speed."""
        until_s, began_m = self._t + PULSE_S, self._x
        began, began_v = len(self._volts), self._volts[-1] if self._volts else 0.0
        while self._t < until_s:
            now_v = began_v + (volts - began_v) * min(
                1, (len(self._volts) + 1 - began) / EDGE_TICKS
            )
            if self._strong:
                now_v = volts * math.sin(math.pi * (until_s - self._t) / PULSE_S)
                now_v = now_v if self._v else max(-self._stall_v, min(self._stall_v, now_v))
            self._volts.append(now_v)
            yield from self._push(now_v)
            self._swung_rad = max(self._swung_rad, abs(self._angle - self._rest_rad))
            if self._at_switch:
                raise HomingFailed("a limit switch has opened; start with the cart near the middle")
        moved_m = abs(self._x - began_m)
        moved = moved_m > MOVED_COUNTS * self._profile.sensors.cart_m_per_count + self._blur_m
        self._moving += [moved] * (len(self._volts) - len(self._moving))
        if moved and volts:
            self._least_v = min(self._least_v, abs(volts))
        return moved_m / PULSE_S

    def _check_answer(self, swaying_rad: float) -> None:
        swung = self._swung_rad > LEAST_RAD + swaying_rad
        if swung and not any(self._moving):
            raise HomingFailed(
                "the pole swings with the motor's pulses, but the cart's encoder does not count; "
                "check its wires and its coupling"
            )
        if not any(self._moving):
            share = min(self._limit_n, self._stall_v) / self._profile.motor.supply_v
            raise HomingFailed(
                f"the cart does not move at {share:.0%} of the supply; check the motor's power and "
                "the driver's wiring, and free the cart"
                + ", or give the driver's motor.dead_band_v"
                * bool(self._strong)
            )
        if not swung:
            raise HomingFailed(
                "the cart's encoder counts, but the pole does not swing; let it hang freely, and "
                "check the angle encoder and the belt"
            )

    def rough_profile(self) -> CartPole:
        """A profile that is good enough to home by. It takes too long to call within a tick."""
        profile, gravity = self._profile, self._profile.gravity_m_s2
        swing = fit_swing(self._path, 1 / profile.fall_rate_hz)
        if swing.explained < 0.5 or not swing.rate_hz:
            raise HomingFailed(
                "the pole does not swing as a hanging one does; let it hang freely, and check "
                "both encoders and the belt"
            )
        stretch = abs(swing.coupling_rad_m) * gravity / swing.rate_hz**2
        speed_m_s_v, idle_v, lag_s = self._fit_speeds()
        motor_sign = 1 if speed_m_s_v > 0 else -1
        speed_m_s_v = abs(speed_m_s_v) * stretch
        self.least_n = self._least_strength_n(speed_m_s_v, idle_v)
        if self._strong:
            # Its lag is too short to measure, so its strength is the draft's.
            force_n_v, drag_n_s_m = self._strong.force_n_v, 0.0
            motor = by_force(profile.motor, force_n_v, force_n_v / speed_m_s_v, idle_v)
            motor = replace(motor, delay_s=max(motor.delay_s, FIRST_DELAY_S))
            jog_n = MOST_HOMING_SHARE * self._strong.force_n(self._stall_v)
        else:
            drag_n_s_m = (profile.cart.mass_kg + profile.pole.mass_kg) / lag_s
            force_n_v = drag_n_s_m * speed_m_s_v
            motor = by_force(profile.motor, force_n_v, 0.0, idle_v)
            jog_v = self._speed_m_s / speed_m_s_v + SPARE_DUTY * profile.motor.supply_v
            jog_n = force_n_v * min(jog_v, self._limit_n - idle_v)
        # Only two signs matter. Reversing the third too would mirror the rig.
        motor = replace(motor, sign=1 if profile.motor.sign == motor_sign else -1)
        sensors = replace(
            profile.sensors,
            cart_m_per_count=profile.sensors.cart_m_per_count * stretch,
            pole_sign=1 if profile.sensors.pole_sign * swing.coupling_rad_m > 0 else -1,
        )
        return replace(
            with_length(profile, gravity / swing.rate_hz**2),
            cart=replace(profile.cart, viscous_n_s_m=drag_n_s_m),
            motor=motor,
            sensors=sensors,
            limits=replace(profile.limits, force_n=jog_n),
        )

    def _least_strength_n(self, speed_m_s_v: float, idle_v: float) -> float:
        """The speed's whole lag includes any delay, so the motor is at least this strong."""
        t, x, angle = np.array(self._path[: len(self._volts) + 1]).T
        moving, volts = np.array(self._moving), np.array(self._volts)
        speeds, step_s = (np.diff(x) / np.diff(t))[moving], np.median(np.diff(t)) / FINE_STEPS
        felt = np.repeat(moving * (volts - np.clip(volts, -idle_v, idle_v)), FINE_STEPS)
        # The swinging pole pulls on the cart too, which could pass for a quick answer.
        swing = np.interp(
            np.arange(len(felt)) / FINE_STEPS, np.arange(len(t)), angle - self._rest_rad
        )
        causes = np.array([np.roll(felt, round(self._latency_s / step_s)), swing])

        def misfit(lag_s: float) -> float:
            shapes = (
                _lagged(causes, step_s, lag_s).reshape(len(causes), -1, FINE_STEPS).mean(axis=2)
            )
            table = shapes.T[moving]
            return float(np.sum((speeds - table @ np.linalg.lstsq(table, speeds)[0]) ** 2))

        lag_s = min(np.geomspace(LEAST_LAG_S, 0.5, 50).tolist(), key=misfit)
        mass_kg, supply_v = self._profile.cart.mass_kg, self._profile.motor.supply_v
        return mass_kg * speed_m_s_v / lag_s * supply_v

    def _fit_speeds(self) -> tuple[float, float, float]:
        """The speed that each volt adds, the volts that give none, and the speed's lag."""
        t, x, _ = np.array(self._path[: len(self._volts) + 1]).T
        moving, volts = np.array(self._moving), np.array(self._volts)
        speeds, step_s = (np.diff(x) / np.diff(t))[moving], np.median(np.diff(t))
        fits = []
        for idle_v in np.linspace(0, self._least_v + 0.2, 40):
            felt = moving * (volts - np.clip(volts, -idle_v, idle_v))
            for lag_s in np.geomspace(0.015, 1.0, 20):
                fits.append((*_scaled(_lagged(felt, step_s, lag_s)[moving], speeds), idle_v, lag_s))
        _, gain, idle_v, lag_s = map(float, min(fits))
        return gain, min(idle_v, 0.9 * self._limit_n), lag_s

    @property
    def hanging_count(self) -> int:
        assert self._first
        counts = self._units.counts
        return self._first.pole + counts(0, self._rest_rad)[1] - counts(0, 0)[1]


class FirstHoming(Homing):
    """Homing after a ramp, which has found the motor's sign and left the pole swinging."""

    def __init__(self, rough: CartPole, hanging_count: int) -> None:
        super().__init__(rough)
        self._speed_m_s *= PACE
        self._hanging_count = hanging_count

    def _find_rest(self) -> Routine[float]:
        assert self._first
        yield None
        return self._units.moved(0, self._hanging_count - self._first.pole)[1]

    def _find_motor_sign(self) -> Routine[None]:
        yield None
