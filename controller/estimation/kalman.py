"""A steady-state Kalman filter on the full model, which also looks ahead past the delay."""

import math
from typing import NamedTuple

import numpy as np

from controller.policies.design import riccati
from plant_sim.actuator import actuator_of
from plant_sim.cartpole import (
    Model,
    advance_delayed,
    effective_delay,
    encoders_of,
    linearise,
    model_of,
    remember,
    wrap,
)
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import State, Vector, clip, inner

# What no profile knows, as shares of full force and of the pole's pull at the angle limit.
UNKNOWN_FORCE = 0.02
UNKNOWN_TORQUE = 0.05
# The cart's encoder is mostly on the motor, and so off the cart by the belt's play. A filter that
# believed every count would turn that play into speed, and any policy would then chatter.
PLAY_M = 0.0002
LATENCY_SMOOTHING = 0.2
# In the pole's time constants: how long the constant force and the angle's zero take to follow a
# change; over how long unexplained force is averaged, so that rounding and belt play cancel; and
# how long its peak is remembered.
FORCE_MEMORY, ZERO_MEMORY, MISFIT_SMOOTHING, MISFIT_MEMORY = 12.0, 20.0, 0.5, 60.0
# Further from upright, a wrong length would pass for a wrong zero.
NEAR_UPRIGHT_RAD = 0.21
MOST_CONSTANT_SHARE = 0.3  # of the force limit


class Kalman(NamedTuple):
    model: Model
    delay_s: float  # the actuator's; the link's latency is measured as it runs
    cart_gain: State  # the correction per metre of innovation
    pole_gain: State  # and per radian
    fall_rate_hz: float
    most_constant_n: float


class Belief(NamedTuple):
    """All that the filter carries from one sample to the next, beside its history of forces."""

    state: State  # at the last sample
    latency_s: float  # the link's usual latency
    zero_rad: float  # what the angle reads with the pole upright
    constant_n: float  # a force on the cart beyond the profile's, which changes only slowly
    unexplained_n: float  # what the model has lately missed in spite of that
    misfit_n: float  # the recent peak of what it has missed


class Reading(NamedTuple):
    """What one sample tells the filter."""

    values: State  # the velocities mean nothing unless `exact`
    exact: bool
    applied_n: float  # the answer to the sample before
    latency_s: float  # of that answer
    dt_s: float  # since the sample before


def kalman_of(profile: CartPole) -> Kalman:
    model, encoders, doubt = model_of(profile), encoders_of(profile), profile.uncertainty
    a, b = linearise(model)
    force_sd = math.hypot(
        profile.limits.force_n * math.hypot(UNKNOWN_FORCE, doubt.mass / 2, doubt.friction / 2),
        model.dry_friction_n / 2,
    )
    spin_sd = profile.fall_rate_hz**2 * profile.limits.angle_rad
    spin_sd *= math.hypot(UNKNOWN_TORQUE, 2 * doubt.length)
    spin = np.array([0, 0, model.period_s**2 / 2, model.period_s]) * spin_sd
    process = np.outer(b, b) * force_sd**2 + np.outer(spin, spin)
    sensing = np.diag(
        [
            encoders.cart_m_per_count**2 / 12 + encoders.cart_noise_m**2 + PLAY_M**2,
            encoders.pole_rad_per_count**2 / 12 + encoders.pole_noise_rad**2,
        ]
    )
    c = np.eye(4)[[0, 2]]
    p = riccati(a.T, c.T, process, sensing)
    cart_gain, pole_gain = np.linalg.solve(c @ p @ c.T + sensing, c @ p).tolist()
    return Kalman(
        model,
        actuator_of(profile).delay_s,
        tuple(cart_gain),
        tuple(pole_gain),
        profile.fall_rate_hz,
        MOST_CONSTANT_SHARE * profile.limits.force_n,
    )


def force_history(period_s: float, delay_s: float) -> Vector:
    """Room for every command that can still be on its way: the latency is under one period."""
    return np.zeros(math.ceil(delay_s / period_s) + 2)


@inner
def predict(
    kalman: Kalman, state: State, forces: Vector, latency_s: float, dt_s: float, constant_n: float
) -> State:
    """From the last sample to this one. `forces[0]` answered the last sample."""
    delay_s = effective_delay(kalman.model, kalman.delay_s + latency_s)
    return advance_delayed(kalman.model, state, forces, delay_s, 0.0, dt_s, constant_n)


