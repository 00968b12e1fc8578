"""A swing-up in one kernel, as the daemon runs it: the swing, the catch and the balancing after."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from controller.estimation.kalman import force_history
from controller.policies.law import Law, forget
from controller.policies.policy import Policy
from controller.safety.cart_filter import MOST_SPIN, catchable, filter_swing
from controller.safety.machine import SWING_S
from controller.safety.predictive_filter import filter_force
from controller.simulation.rollout import NO_TRACE, NONE_MISSED, Loop, first_sight, move, next_sight
from plant_sim.cartpole import FINE_STEP_S, remember, wrap
from plant_sim.flaws import Shaft
from plant_sim.runtime.jit import Matrix, State, Vector, clip, direct, kernel


class Swing(NamedTuple):
    passed: bool  # caught, and then balanced to the end
    swing_s: float  # until the catch, or until the attempt ended without one
    peak_travel: float  # as a share of the limit
    height: float  # the most that the cosine of the angle reached


def swing_out(
    loop: Loop,
    policy: Policy,
    balancer: Policy,
    start: ArrayLike,
    hold_s: float,
    most_s: float = SWING_S,
    seed: int = 0,
    trace: Matrix = NO_TRACE,
    missed: Vector = NONE_MISSED,
) -> Swing:
    """Swing from `start` for at most `most_s`, and after a catch balance for `hold_s`.

    The filters are always on. `trace` and `missed` are as in `roll_out`, but only the swing is
    traced.
    """
    model = loop.model
    # As the simulated plant does: Euler's steps would pump a hanging pole up by themselves.
    below = model._replace(euler=False, step_s=FINE_STEP_S) if model.euler else model
    return direct(_swing_out)(
        policy.law,
        policy.weights,
        policy.memory,
        balancer.law,
        balancer.weights,
        balancer.memory,
        loop,
        loop._replace(model=below),
        force_history(model.period_s, max(loop.delay_s, loop.kalman.delay_s)),
        tuple(np.asarray(start, float).tolist()),
        round(most_s / model.period_s),
        round(hold_s / model.period_s),
        seed,
        trace,
        missed,
    )


@kernel
def _swing_out(
    law: Law,
    weights: Vector,
    memory: Vector,
    balance: Law,
    balance_weights: Vector,
    balance_memory: Vector,
    loop: Loop,
    below: Loop,
    forces: Vector,
    state: State,
    steps: int,
    hold_steps: int,
    seed: int,
    trace: Matrix,
    missed: Vector,
) -> Swing:
    period_s, safety = loop.model.period_s, loop.safety
    shaft = Shaft(state[0], state[1], 0.0)
    forget(memory)
    forget(balance_memory)
    heard = forces.copy()
    (belief, seen), since_s = first_sight(loop, state, shaft, heard, seed), 0.0
    peak_travel, height, caught, swung, step = 0.0, -1.0, False, 0, 0
    while True:
        sampled = step == 0 or not missed[step % len(missed)]
        if sampled and step > 0:
            sight = next_sight(loop, state, shaft, heard, seed, step, belief, forces[0], since_s)
            (belief, seen), since_s = sight, 0.0
        upright = math.cos(state[2])
        peak_travel, height = max(peak_travel, abs(state[0]) / loop.travel_m), max(height, upright)
        if caught:
            lost = not abs(wrap(state[2])) <= loop.angle_rad
        else:
            swung = step
            caught = sampled and catchable(safety, seen, belief.constant_n)
            lost = step == steps or not abs(seen[3]) <= MOST_SPIN * loop.kalman.fall_rate_hz
        lost = lost or not peak_travel <= 1.0
        if lost or (caught and step == swung + hold_steps):
            return Swing(not lost, swung * period_s, peak_travel, height)

        force = forces[0]
        if sampled and caught:
            wanted = clip(balance(balance_weights, balance_memory, seen, force), loop.force_n)
            force = filter_force(safety, seen, belief.constant_n, belief.misfit_n, wanted)
        elif sampled:
            wanted = clip(law(weights, memory, seen, force), loop.force_n)
            force = filter_swing(safety, seen, belief.constant_n, wanted)
        if not caught and step < len(trace):
            trace[step, 0], trace[step, 1], trace[step, 2], trace[step, 3] = seen
            trace[step, 4] = force
        remember(forces, force)
        state, shaft = move(loop if upright >= 0 else below, state, shaft, forces)
        step, since_s = step + 1, since_s + period_s
