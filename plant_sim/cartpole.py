"""Cart-pole dynamics. The simulator, estimator, safety filter and trainers all use these."""

import math
from typing import NamedTuple

import numpy as np

from plant_sim.actuator import actuator_of
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import Matrix, State, Vector, clip, direct, inner, kernel

FINE_STEP_S = 0.001


class Model(NamedTuple):
    mass_kg: float  # cart and pole
    cart_kg: float
    moment_kg_m: float  # the pole's mass times the distance to its centre
    inertia_kg_m2: float  # about the pivot
    gravity_m_s2: float
    viscous_n_s_m: float  # back-EMF included: a force here is the motor's force at rest
    back_emf_n_s_m: float  # the part of that which acts at the motor
    dry_friction_n: float
    pivot_friction_n_m_s: float
    period_s: float
    step_s: float  # the longest integration step
    euler: bool
    constant_force_n: float  # a cable, or a track that is not level
    drag_bias_n_s_m: float  # more viscous friction towards +x, and as much less towards −x
    grip_bias_n: float  # likewise for dry friction
    dead_band_n: float  # what the driver swallows of a force; 0 if the profile's dead band is right
    top_speed_m_s: float  # of a ramped cart, which feels nothing but its command; otherwise 0


class Encoders(NamedTuple):
    cart_m_per_count: float
    pole_rad_per_count: float
    cart_noise_m: float
    pole_noise_rad: float


def model_of(profile: CartPole, bare: bool = False) -> Model:
    """The plant as commands find it; or the `bare` one, as its motor's force does."""
    euler, actuator = profile.integrator == "euler", actuator_of(profile, bare)
    cart = actuator.cart
    return Model(
        mass_kg=actuator.mass_kg,
        cart_kg=cart.mass_kg,
        moment_kg_m=profile.pole.mass_kg * profile.pole.centre_of_mass_m,
        inertia_kg_m2=profile.pivot_inertia_kg_m2,
        gravity_m_s2=profile.gravity_m_s2,
        viscous_n_s_m=actuator.drag_n_s_m,
        back_emf_n_s_m=actuator.back_emf_n_s_m,
        dry_friction_n=cart.dry_friction_n,
        pivot_friction_n_m_s=profile.pole.viscous_n_m_s,
        period_s=profile.period_s,
        step_s=profile.period_s if euler else min(FINE_STEP_S, profile.period_s),
        euler=euler,
        constant_force_n=cart.constant_force_n,
        drag_bias_n_s_m=cart.friction_bias * cart.viscous_n_s_m,
        grip_bias_n=cart.friction_bias * cart.dry_friction_n,
        dead_band_n=0.0,
        top_speed_m_s=actuator.top_speed_m_s,
    )


def encoders_of(profile: CartPole) -> Encoders:
    sensors = profile.sensors
    return Encoders(
        sensors.cart_m_per_count,
        sensors.pole_rad_per_count,
        sensors.cart_noise_m,
        math.radians(sensors.pole_noise_deg),
    )


@inner
def substep(model: Model, state: State, force_n: float, step_s: float) -> State:
    """Gymnasium's explicit Euler step, or else a leapfrog step."""
    x, v, theta, omega = state
    lead_s = 0.0 if model.euler else 0.5 * step_s
    sin, cos = math.sin(theta + lead_s * omega), math.cos(theta + lead_s * omega)
    coupling = model.moment_kg_m * cos / model.inertia_kg_m2
    torque = model.moment_kg_m * model.gravity_m_s2 * sin - model.pivot_friction_n_m_s * omega
    if model.top_speed_m_s:
        v_next = clip(v + step_s * force_n / model.mass_kg, model.top_speed_m_s)
    else:
        push = force_n + model.moment_kg_m * omega * omega * sin - coupling * torque
        push += model.constant_force_n - model.grip_bias_n - model.drag_bias_n_s_m * abs(v)
        # Viscous drag is taken at mid-step, which keeps a stiff motor stable at long steps.
        mass = model.mass_kg - coupling * model.moment_kg_m * cos
        per_newton = step_s / (mass + 0.5 * step_s * model.viscous_n_s_m)
        sliding = v + per_newton * (push - model.viscous_n_s_m * v)
        # Dry friction can stop the cart within a step but never reverse it, so the cart sticks.
        grip = per_newton * model.dry_friction_n
        v_next = 0.0 if abs(sliding) <= grip else sliding - math.copysign(grip, sliding)
    omega_next = omega + step_s * torque / model.inertia_kg_m2 - coupling * (v_next - v)
    return (
        x + step_s * v + lead_s * (v_next - v),
        v_next,
        theta + step_s * omega + lead_s * (omega_next - omega),
        omega_next,
    )


def recoil_kg_m(model: Model) -> float:
    """The pole's moment as far as the cart feels it."""
    return 0.0 if model.top_speed_m_s else model.moment_kg_m


@inner
def substeps(model: Model, duration_s: float) -> tuple[int, float]:
    """How many integration steps cover `duration_s`, and their length."""
    if model.euler:
        return int(duration_s / model.step_s + 0.5), model.step_s
    count = math.ceil(duration_s / model.step_s - 1e-6)
    return count, duration_s / count


@inner
def past_dead_band(force_n: float, dead_band_n: float) -> float:
    """What is left of a force. A negative band stands for a step over one that is not there."""
    return math.copysign(max(0.0, abs(force_n) - dead_band_n), force_n) if force_n else 0.0


@kernel
def advance(model: Model, state: State, force_n: float, duration_s: float) -> State:
    """The state after `duration_s` of a constant force."""
    force_n = past_dead_band(force_n, model.dead_band_n)
    count, step_s = substeps(model, duration_s)
    for _ in range(count):
        state = substep(model, state, force_n, step_s)
    return state


@inner
def effective_delay(model: Model, delay_s: float) -> float:
    """An Euler step uses one force throughout, so it feels only whole periods of delay."""
    return math.floor(delay_s / model.period_s + 1e-6) * model.period_s if model.euler else delay_s


@inner
def advance_delayed(
    model: Model,
    state: State,
    forces: Vector,
    delay_s: float,
    from_s: float,
    to_s: float,
    extra_n: float,
) -> State:
    """Advance under past commands, newest first: `forces[i]` acts from `delay_s` − i periods."""
    for age in range(len(forces) - 1, -1, -1):
        until_s = to_s if age == 0 else min(to_s, delay_s - (age - 1) * model.period_s)
        if until_s > from_s:
            state = advance(model, state, forces[age] + extra_n, until_s - from_s)
            from_s = until_s
    return state


@inner
def remember(forces: Vector, force_n: float) -> None:
    """Put the newest command at the front of `forces`."""
    for age in range(len(forces) - 1, 0, -1):
        forces[age] = forces[age - 1]
    forces[0] = force_n


@inner
def wrap(angle_rad: float) -> float:
    return angle_rad - math.tau * np.rint(angle_rad / math.tau)


def linearise(model: Model) -> tuple[Matrix, Vector]:
    """A and B of one period about upright, without the forces that are not linear."""
    smooth = model._replace(
        dry_friction_n=0.0,
        constant_force_n=0.0,
        drag_bias_n_s_m=0.0,
        grip_bias_n=0.0,
        dead_band_n=0.0,
    )
    nudge = 1e-6
    step = direct(advance)
    columns = [step(smooth, tuple(row[:4]), row[4], model.period_s) for row in nudge * np.eye(5)]
    jacobian = np.array(columns).T / nudge
    return jacobian[:, :4], jacobian[:, 4]
