"""What real rigs have and a profile does not describe: for rehearsals, and for judging policies.

No controller counts on these. Other flaws, such as cogging and a sagging supply, are left out on
purpose, so that the referee always knows something that the product does not.
"""

import math
from typing import NamedTuple

from plant_sim.cartpole import FINE_STEP_S, Model, past_dead_band, substep
from plant_sim.runtime.jit import State, inner, kernel

# Breakaway friction fades over this speed.
STRIBECK_M_S = 0.01
# The share of the cart's mass that is the rotor's inertia, on the motor's side of the belt.
ROTOR_SHARE = 0.3
BELT_DAMPING = 0.05  # as a share of critical damping
# A stiffer belt rings faster than the integration can follow, and matters no more to the loop.
MOST_BELT_RAD_S = 0.7 / FINE_STEP_S


class Flaws(NamedTuple):
    """Zero is no flaw. A tilt or a dead band is part of the `Model`."""

    play_m: float = 0.0  # between the motor, which carries the encoder, and the cart
    stretch_m_n: float = 0.0  # of the belt
    stiction: float = 0.0  # breakaway friction beyond sliding friction, as a share of it
    cable_n_m: float = 0.0  # a spring towards the centre
    pivot_n_m: float = 0.0  # dry friction
    lag_s: float = 0.0  # of the motor's current


class Shaft(NamedTuple):
    """The motor's side of the belt, in terms of the track."""

    x_m: float
    v_m_s: float
    force_n: float  # as far as the current has followed the command


NO_FLAWS = Flaws()


@inner
def _belt_n(model: Model, flaws: Flaws, state: State, shaft: Shaft) -> float:
    """The belt's pull on the cart."""
    apart_m = shaft.x_m - state[0]
    taut_m = abs(apart_m) - flaws.play_m / 2
    if taut_m <= 0:
        return 0.0
    mass_kg = ROTOR_SHARE * (1 - ROTOR_SHARE) * model.cart_kg
    stiffness_n_m = min(1 / flaws.stretch_m_n, mass_kg * MOST_BELT_RAD_S**2)
    damping_n_s_m = 2 * BELT_DAMPING * math.sqrt(stiffness_n_m * mass_kg)
    return math.copysign(stiffness_n_m * taut_m, apart_m) + damping_n_s_m * (shaft.v_m_s - state[1])


@inner
def flawed_substep(
    model: Model, flaws: Flaws, state: State, shaft: Shaft, force_n: float, step_s: float
) -> tuple[State, Shaft]:
    """One step of at most FINE_STEP_S. `force_n` is past the dead band."""
    x, v, theta, omega = state
    force_n += (shaft.force_n - force_n) * flaws.lag_s / (flaws.lag_s + step_s)
    # A ramped model's mass is not the true one, so it says nothing of the load on a belt.
    belted = (flaws.play_m > 0 or flaws.stretch_m_n > 0) and not model.top_speed_m_s
    rotor_kg = ROTOR_SHARE * model.cart_kg if belted else 0.0
    back_emf_n_s_m = min(model.back_emf_n_s_m, model.viscous_n_s_m) if belted else 0.0
    pull_n = _belt_n(model, flaws, state, shaft) if belted else force_n
    breakaway = 1 + flaws.stiction / (1 + (v / STRIBECK_M_S) ** 4)
    cart = Model(
        model.mass_kg - rotor_kg,
        model.cart_kg - rotor_kg,
        model.moment_kg_m,
        model.inertia_kg_m2,
        model.gravity_m_s2,
        model.viscous_n_s_m - back_emf_n_s_m,
        0.0,
        model.dry_friction_n * breakaway,
        model.pivot_friction_n_m_s,
        model.period_s,
        step_s,
        False,
        model.constant_force_n - flaws.cable_n_m * x,
        model.drag_bias_n_s_m,
        model.grip_bias_n,
        0.0,
        model.top_speed_m_s,
    )
    x_next, v_next, _, free = substep(cart, state, pull_n, step_s)
    # As on the track, the pivot's dry friction can stop the pole but never reverse it.
    grip = step_s * flaws.pivot_n_m / model.inertia_kg_m2
    omega_next = 0.0 if abs(free) <= grip else free - math.copysign(grip, free)
    if not belted:
        state = x_next, v_next, theta + 0.5 * step_s * (omega + omega_next), omega_next
        return state, Shaft(x_next, v_next, force_n)
    speed = (rotor_kg * shaft.v_m_s + step_s * (force_n - pull_n)) / (
        rotor_kg + step_s * back_emf_n_s_m
    )
    # The belt is felt at the ends of steps, so everything moves at its new speed: that keeps
    # its ringing from growing.
    state = x + step_s * v_next, v_next, theta + step_s * omega_next, omega_next
    return state, Shaft(shaft.x_m + step_s * speed, speed, force_n)


@kernel
def advance_flawed(
    model: Model, flaws: Flaws, state: State, shaft: Shaft, force_n: float, duration_s: float
) -> tuple[State, Shaft]:
    """The state and the shaft after `duration_s` of a constant command."""
    force_n = past_dead_band(force_n, model.dead_band_n)
    count = math.ceil(duration_s / FINE_STEP_S - 1e-6)
    for _ in range(count):
        state, shaft = flawed_substep(model, flaws, state, shaft, force_n, duration_s / count)
    return state, shaft
