"""Between fits and profiles: where a fit starts, and the profile that it ends as."""

import math
from typing import Any, SupportsFloat

import msgspec
import numpy as np
from msgspec.structs import replace

from controller.identification.model import Parameters, parameters_of
from controller.identification.rough import Rough
from controller.identification.shooting import Fit
from controller.recordings.recording import SERVO_COMMANDS, Recording
from plant_sim.actuator import with_gain
from plant_sim.profile import NEW_BAUD, Cart, CartPole, Limits, Motor, Pole, Sensors, Serial
from plant_sim.profile_file import checked
from plant_sim.runtime.jit import Vector

GRAVITY_M_S2 = 9.81
FULL_FORCE_N = 10.0
# Motion hardly shows the pole's mass, and hardly depends on it.
POLE_SHARE = 0.15
# A cart that is told its speed or acceleration does not feel its pole at all, and stops at once.
SERVO_POLE_SHARE, SERVO_BRAKE_N_S_M = 0.001, 50.0
LEAST_UNCERTAINTY = 0.02
TRAVEL_SHARE = 0.75


def assumed_profile(
    name: str,
    recording: Recording,
    period_s: float,
    rough: Rough,
    command: str,
    end_stop_m: float | None,
) -> CartPole:
    """A profile for a rig of which nothing is known. `recording` is still in its own unit."""
    full = _short(np.abs(recording["force"]).max())
    force_n_v = _short(FULL_FORCE_N / full) if command in ("volts", "duty") else 1.0
    mass_kg, length_m = force_n_v / rough.push, 1 / rough.reach
    # A uniform rod swings like a point at two thirds of its length.
    servo = command in SERVO_COMMANDS
    pole_share = SERVO_POLE_SHARE if servo else POLE_SHARE
    pole_kg, rod_m = _short(pole_share * mass_kg), 1.5 * length_m
    end_stop_m = end_stop_m or _short(max(np.abs(recording["x"]).max(), length_m / 2))
    turn_counts = math.tau / resolution(np.unwrap(recording["theta"]))
    motor = Motor(full, resistance_ohm=1.0, torque_n_m_a=force_n_v, pulley_radius_m=1.0)
    return CartPole(
        name=name,
        period_s=period_s,
        cart=Cart(mass_kg - pole_kg / 4, end_stop_m),
        pole=Pole(pole_kg, rod_m / 2, pole_kg * rod_m**2 / 12),
        motor=replace(motor, brake_drag_n_s_m=SERVO_BRAKE_N_S_M) if servo else motor,
        sensors=Sensors(
            min(max(resolution(recording["x"]), 1e-6), 0.01),
            round(min(max(turn_counts, 100), 1 << 16)),
        ),
        limits=Limits(
            math.floor(1e3 * min(FULL_FORCE_N, 0.999 * full * force_n_v)) / 1e3,
            12.0,
            min(2.4, _short(TRAVEL_SHARE * end_stop_m)),
        ),
        serial=Serial(NEW_BAUD),
    )


def first_guess(base: CartPole, rough: Rough) -> Parameters:
    """From the regression where it is sound, so that a wrong base profile does no harm."""
    mass_kg = 1 / rough.push
    length_m = base.gravity_m_s2 / base.fall_rate_hz**2
    delay_s = rough.delay_s
    if base.integrator == "euler":
        # The regression sees an Euler step's force half a period late.
        delay_s = base.period_s * math.floor(delay_s / base.period_s + 0.25)
    guess = parameters_of(base)._replace(length=1 / (rough.reach * length_m))
    if base.ramped:
        return guess
    return guess._replace(
        cart_kg=mass_kg,
        viscous_n_s_m=max(0.0, rough.drag * mass_kg),
        dry_friction_n=min(max(0.0, rough.grip * mass_kg), base.limits.force_n / 2),
        delay_s=delay_s,
        dead_band_v=base.motor.dead_band_v + rough.dead_band / base.motor.force_n_v,
    )