@inner
def begin(forces: Vector, state: State, latency_s: float, misfit_n: float = 0.0) -> Belief:
    """The belief at an arming. The motor has been off, so no force is on its way."""
    for age in range(len(forces)):
        forces[age] = 0.0
    return Belief(state, latency_s, 0.0, 0.0, 0.0, misfit_n)


@inner
def _towards(value: float, goal: float, spent: float, memory: float) -> float:
    return value + (goal - value) * spent / (spent + memory)


@inner
def _learn(
    kalman: Kalman, belief: Belief, predicted: State, state: State, reading: Reading
) -> Belief:
    """The belief in `state`, with what its distance from `predicted` says of the model."""
    model, dt_s = kalman.model, max(reading.dt_s, kalman.model.period_s)
    spent = dt_s * kalman.fall_rate_hz
    speed_m_s, spin_rad_s = state[1] - predicted[1], state[3] - predicted[3]
    moment_kg_m = model.moment_kg_m * math.cos(state[2])

    # Only a force on the cart changes the momentum of cart and pole together.
    mass_kg = model.mass_kg + 0.5 * dt_s * model.viscous_n_s_m
    recoil_kg_m = 0.0 if model.top_speed_m_s else moment_kg_m
    missed_n = (mass_kg * speed_m_s + recoil_kg_m * spin_rad_s) / dt_s
    constant_n = _towards(belief.constant_n, belief.constant_n + missed_n, spent, FORCE_MEMORY)
    unexplained_n = _towards(belief.unexplained_n, missed_n, spent, MISFIT_SMOOTHING)
    misfit_n = max(abs(unexplained_n), _towards(belief.misfit_n, 0.0, spent, MISFIT_MEMORY))

    # And only gravity changes the pole's momentum about its pivot: more of it is more of a lean.
    missed_n_m = (model.inertia_kg_m2 * spin_rad_s + moment_kg_m * speed_m_s) / dt_s
    lean_rad = missed_n_m / (model.moment_kg_m * model.gravity_m_s2)
    if reading.exact or abs(state[2]) > NEAR_UPRIGHT_RAD:
        lean_rad = 0.0
    return Belief(
        state,
        belief.latency_s + LATENCY_SMOOTHING * (reading.latency_s - belief.latency_s),
        _towards(belief.zero_rad, belief.zero_rad - lean_rad, spent, ZERO_MEMORY),
        clip(constant_n, kalman.most_constant_n),
        unexplained_n,
        misfit_n,
    )


@inner
def step(
    kalman: Kalman, belief: Belief, forces: Vector, reading: Reading
) -> tuple[Belief, tuple[float, float]]:
    """Take in one sample. Returns the new belief, and the sample less its prediction."""
    x, v, theta, omega = reading.values
    remember(forces, reading.applied_n)
    predicted = predict(
        kalman, belief.state, forces, reading.latency_s, reading.dt_s, belief.constant_n
    )
    cart, pole = x - predicted[0], wrap(theta - belief.zero_rad - predicted[2])
    periods = max(1, int(reading.dt_s / kalman.model.period_s + 0.5))
    # Through missed ticks the plant held its last force.
    for _ in range(min(periods - 1, len(forces))):
        remember(forces, forces[0])

    if not reading.exact:
        # What one encoder says of the other's axis turns with the pole, and is reversed below.
        on_cart, on_pole = pole * math.cos(predicted[2]), cart * math.cos(predicted[2])
        cart_gain, pole_gain = kalman.cart_gain, kalman.pole_gain
        x = predicted[0] + cart_gain[0] * cart + pole_gain[0] * on_cart
        theta = predicted[2] + cart_gain[2] * on_pole + pole_gain[2] * pole
        # An error that built up over several periods stands for a smaller error of speed.
        v = predicted[1] + (cart_gain[1] * cart + pole_gain[1] * on_cart) / periods
        omega = predicted[3] + (cart_gain[3] * on_pole + pole_gain[3] * pole) / periods
    return _learn(kalman, belief, predicted, (x, v, wrap(theta), omega), reading), (cart, pole)


@inner
def look_ahead(kalman: Kalman, belief: Belief, forces: Vector) -> State:
    """The state at the moment when an action chosen now will start to act."""
    model = kalman.model
    delay_s = effective_delay(model, kalman.delay_s + belief.latency_s)
    until_s = model.period_s + delay_s
    x, v, theta, omega = advance_delayed(
        model, belief.state, forces, delay_s, model.period_s, until_s, belief.constant_n
    )
    return x, v, wrap(theta), omega
