"""The safety filter's margins, derived from a profile and its stated uncertainty."""

import functools

import numpy as np
from msgspec.structs import replace

from controller.safety.predictive_filter import STRIDE, check_room, filter_of
from controller.safety.states import Margins
from controller.simulation.adversaries import adversaries, corners, outages
from controller.simulation.rollout import loop_of, roll_out, with_plant
from hil import packets
from plant_sim.actuator import actuator_of
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole, Profile

WIDEST, NARROWEST = 0.99, 0.1
# The room kept beyond the worst overshoot seen, as a share of that overshoot.
RESERVE = 1.0
# A recovery planned at full force has none left for model error. This much is held back per
# unit of uncertainty.
FORCE_RESERVE = 3.0
LEAST_MISFIT = 0.006  # of the force limit
TRIAL = 40.0  # in the pole's time constants
AS5600_READ_S = 0.002  # on an Uno, between the time of a reading and its sending


@functools.lru_cache
def derive_margins(profile: CartPole, exact: bool, latency_s: float) -> Margins:
    """The shares of the travel, angle and force limits within which the filter plans.

    The filter predicts with the stated model. Hostile policies are run through it, on each extreme
    of the stated uncertainty and through the sensors unless they are `exact`, with missed ticks,
    and the shares shrink until the worst overshoot, with a reserve, fits inside the limits. The
    misfit of those runs is what the margins are known to cover.
    """
    check_room(profile)
    # A faster loop only helps the filter, and would make this slow.
    profile = replace(profile, period_s=max(profile.period_s, STRIDE / profile.fall_rate_hz))
    steps = round(TRIAL / (profile.fall_rate_hz * profile.period_s))
    limits, room = profile.limits, 2.0
    loop = loop_of(profile, latency_s=latency_s)._replace(
        exact=exact,
        filtered=True,
        travel_m=room * limits.travel_m,
        angle_rad=room * limits.angle_rad,
    )
    hostile = list(adversaries(profile).values())
    trials = [(plant, *adversary) for plant in corners(profile) for adversary in hostile]
    doubt = profile.uncertainty
    sticking = actuator_of(profile).cart.dry_friction_n / limits.force_n
    force_share = 1 / (1 + FORCE_RESERVE * (doubt.mass + doubt.length + doubt.friction + sticking))
    shares = np.array([WIDEST, WIDEST, force_share])
    while shares.min() >= NARROWEST:
        travel_share, angle_share, force_share = shares.tolist()
        safety = filter_of(profile, Margins(travel_share, angle_share, force_share))
        # The pole is lost when a recovery runs out of room, so the trials get only part of it.
        planned_m, spare_m = safety.planned_brake.room_m, safety.brake.room_m
        tight = safety.brake._replace(room_m=planned_m + (spare_m - planned_m) / (1 + RESERVE))
        loop = loop._replace(safety=safety._replace(brake=tight))
        outcomes = [
            roll_out(
                with_plant(loop, plant),
                policy,
                np.zeros(4),
                steps,
                explore_n,
                seed,
                missed=outages(profile, steps, seed),
            )
            for seed, (plant, policy, explore_n) in enumerate(trials)
        ]
        if any(run.fell for run in outcomes):
            shares *= (0.95, 0.8, 0.8)
            continue
        peaks = room * np.max([(run.peak_travel, run.peak_angle) for run in outcomes], axis=0)
        reach = peaks + RESERVE * np.maximum(peaks - shares[:2], 0)
        if reach.max() <= 1:
            misfit_n = float(np.mean([run.misfit_n for run in outcomes]))
            least_n = LEAST_MISFIT * limits.force_n
            return Margins(travel_share, angle_share, force_share, max(misfit_n, least_n))
        shares[:2] *= np.where(reach > 1, 0.98 / reach, 1)
    raise UprightError(
        f"no safety margin holds plant {profile.name} with its stated uncertainty, noise and "
        "delay; measure it with `upright identify`, or shorten period_s"
    )


def margins_for(profile: Profile, link: str) -> Margins | None:
    """The margins of a run on `link`. Only a cart-pole has any."""
    if not isinstance(profile, CartPole):
        return None
    if link == "sim":
        return derive_margins(profile, profile.sensors.exact, 0.0)
    wire_s = packets.wire_time_s(profile.serial.baud, packets.Reading, packets.Command)
    sensor_s = AS5600_READ_S * (profile.sensors.pole_sensor == "as5600")
    return derive_margins(profile, False, min(wire_s + sensor_s, 0.9 * profile.period_s))
