"""Learn a swing-up: solve the critic, then fit the actor to it at the states that it visits."""

import math
from collections import deque

import numpy as np
from rich.console import Console
from rich.progress import track

from controller.learning.swing_up.actor import improve
from controller.learning.swing_up.critic import Critic, critic_of, sweep, times_after
from controller.learning.trainers import Trained
from controller.policies.builtin import lqr
from controller.policies.laws.swing import WIDTH, features_of
from controller.policies.policy import Policy
from controller.safety.machine import HOLD_S
from controller.simulation.rollout import Loop
from controller.simulation.swing import swing_out
from controller.simulation.swing_trials import (
    SwingScore,
    for_practice,
    guarded_loop,
    hanging_start,
    moving_start,
    possible_loops,
    swing_score,
)
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import Matrix, Vector

EXPERTS = 16
SWEEPS, ROUNDS, EPISODES, ADAM_STEPS = 10, 16, 18, 1200
STRAY_STATES = 600  # in each round
KEPT_ROUNDS = 4
JUDGING_STARTS = 20
EPISODE = 40.0  # in the pole's time constants
RATE = 0.15
SHARES = np.linspace(-1, 1, 9)  # of full force, at which the critic is asked
# The width in shares over which its slope is taken, in the first round and the last.
WIDEST, NARROWEST = 3.0, 0.5
# A missed catch costs a whole swing. Stakes level off here, so that the rest is learned too.
MOST_STAKE = 3.0
JITTER = 0.03  # of each visited state, as a share of its scale


def train(profile: CartPole, seed: int, experts: int = EXPERTS) -> Trained:
    rng, plant = np.random.default_rng(seed), for_practice(profile)
    loop = guarded_loop(plant)
    critic = critic_of(loop.safety, plant.fall_rate_hz)
    loops = possible_loops(plant, loop, EPISODES, rng)
    _, _, speed_m_s, travel_m = critic.reach
    blocks = rng.normal(0, [[1.0], [0.1]], (experts, 2, WIDTH))
    weights = np.append([critic.force_n, travel_m, speed_m_s, critic.rate_hz], blocks)

    lessons: deque[tuple[Matrix, Matrix]] = deque(maxlen=KEPT_ROUNDS)
    plant_steps, console = 0, Console(stderr=True)
    stages = range(-SWEEPS, ROUNDS)
    quiet = not console.is_terminal
    for stage in track(stages, "learning", console=console, transient=True, disable=quiet):
        if stage < 0:
            sweep(critic)
            continue
        states = _anywhere(critic, rng)
        if stage > 0:
            visited = _visit(plant, loops, Policy.build("swing-up", "swing", plant, weights), rng)
            states, plant_steps = np.vstack([states, visited]), plant_steps + len(visited)
        lessons.append(_lesson(critic, weights, states, rng))
        seen, stakes = map(np.vstack, zip(*lessons, strict=True))
        order = rng.permutation(len(seen))
        done = stage / (ROUNDS - 1)
        slopes = stakes @ _slope_filter(WIDEST * (NARROWEST / WIDEST) ** done).T
        rates = RATE * (1 - 0.75 * done) * np.linspace(1, 0.1, ADAM_STEPS)
        improve(weights, seen[order], slopes[order], rates)
    return Trained(Policy.build("swing-up", "swing", profile, weights, seed=seed), plant_steps)


def judge(policy: Policy, profile: CartPole, seed: int) -> SwingScore:
    """On plants and starts like those of its training, but new."""
    rng = np.random.default_rng([seed, 1])
    loops = possible_loops(profile, guarded_loop(profile), JUDGING_STARTS, rng)
    trials = [(loop, hanging_start(profile, rng)) for loop in loops]
    return swing_score(profile, policy, trials, HOLD_S)


def _anywhere(critic: Critic, rng: np.random.Generator) -> Matrix:
    """States all over the grid, so that the actor also learns to come back from a knock."""
    angle_rad, spin_rad_s, speed_m_s, travel_m = critic.reach
    reach = travel_m, 0.7 * speed_m_s, angle_rad, 0.9 * spin_rad_s
    return rng.uniform(-1, 1, (STRAY_STATES, 4)) * reach


def _visit(plant: CartPole, loops: list[Loop], policy: Policy, rng: np.random.Generator) -> Matrix:
    """The states that the policy sees in one episode on each loop."""
    most_s, balancer, visited = EPISODE / plant.fall_rate_hz, lqr(plant), []
    for n, loop in enumerate(loops):
        start = hanging_start(plant, rng) if n % 3 else moving_start(plant, rng)
        trace = np.full((round(most_s / plant.period_s), 5), np.nan)
        swing_out(loop, policy, balancer, start, 0.0, most_s, int(rng.integers(2**32)), trace)
        visited.append(trace[np.isfinite(trace[:, 0]), :4])
    return np.vstack(visited)


def _lesson(
    critic: Critic, weights: Vector, states: Matrix, rng: np.random.Generator
) -> tuple[Matrix, Matrix]:
    """Near each state: the features, and the time that each force loses against the best."""
    _, _, speed_m_s, travel_m = critic.reach
    states = rng.normal(states, JITTER * np.array([travel_m, speed_m_s, 1, critic.rate_hz]))
    states[:, 2] = (states[:, 2] + math.pi) % math.tau - math.pi
    sides, seen = features_of(weights, states)
    times = times_after(critic, states * sides[:, None], SHARES)
    stakes = times - times.min(axis=1, keepdims=True)
    return seen, stakes / (1 + stakes.max(axis=1, keepdims=True) / MOST_STAKE)


def _slope_filter(width: float) -> Matrix:
    """From values at SHARES to their slopes there, by a parabola fitted about each."""
    offsets = SHARES - SHARES[:, None]
    nearness = np.exp(-((offsets / width) ** 2) / 4)
    powers = offsets[..., None] ** np.arange(3)
    return np.linalg.pinv(powers * nearness[..., None])[:, 1] * nearness
