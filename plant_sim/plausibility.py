"""Profiles whose every value is allowed, but which describe no rig: mostly slips of unit.

Only files are held to this. The profile in a log's header is a record, and must open as it is.
"""

import math

from plant_sim.actuator import acceleration_m_s2, top_speed_m_s
from plant_sim.cartpole import FINE_STEP_S
from plant_sim.profile import CartPole

# Each bound is far beyond any rig that can be balanced.
LONGEST_SWING_S = 15.0  # a pendulum of 56 m
MOST_GRAVITY_M_S2 = 100.0
MOST_POLE_TO_CART = 100.0
MOST_FALL_PER_STEP = 3.0  # in the pole's time constants
LEAST_LEAN_DEG = 0.2
LEAST_SPEED_M_S = 0.01
MOST_MOTOR_N = 2000.0


def absurdity(profile: CartPole) -> str:
    """What makes no sense in `profile`, and which keys to check; or nothing."""
    cart, pole, force_n = profile.cart, profile.pole, profile.limits.force_n
    shape = "pole.inertia_kg_m2, pole.centre_of_mass_m and pole.mass_kg"
    if profile.gravity_m_s2 > MOST_GRAVITY_M_S2:
        return _check(f"gravity is {profile.gravity_m_s2:g} m/s²", "gravity_m_s2")
    if pole.mass_kg > MOST_POLE_TO_CART * cart.mass_kg:
        weights = f"a pole of {pole.mass_kg:g} kg stands on a cart of {cart.mass_kg:g} kg"
        return _check(weights, "pole.mass_kg and cart.mass_kg")

    rate_hz = profile.fall_rate_hz if profile.pivot_inertia_kg_m2 else math.inf
    if rate_hz * LONGEST_SWING_S < math.tau:
        swing_s = math.tau / rate_hz if rate_hz else math.inf
        return _check(f"the hanging pole would take {swing_s:.0f} s to swing once", shape)
    if rate_hz * profile.period_s > MOST_FALL_PER_STEP:
        return _check("the pole would fall between two control steps", f"period_s, {shape}")
    # Beyond this the integration diverges.
    if pole.viscous_n_m_s * min(FINE_STEP_S, profile.period_s) > 2 * profile.pivot_inertia_kg_m2:
        return _check("the pivot would be too stiff to turn", "pole.viscous_n_m_s")

    mass_kg = cart.mass_kg + pole.mass_kg
    if math.degrees(force_n / mass_kg / profile.gravity_m_s2) < LEAST_LEAN_DEG:
        return _check(
            f"{force_n:g} N on {mass_kg:.4g} kg could not catch a lean of {LEAST_LEAN_DEG}°",
            "cart.mass_kg, pole.mass_kg and limits.force_n",
        )
    # The two ways differ, and a cart must be able to go both.
    held_back_n = cart.dry_friction_n + abs(
        cart.friction_bias * cart.dry_friction_n - cart.constant_force_n
    )
    if held_back_n >= force_n:
        return _check(
            f"{force_n:g} N could not move the cart both ways against {held_back_n:.3g} N",
            "cart.constant_force_n, cart.dry_friction_n and cart.friction_bias",
        )
    if profile.ramped:
        return _ramp_absurdity(profile, force_n - held_back_n)
    drag_n_s_m = cart.viscous_n_s_m * (1 + abs(cart.friction_bias)) + profile.motor.back_emf_n_s_m
    if force_n < LEAST_SPEED_M_S * drag_n_s_m:
        return _check(
            f"drag would hold the cart to {1e3 * force_n / drag_n_s_m:.2g} mm/s",
            _motor_keys(profile),
        )
    if profile.limits.acceleration_m_s2:
        return "limits.acceleration_m_s2 is only for a rig that is told its acceleration"
    return ""


def _ramp_absurdity(profile: CartPole, spare_n: float) -> str:
    top_m_s, acceleration = top_speed_m_s(profile), acceleration_m_s2(profile)
    if profile.motor.most_n > MOST_MOTOR_N:
        return _check(f"the motor would pull {profile.motor.most_n:.0f} N", _motor_keys(profile))
    if top_m_s < 5 * LEAST_SPEED_M_S:
        return _check(f"the cart would reach {1e3 * top_m_s:.2g} mm/s", _motor_keys(profile))
    if math.degrees(acceleration / profile.gravity_m_s2) < LEAST_LEAN_DEG:
        finding = f"{acceleration:.2g} m/s² could not catch a lean of {LEAST_LEAN_DEG}°"
        return _check(finding, f"limits.acceleration_m_s2, {_motor_keys(profile)}")
    most = spare_n / (profile.cart.mass_kg + profile.pole.mass_kg)
    if profile.limits.acceleration_m_s2 > most:
        return f"limits.acceleration_m_s2 is more than the {most:.3g} that limits.force_n can give"
    return ""


def _motor_keys(profile: CartPole) -> str:
    if profile.motor.stepper:
        return "motor.pull_out_n, motor.top_speed_m_s and sensors.cart_m_per_count"
    keys = "torque_n_m_a, back_emf_v_s_rad, resistance_ohm and pulley_radius_m"
    if profile.motor.force_per_volt_n:
        keys = "force_per_volt_n and drag_n_s_m"
    return f"cart.viscous_n_s_m and the motor's {keys}"


def _check(finding: str, keys: str) -> str:
    return f"{finding}; check the units of {keys}"
