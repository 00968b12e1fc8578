"""Between a rig's counts and commands and SI units, by its profile."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from hil.packets import FULL_SCALE, RAMP_US, Config, MotorKind, Opcode, RampConfig, signed32
from plant_sim.actuator import acceleration_m_s2, idle_v, top_speed_m_s
from plant_sim.profile import CartPole, Motor


class Zero(NamedTuple):
    """The counts at the centre of the track and with the pole upright."""

    cart: int
    pole: int


class Duty:
    """Commands that are shares of the supply."""

    def __init__(self, motor: Motor) -> None:
        self._step_v = motor.sign * motor.supply_v / FULL_SCALE
        self._dead_band = round(motor.dead_band_v / motor.supply_v * FULL_SCALE)
        # A whole number of steps, so that a command inside the dead band is exactly no force.
        self._motor = replace(motor, dead_band_v=abs(self._dead_band * self._step_v))

    def command(self, force_n: float) -> int:
        """The command for a force, stepping over the dead band and never rounding upward."""
        steps = self._motor.volts(force_n) / self._step_v
        size = min(int(abs(steps)), FULL_SCALE)
        return int(math.copysign(size, steps)) if size > self._dead_band else 0

    def force(self, command: float) -> float:
        return float(self._motor.force_n(command * self._step_v))

    def complete(self, config: Config) -> Config:
        return config


class Slope:
    """Commands that are the slope of a ramped rig's level."""

    def __init__(self, profile: CartPole) -> None:
        self._profile, motor = profile, profile.motor
        self._dead_band = 0 if motor.stepper else self._level(idle_v(profile))
        level_m_s = top_speed_m_s(profile) / (FULL_SCALE - self._dead_band)
        full = acceleration_m_s2(profile) * RAMP_US / 1e6 / level_m_s
        sign = profile.sensors.cart_sign if motor.stepper else motor.sign
        self._step_n = sign * profile.limits.force_n / full

    def command(self, force_n: float) -> int:
        return int(max(-FULL_SCALE, min(FULL_SCALE, force_n / self._step_n)))

    def force(self, command: float) -> float:
        return command * self._step_n

    def complete(self, config: Config) -> RampConfig:
        profile, motor, limits = self._profile, self._profile.motor, self._profile.limits
        count_m = profile.sensors.cart_m_per_count
        if motor.stepper:
            top_rate = round(top_speed_m_s(profile) / count_m)
            return RampConfig(*config, MotorKind.STEPPER, top_rate, 0, 0, 0, 0)
        emf = self._level(1e3 * count_m * motor.back_emf_n_s_m / motor.force_n_v, 0xFFFF)
        headroom, jog_headroom = (
            max(0, self._level(motor.volts(share * limits.force_n)) - self._dead_band)
            for share in (1, limits.homing_share)
        )
        return RampConfig(*config, MotorKind.DC, 0, emf, headroom, jog_headroom, self._dead_band)

    def _level(self, volts: float, most: int = FULL_SCALE) -> int:
        return min(int(volts / self._profile.motor.supply_v * FULL_SCALE), most)


class Units:
    def __init__(self, profile: CartPole) -> None:
        self._profile, sensors = profile, profile.sensors
        self._cart_m = sensors.cart_sign * sensors.cart_m_per_count
        self._pole_rad = sensors.pole_sign * sensors.pole_rad_per_count
        self._offset_rad = math.radians(sensors.angle_offset_deg)
        self._commands = Slope(profile) if profile.ramped else Duty(profile.motor)
        self.command, self.force = self._commands.command, self._commands.force

    def pose(self, cart: int, pole: int, zero: Zero) -> tuple[float, float]:
        x, theta = self.moved(cart - zero.cart, pole - zero.pole)
        return x, theta - self._offset_rad

    def moved(self, cart: int, pole: int) -> tuple[float, float]:
        """The distance and the angle that these differences of counts stand for."""
        return signed32(cart) * self._cart_m, signed32(pole) * self._pole_rad

    def counts(self, x: float, theta: float) -> tuple[int, int]:
        """How far from zero each encoder is in this pose."""
        return round(x / self._cart_m), round((theta + self._offset_rad) / self._pole_rad)

    def hanging_at(self, cart: int, pole: int) -> Zero:
        """The zero, given the counts with the cart at the centre and the pole hanging."""
        return Zero(signed32(cart), signed32(pole - self.counts(0, math.pi)[1]))

    def jog(self, force_n: float | None) -> tuple[Opcode, int]:
        """The opcode and value for a homing force, where None shorts the motor."""
        return (Opcode.STOP, 0) if force_n is None else (Opcode.JOG, self.command(force_n))

    def config(self, zero: Zero | None) -> Config | RampConfig:
        """The limits that the rig is to enforce. With no zero it may only jog."""
        profile, limits = self._profile, self._profile.limits
        config = Config(
            period_us=round(profile.period_s * 1e6),
            timeout_us=round(profile.timeout_s * 1e6),
            drive_limit=abs(self.command(limits.force_n)),
            jog_limit=abs(self.command(limits.force_n * limits.homing_share)),
            cart_centre=zero.cart if zero else 0,
            cart_travel=abs(self.counts(limits.travel_m, 0)[0]) if zero else 0,
        )
        return self._commands.complete(config)
