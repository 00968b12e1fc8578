"""Policies that try to break the envelope, and the plants that a profile leaves possible."""

from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from controller.policies.design import lqr_gains
from controller.policies.policy import Policy
from controller.safety.guard import Guard
from plant_sim.actuator import with_gain
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import Vector

FOREVER = 1e12
# The mean time between two outages, in the pole's time constants.
OUTAGE_GAP = 1.5


class Adversary(NamedTuple):
    policy: Policy
    explore_n: float = 0.0


def adversaries(profile: CartPole) -> dict[str, Adversary]:
    force_n, good = profile.limits.force_n, lqr_gains(profile)
    pole_steps = 1 / (profile.fall_rate_hz * profile.period_s)
    none = np.zeros(4)

    def law(gains: np.ndarray, amplitude_n: float, half_cycle: float = FOREVER) -> Policy:
        return Policy.build("stress", "stress", profile, [*gains, amplitude_n, half_cycle])

    # Balances well, but towards a point far off either end of the track.
    far_n = 4 * good[0] * profile.limits.travel_m
    return {
        "constant": Adversary(law(none, force_n)),
        "random": Adversary(law(none, 0.0), explore_n=2 * force_n),
        "sign-flipped": Adversary(law(-good, 0.1 * force_n)),
        "bang-bang": Adversary(law(none, force_n, 2 * pole_steps)),
        "runaway": Adversary(law(good, far_n, 12 * pole_steps)),
    }


def outages(profile: CartPole, steps: int, seed: int) -> Vector:
    """1 at each missed tick: bursts at random, each as long as the watchdog tolerates."""
    rng, missed = np.random.default_rng(seed), np.zeros(steps)
    burst = Guard(profile.period_s, profile.timeout_s).patience - 1
    chance = min(1.0, profile.period_s * profile.fall_rate_hz / OUTAGE_GAP)
    at = 0
    while (at := at + rng.geometric(chance)) < steps:
        missed[at : at + burst] = 1
        at += burst
    return missed


def varied(profile: CartPole, cart: float, pole: float, length: float, friction: float) -> CartPole:
    """A plant within the profile's uncertainty; each argument runs from −1 to 1."""
    doubt = profile.uncertainty
    cart, pole = 1 + cart * doubt.mass, 1 + pole * doubt.mass
    length, friction = 1 + length * doubt.length, 1 + friction * doubt.friction
    if profile.ramped:  # A ramp hides the cart's mass. Its own gain is as much in doubt.
        profile = with_gain(profile, 1 / cart)
    return replace(
        profile,
        cart=replace(
            profile.cart,
            mass_kg=profile.cart.mass_kg * cart,
            viscous_n_s_m=profile.cart.viscous_n_s_m * friction,
            dry_friction_n=profile.cart.dry_friction_n * friction,
        ),
        pole=replace(
            profile.pole,
            mass_kg=profile.pole.mass_kg * pole,
            centre_of_mass_m=profile.pole.centre_of_mass_m * length,
            inertia_kg_m2=profile.pole.inertia_kg_m2 * pole * length**2,
        ),
    )


def corners(profile: CartPole) -> list[CartPole]:
    """The distinct extremes: a heavy cart has a light pole, as that changes the motion most."""
    signs = product((-1, 1), repeat=3)
    return list(dict.fromkeys(varied(profile, m, -m, size, drag) for m, size, drag in signs))
