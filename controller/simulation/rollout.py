"""The whole loop in one kernel (sensors, estimator, policy, filter, plant), for work in bulk."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from controller.estimation import kalman
from controller.estimation.kalman import Belief, Kalman, Reading, force_history, kalman_of
from controller.policies.law import SIGMA, Law, forget
from controller.policies.policy import Policy
from controller.safety.predictive_filter import PredictiveFilter, filter_force, filter_of
from plant_sim import cost as costs
from plant_sim.actuator import actuator_of
from plant_sim.cartpole import (
    Encoders,
    Model,
    advance_delayed,
    effective_delay,
    encoders_of,
    model_of,
    remember,
    wrap,
)
from plant_sim.flaws import NO_FLAWS, Flaws, Shaft, advance_flawed
from plant_sim.noise import gaussian
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import Matrix, State, Vector, clip, direct, inner, kernel
from plant_sim.sensing import read_encoders

NO_TRACE = np.empty((0, 5))
NONE_MISSED = np.zeros(1)


class Loop(NamedTuple):
    """A true plant, and the controller's side of the loop, which may believe in another."""

    model: Model
    flaws: Flaws
    delay_s: float
    encoders: Encoders
    exact: bool
    latency_s: float
    kalman: Kalman
    safety: PredictiveFilter
    filtered: bool
    force_n: float
    travel_m: float
    angle_rad: float
    prices: costs.Prices


class Outcome(NamedTuple):
    steps: int
    fell: bool
    cost: float  # summed over the steps
    peak_travel: float  # as shares of the limits
    peak_angle: float
    interventions: int
    misfit_n: float  # the estimator's, at the end


def loop_of(
    profile: CartPole, safety: PredictiveFilter | None = None, latency_s: float = 0.0
) -> Loop:
    """The loop on `profile`, unfiltered unless given a filter. `with_plant` swaps its plant."""
    limits = profile.limits
    return Loop(
        model_of(profile),
        NO_FLAWS,
        actuator_of(profile).delay_s,
        encoders_of(profile),
        profile.sensors.exact,
        float(latency_s),
        kalman_of(profile),
        safety or filter_of(profile),
        safety is not None,
        limits.force_n,
        limits.travel_m,
        limits.angle_rad,
        costs.prices_of(profile),
    )


def with_plant(loop: Loop, truth: CartPole, flaws: Flaws = NO_FLAWS) -> Loop:
    return loop._replace(model=model_of(truth), flaws=flaws, delay_s=actuator_of(truth).delay_s)


def roll_out(
    loop: Loop,
    policy: Policy,
    start: ArrayLike,
    steps: int,
    explore_n: float = 0.0,
    seed: int = 0,
    trace: Matrix = NO_TRACE,
    missed: Vector = NONE_MISSED,
) -> Outcome:
    """Run from `start` until a limit is passed or `steps` are done.

    While `trace` has room, row k gets the state that the policy saw and the force applied; one
    more row gets the state after the last step. `missed` is a repeating pattern: a step at which it
    is not 0 gets no sample, and the plant holds its force.
    """
    forces = force_history(loop.model.period_s, max(loop.delay_s, loop.kalman.delay_s))
    state = tuple(np.asarray(start, float).tolist())
    if trace.shape[1:] != (5,) or trace.dtype != float or not trace.flags.c_contiguous:
        raise ValueError("a trace is a contiguous array of floats with five columns")
    return direct(_roll_out)(
        policy.law,
        policy.weights,
        policy.memory,
        loop,
        forces,
        state,
        steps,
        explore_n,
        seed,
        trace,
        missed,
    )


stage_cost = inner(costs.stage_cost)


@inner
def _sense(loop: Loop, state: State, shaft: Shaft, seed: int, step: int) -> State:
    state = shaft.x_m, shaft.v_m_s, state[2], state[3]
    if loop.exact:
        return state
    x, theta = read_encoders(loop.encoders, state, seed, step)
    return x, state[1], theta, state[3]


