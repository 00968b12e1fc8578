"""A mixture of experts for the swing-up: softmax gates over experts, both linear in the features.

A state and its mirror image get opposite forces, so the mixture sees only angles from 0 to π.
"""

import math

import numpy as np

from controller.policies.law import PRIVATE
from controller.policies.laws.energy import energy
from plant_sim.runtime.jit import Matrix, State, Vector, inner, kernel

FEATURES = ("x", "x_dot", "sin", "cos", "theta_dot", "energy", "bias")
# The weights: a header of scales, then each expert's gate and gains, one of each for each feature.
FORCE_N, TRAVEL_M, SPEED_M_S, FALL_RATE_HZ, HEADER = range(5)
WIDTH = len(FEATURES)
BLOCK = 2 * WIDTH
ENERGY = FEATURES.index("energy")
# Below this energy the pole swings by under 14°, which the critic's grid hardly tells from rest.
# Experts may stand still or chatter there, so they only choose the way of the first push. After
# that, full force goes with the spin, which always adds energy.
NEAR_REST = -1.97


def memory_size(weights: Vector) -> int:
    if len(weights) <= HEADER or (len(weights) - HEADER) % BLOCK:
        raise ValueError("their count does not fit a whole number of experts")
    if (weights[:HEADER] <= 0).any():
        raise ValueError("a scale is not positive")
    return PRIVATE


@inner
def features(weights: Vector, state: State) -> tuple[float, tuple[float, ...]]:
    """The side on which the pole is, and the features of the state as seen from that side."""
    x, v, theta, omega = state
    side, rate_hz = math.copysign(1.0, theta), weights[FALL_RATE_HZ]
    return side, (
        side * x / weights[TRAVEL_M],
        side * v / weights[SPEED_M_S],
        side * math.sin(theta),
        math.cos(theta),
        side * omega / rate_hz,
        energy(theta, omega, rate_hz),
        1.0,
    )


@kernel
def features_of(weights: Vector, states: Matrix) -> tuple[Vector, Matrix]:
    sides, seen = np.empty(len(states)), np.empty((len(states), WIDTH))
    for row in range(len(states)):
        state = states[row, 0], states[row, 1], states[row, 2], states[row, 3]
        sides[row], values = features(weights, state)
        for n in range(WIDTH):
            seen[row, n] = values[n]
    return sides, seen


@kernel
def act(weights: Vector, memory: Vector, state: State, applied: float) -> float:
    side, seen = features(weights, state)
    gates, action, most = 0.0, 0.0, -math.inf
    for at in range(HEADER, len(weights), BLOCK):
        claim = advice = 0.0
        for n in range(WIDTH):
            claim += weights[at + n] * seen[n]
            advice += weights[at + WIDTH + n] * seen[n]
        # Gates are relative to the strongest claim so far, so that none can overflow.
        if claim > most:
            shrink, most = math.exp(most - claim), claim
            gates, action = gates * shrink, action * shrink
        gate = math.exp(claim - most)
        gates, action = gates + gate, action + gate * advice
    if seen[ENERGY] < NEAR_REST:
        return math.copysign(weights[FORCE_N], state[3] if applied else side * action)
    return side * weights[FORCE_N] * math.tanh(action / gates)
