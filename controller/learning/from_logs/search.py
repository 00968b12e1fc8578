"""From the candidates to one policy: the best on the ensemble, adjusted to what it shows.

A linear model of logged transitions knows nothing of chatter or hunting. So a few numbers of the
best candidate are searched by the cross-entropy method, on rigs that do both.
"""

from collections.abc import Callable
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from controller.learning.starts import CHOOSING_STARTS, run_cost
from controller.policies.laws import compensated, integrating, mixture, pid
from controller.policies.policy import Policy
from controller.simulation.rollout import Loop
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import Vector

# Of a trial, in the pole's time constants.
SPAN = 70
ROUNDS, TRIED, KEPT = 10, 20, 5
# How many rigs each round uses, and the last comparison.
ROUND_RIGS, FINAL_RIGS = 4, 16
MOST_SMOOTHING = 0.6


class Adjustment(NamedTuple):
    """Zero changes nothing. The first four are logarithms of factors on gains."""

    overall: float = 0.0
    position: float = 0.0
    speed: float = 0.0
    spin: float = 0.0
    smoothing: float = 0.0  # the share of the last force that is kept; below zero, a lead
    push: float = 0.0  # against dry friction, as a share of the force limit
    integral: float = 0.0  # the logarithm of a factor on the integrator's rate
    quiet: float = 0.0  # on the force below which a PID gives none, as a share of the force limit

    @property
    def factors(self) -> Vector:
        return np.exp(self.overall + np.array([self.position, self.speed, 0.0, self.spin]))

    @property
    def kept(self) -> float:
        return float(np.clip(self.smoothing, -MOST_SMOOTHING, MOST_SMOOTHING))


# Of an Adjustment's first fields, which are the ones searched.
FIRST_SPREAD = (0.3, 0.35, 0.15, 0.2, 0.25, 0.02)


def choose(
    candidates: list[Policy],
    rigs: list[Loop],
    profile: CartPole,
    rng: np.random.Generator,
    span: float = SPAN,
    spread: tuple[float, ...] = FIRST_SPREAD,
) -> Policy:
    """By the mean cost over rigs, which one that chatters or falls dominates."""
    # A policy is not tied to a link, so every other rig has none of the log's latency.
    rigs = [rig._replace(latency_s=0.0) if n % 2 else rig for n, rig in enumerate(rigs)]
    trials = zip(cycle(rigs), cycle(CHOOSING_STARTS))

    def ranked(policies: list[Policy], count: int) -> list[int]:
        shared = list(islice(trials, count))
        costs = [
            sum(run_cost(rig, policy, profile, start, span) for rig, start in shared)
            for policy in policies
        ]
        return np.argsort(costs, kind="stable").tolist()

    best = candidates[ranked(candidates, ROUND_RIGS)[0]]
    if best.stored.law not in ADJUSTERS:
        return best

    def adjusted(values: Vector) -> Policy:
        return adjust(best, Adjustment(*values), profile)

    mean, covariance = np.zeros(len(spread)), np.diag(np.square(spread))
    finalists = [best]
    for _ in range(ROUNDS):
        tried = rng.multivariate_normal(mean, covariance, TRIED, method="cholesky")
        tried[0] = mean
        kept = tried[ranked([adjusted(each) for each in tried], ROUND_RIGS)[:KEPT]]
        # Taken about the old mean, the spread stays wide in the direction of progress.
        covariance = 0.5 * covariance + 0.5 * (kept - mean).T @ (kept - mean) / KEPT
        mean = kept.mean(axis=0)
        finalists.append(adjusted(mean))
    finalists = [best, *finalists[-2:], adjusted(kept[0])]
    return finalists[ranked(finalists, FINAL_RIGS)[0]]


def adjust(policy: Policy, by: Adjustment, profile: CartPole) -> Policy:
    """The policy's law must be one of ADJUSTERS."""
    weights = ADJUSTERS[policy.stored.law](policy.weights.copy(), by, profile)
    return Policy(replace(policy.stored, weights=weights.astype("<f8").tobytes()), policy.name)


def _mixture(weights: Vector, by: Adjustment, profile: CartPole) -> Vector:
    header, rest = np.split(weights, [integrating.HEADER + compensated.HEADER])
    header[integrating.HEADER + compensated.PUSH_N] += by.push * profile.limits.force_n
    header[integrating.RATE] *= np.exp(by.integral)
    experts = mixture.unpack(rest)
    price = (1 - by.kept) * experts.change_price + by.kept * experts.curvatures.mean()
    experts = experts._replace(gains=experts.gains * by.factors * (1 - by.kept), change_price=price)
    return np.hstack([header, mixture.pack(*experts)])


def _pid(weights: Vector, by: Adjustment, profile: CartPole) -> Vector:
    gains, smoothing, quiet = np.split(weights, [pid.SMOOTHING, pid.QUIET_N])
    gains[[pid.K_P, pid.LEAN_RAD_M, pid.LEAN_RAD_S_M, pid.K_D, pid.K_I]] *= np.exp(
        [by.overall, by.position, by.speed, by.spin, by.integral]
    )
    quiet_n = max(0.0, quiet.sum() + by.quiet * profile.limits.force_n)
    return np.append(gains, [by.kept + (1 - by.kept) * smoothing.sum(), quiet_n])


ADJUSTERS: dict[str, Callable[[Vector, Adjustment, CartPole], Vector]] = {
    "integrating": _mixture,
    "pid": _pid,
}