@inner
def first_sight(
    loop: Loop, state: State, shaft: Shaft, heard: Vector, seed: int
) -> tuple[Belief, State]:
    """As the daemon does, the loop acts first on what it has measured with the motor off."""
    x, v, theta, omega = _sense(loop, state, shaft, seed, 0)
    seen = x, v, wrap(theta), omega
    return kalman.begin(heard, seen, loop.latency_s, loop.safety.first_misfit_n), seen


@inner
def next_sight(
    loop: Loop,
    state: State,
    shaft: Shaft,
    heard: Vector,
    seed: int,
    step: int,
    belief: Belief,
    applied_n: float,
    since_s: float,
) -> tuple[Belief, State]:
    """The belief after one more sample, and the state that a policy sees."""
    values = _sense(loop, state, shaft, seed, step)
    reading = Reading(values, loop.exact, applied_n, loop.latency_s, since_s)
    belief = kalman.step(loop.kalman, belief, heard, reading)[0]
    return belief, kalman.look_ahead(loop.kalman, belief, heard)


@inner
def move(loop: Loop, state: State, shaft: Shaft, forces: Vector) -> tuple[State, Shaft]:
    """The true plant, one period on."""
    model, period_s = loop.model, loop.model.period_s
    delay_s = effective_delay(model, loop.delay_s + loop.latency_s)
    if max(loop.flaws) == 0:
        state = advance_delayed(model, state, forces, delay_s, 0.0, period_s, 0.0)
        return state, Shaft(state[0], state[1], 0.0)
    age = min(int(delay_s / period_s), len(forces) - 2)
    older_s = delay_s - age * period_s
    state, shaft = advance_flawed(model, loop.flaws, state, shaft, forces[age + 1], older_s)
    return advance_flawed(model, loop.flaws, state, shaft, forces[age], period_s - older_s)


@kernel
def _roll_out(
    law: Law,
    weights: Vector,
    memory: Vector,
    loop: Loop,
    forces: Vector,
    state: State,
    steps: int,
    explore_n: float,
    seed: int,
    trace: Matrix,
    missed: Vector,
) -> Outcome:
    period_s = loop.model.period_s
    shaft = Shaft(state[0], state[1], 0.0)
    forget(memory)
    heard = forces.copy()  # the forces as the estimator knows them
    belief, seen = first_sight(loop, state, shaft, heard, seed)
    since_s = cost = peak_travel = peak_angle = 0.0
    interventions = step = 0
    while True:
        sampled = step == 0 or not missed[step % len(missed)]
        if sampled and step > 0:
            sight = next_sight(loop, state, shaft, heard, seed, step, belief, forces[0], since_s)
            (belief, seen), since_s = sight, 0.0
        if step < len(trace):
            trace[step, 0], trace[step, 1], trace[step, 2], trace[step, 3] = seen
        travel, angle = abs(state[0]) / loop.travel_m, abs(state[2]) / loop.angle_rad
        peak_travel, peak_angle = max(peak_travel, travel), max(peak_angle, angle)
        fell = not (travel <= 1.0 and angle <= 1.0)
        if fell or step == steps:
            return Outcome(
                step, fell, cost, peak_travel, peak_angle, interventions, belief.misfit_n
            )

        force = forces[0]
        if sampled:
            wanted = clip(law(weights, memory, seen, forces[0]), loop.force_n)
            if explore_n:
                wanted += explore_n * memory[SIGMA] * gaussian(seed, step)
            force = wanted = clip(wanted, loop.force_n)
            if loop.filtered:
                force = filter_force(loop.safety, seen, belief.constant_n, belief.misfit_n, wanted)
                interventions += force != wanted
        if step < len(trace):
            trace[step, 4] = force
        cost += stage_cost(loop.prices, state, force, forces[0])
        remember(forces, force)
        state, shaft = move(loop, state, shaft, forces)
        step, since_s = step + 1, since_s + period_s
