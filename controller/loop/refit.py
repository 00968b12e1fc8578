"""A new profile for a rig that is already homed: what may change, and what that takes."""

import math
from operator import attrgetter

import msgspec

from controller.safety.states import Margins
from hil.units import Units
from plant_sim.profile import CartPole, Profile

# The plant's side goes on with the profile that it was started with, and these are what it uses.
_FIXED = (
    "name", "period_s", "cost", "serial", "cart.end_stop_m", "limits.angle_deg", "limits.travel_m",
    "motor.supply_v", "motor.resistance_ohm", "motor.torque_n_m_a", "motor.pulley_radius_m",
    "motor.force_per_volt_n", "motor.top_speed_m_s", "ramped",
    "motor.sign", "motor.driver", "sensors.cart_m_per_count", "sensors.pole_counts_per_turn",
    "sensors.cart_sign", "sensors.pole_sign", "sensors.exact",
)  # fmt: skip


class Refit(msgspec.Struct, frozen=True):
    profile: CartPole
    margins: Margins  # derived by the sender, since that takes longer than a tick


def objection(started: Profile, refitted: CartPole) -> str:
    """Why `refitted` is not a profile of the rig that the run was `started` on, if it is not."""
    if not isinstance(started, CartPole):
        return "only a cart-pole's profile can be refitted"
    changed = [key for key in _FIXED if attrgetter(key)(started) != attrgetter(key)(refitted)]
    if refitted.limits.force_n > started.limits.force_n:
        changed.append("limits.force_n")
    # A ramped rig's newton follows from its motor and its acceleration, to the digits of a profile.
    if (
        started.ramped
        and not changed
        and not math.isclose(Units(started).force(1), Units(refitted).force(1), rel_tol=0.01)
    ):
        changed.append("limits.acceleration_m_s2")
    return f"it changes {changed[0]}, which takes a new `upright run`" if changed else ""


def extra_dead_band_n(started: CartPole, refitted: CartPole) -> float:
    """What the plant's side, with the older dead band, no longer steps over."""
    return (refitted.motor.dead_band_v - started.motor.dead_band_v) * started.motor.force_n_v
