"""The actor: the mixture's weights, moved by Adam down the critic's slope in the force."""

import math

import numpy as np

from controller.policies.laws.swing import HEADER, WIDTH
from plant_sim.runtime.jit import Matrix, Vector, inner, kernel

BATCH = 128
MOMENTUM, SQUARES_MEMORY = 0.9, 0.99
# The price of the output before its tanh. An expert deep in saturation could learn no more.
SATURATION_PRICE = 0.0005
WEAKEST_CLAIM = -30.0  # against the strongest; its gate is shut


@inner
def _gate(claim: float) -> float:
    """exp(claim), to 0.1% of the strongest gate, in a form that the compiler vectorises."""
    small = max(claim, WEAKEST_CLAIM) / 32
    gate = 1 + small * (1 + small / 2)
    return gate**32


@inner
def _slope(slopes: Vector, action: float) -> float:
    """Of the time left, in the mixture's output before its tanh."""
    share = 1 - 2 / (1 + math.exp(2 * action))
    along = min(0.5 * (share + 1) * (len(slopes) - 1), len(slopes) - 1.000001)
    below = int(along)
    slope = slopes[below] + (along - below) * (slopes[below + 1] - slopes[below])
    return slope * (1 - share * share) + SATURATION_PRICE * action


@inner
def _propagate_back(outputs: Matrix, slopes: Matrix) -> None:
    """Turn each expert's row of claims, and its row of advice, into the time's slopes in them.

    A column is a state, and each inner loop goes along a row, so that it is vectorised.
    """
    most, total, action, pull = np.zeros((4, BATCH))
    most[:] = -math.inf
    for at in range(0, len(outputs), 2):
        for n in range(BATCH):
            most[n] = max(most[n], outputs[at, n])
    for at in range(0, len(outputs), 2):
        gates, advice = outputs[at], outputs[at + 1]
        for n in range(len(gates)):
            gates[n] = _gate(gates[n] - most[n])
            total[n] += gates[n]
            action[n] += gates[n] * advice[n]
    for n in range(BATCH):
        action[n] /= total[n]
        pull[n] = _slope(slopes[n], action[n]) / total[n]
    for at in range(0, len(outputs), 2):
        gates, advice = outputs[at], outputs[at + 1]
        for n in range(len(gates)):
            on_advice = pull[n] * gates[n]
            gates[n], advice[n] = on_advice * (advice[n] - action[n]), on_advice


@kernel
def improve(weights: Vector, seen: Matrix, slopes: Matrix, rates: Vector) -> None:
    """One step of Adam, in place, at each of `rates`, on batches of the shuffled rows.

    A row of `slopes` has the slope of the time left at even shares of full force, from −1 to 1.
    """
    learned = weights[HEADER:]
    mean, square = np.zeros(len(learned)), np.zeros(len(learned))
    for step, rate in enumerate(rates):
        first = step * BATCH % (len(seen) - BATCH + 1)
        batch = seen[first : first + BATCH]
        outputs = learned.reshape(-1, WIDTH) @ batch.T
        _propagate_back(outputs, slopes[first : first + BATCH])
        gradient = (outputs @ batch).ravel()
        rate *= math.sqrt(1 - SQUARES_MEMORY ** (step + 1)) / (1 - MOMENTUM ** (step + 1))
        for n in range(len(learned)):
            mean[n] += (1 - MOMENTUM) * (gradient[n] - mean[n])
            square[n] += (1 - SQUARES_MEMORY) * (gradient[n] ** 2 - square[n])
            learned[n] -= rate * mean[n] / (math.sqrt(square[n]) + 1e-9)