def _with_forces(base: CartPole, values: Parameters) -> dict[str, Any]:
    """`base` as a table, with the cart and the motor that were fitted."""
    table = msgspec.to_builtins(base)
    emf = base.motor.back_emf_n_s_m
    table["cart"] |= {
        "mass_kg": values.cart_kg,
        "viscous_n_s_m": max(0.0, values.viscous_n_s_m - emf),
        "dry_friction_n": values.dry_friction_n,
        "friction_bias": round(values.friction_bias, 2),
        "constant_force_n": round(values.constant_force_n, 3),
    }
    motor = replace(base.motor, dead_band_v=round(values.dead_band_v, 2))
    table["motor"]["dead_band_v"] = motor.dead_band_v
    # A dead band takes its share of the supply, so the motor may no longer reach the limit.
    most_n = math.floor(1e3 * motor.most_n) / 1e3
    if motor.dead_band_v > base.motor.dead_band_v:
        table["limits"]["force_n"] = min(base.limits.force_n, most_n)
    if values.viscous_n_s_m < emf:
        for key in ("back_emf_v_s_rad", "drag_n_s_m"):
            table["motor"][key] *= values.viscous_n_s_m / emf
    return table


def fitted_profile(fit: Fit) -> CartPole:
    base, values, errors = fit.base, fit.values, fit.errors
    if base.ramped:
        table = msgspec.to_builtins(with_gain(base, base.cart.mass_kg / values.cart_kg))
    else:
        table = _with_forces(base, values)
    table["motor"]["delay_s"] = max(0.0, values.delay_s)
    weight = values.pole_kg / base.pole.mass_kg
    table["pole"] |= {
        "mass_kg": values.pole_kg,
        "centre_of_mass_m": base.pole.centre_of_mass_m * values.length,
        "inertia_kg_m2": base.pole.inertia_kg_m2 * weight * values.length**2,
        "viscous_n_m_s": values.pivot_n_m_s,
    }
    sensors = base.sensors
    table["sensors"] |= {
        "angle_offset_deg": sensors.angle_offset_deg + math.degrees(values.offset_rad),
        "cart_noise_m": _beyond(fit.noise[0], sensors.cart_m_per_count),
        "pole_noise_deg": math.degrees(_beyond(fit.noise[1], sensors.pole_rad_per_count)),
    }
    # A share of next to no friction would be huge and mean nothing.
    speed_m_s, force_n = base.scale[1], base.limits.force_n
    friction_n = table["cart"]["viscous_n_s_m"] * speed_m_s + values.dry_friction_n
    friction_error_n = math.hypot(errors.viscous_n_s_m * speed_m_s, errors.dry_friction_n)
    shares = {
        "mass": errors.cart_kg / values.cart_kg,
        "length": errors.length / values.length,
        "friction": friction_error_n / max(friction_n, 0.05 * force_n),
    }
    # One standard error each, since the filter is tried with all three at their extremes at once.
    table["uncertainty"] = {
        name: min(0.5, max(LEAST_UNCERTAINTY, share)) for name, share in shares.items()
    }
    for section in ("cart", "pole", "motor", "sensors", "limits", "uncertainty"):
        was = msgspec.to_builtins(getattr(base, section))
        for key, value in table[section].items():
            if value != was[key] and not isinstance(value, str):
                table[section][key] = _short(value)
    return checked(table, CartPole, "the fit gives no valid profile")


def _short(value: SupportsFloat) -> float:
    """People read and edit profiles, and no fit is good to more digits."""
    return float(f"{float(value):.4g}")


def resolution(values: Vector) -> float:
    """One count: the smallest step that is common."""
    steps = np.abs(np.diff(values))
    return _short(np.quantile(steps[steps > 1e-9], 0.01))


def _beyond(noise: float, count: float) -> float:
    """The noise that rounding to whole counts does not account for."""
    rounding = count**2 / 12
    return math.sqrt(noise**2 - rounding) if noise**2 > 2 * rounding else 0.0
