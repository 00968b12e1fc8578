"""The usual size of each flaw of a simulated rig: estimates for hobby parts, not measurements."""

import math
from collections.abc import Mapping

from plant_sim.cartpole import Model, model_of
from plant_sim.flaws import Flaws
from plant_sim.profile import CartPole

ALL = "flaws"  # the name of the fault that stands for each of NAMES
NAMES = ("belt", "stiction", "cable", "tilt", "uneven-friction", "pivot", "lag", "dead-band")

PLAY_M = 0.0005
STRETCH_M = 0.00075  # at the force limit
STICTION = 0.6  # of the dry friction
CABLE_SHARE = 0.03  # of the force limit, at the travel limit
TILT_RAD = math.radians(0.75)
FRICTION_BIAS, MOST_FRICTION_BIAS = 0.2, 0.9
PIVOT_RAD = math.radians(0.15)  # the lean at which the pivot's friction can hold the pole
LAG_S = 0.003
DEAD_BAND_SHARE = 0.025  # of the supply
CREEP_RAD_S = math.radians(1) / 60


def with_flaws(
    profile: CartPole, multiples: Mapping[str, float], bare: bool = False
) -> tuple[Model, Flaws]:
    """The profile's rig with these multiples of the usual flaws. A flaw's own name beats ALL."""
    times = {name: multiples.get(name, multiples.get(ALL, 0.0)) for name in NAMES}
    model = model_of(profile, bare)
    cart, motor, limits = profile.cart, profile.motor, profile.limits
    if model.top_speed_m_s:  # A ramp is not a force, so it has no dead band.
        times["dead-band"] = 0.0
    if motor.stepper:  # Its driver forces the current, which therefore does not lag.
        times["lag"] = 0.0
    downhill_n = model.mass_kg * model.gravity_m_s2 * math.sin(times["tilt"] * TILT_RAD)
    bias = cart.friction_bias + times["uneven-friction"] * FRICTION_BIAS
    bias = max(-MOST_FRICTION_BIAS, min(MOST_FRICTION_BIAS, bias))
    return model._replace(
        constant_force_n=cart.constant_force_n + downhill_n,
        drag_bias_n_s_m=bias * cart.viscous_n_s_m,
        grip_bias_n=bias * cart.dry_friction_n,
        dead_band_n=times["dead-band"] * DEAD_BAND_SHARE * motor.supply_v * motor.force_n_v,
    ), Flaws(
        play_m=times["belt"] * PLAY_M,
        stretch_m_n=times["belt"] * STRETCH_M / limits.force_n,
        stiction=times["stiction"] * STICTION,
        cable_n_m=times["cable"] * CABLE_SHARE * limits.force_n / limits.travel_m,
        pivot_n_m=times["pivot"] * PIVOT_RAD * model.moment_kg_m * model.gravity_m_s2,
        lag_s=times["lag"] * LAG_S,
    )
