"""The simplest competent learner: least squares for a linear model, and a Riccati equation."""

import time

import numpy as np

from controller.policies.design import riccati
from controller.policies.policy import Policy
from controller.simulation.evaluation import evaluate
from controller.simulation.rollout import loop_of, roll_out
from plant_sim.cost import prices_of
from plant_sim.profile_file import load_profile

STEPS = 20
EXPLORE_N = 0.5


def riccati_gains(profile, states, actions, next_states):
    prices = prices_of(profile)
    causes = np.column_stack([states, actions, np.ones(len(actions))])
    weights = np.linalg.lstsq(causes, next_states)[0].T
    a, b = weights[:, :4], weights[:, 4]
    p = riccati(a, b[:, None], np.diag(prices.state), np.array([[prices.force]]))
    return -(b @ p @ a) / (prices.force + b @ p @ b)


def least_squares(seed):
    """From STEPS random pushes of `cartpole`, begun upright. It must hold the test starts."""
    profile, began_s = load_profile("cartpole"), time.process_time()
    idle, trace = Policy.build("lqr", "linear", profile, np.zeros(4)), np.zeros((STEPS + 1, 5))
    steps = roll_out(loop_of(profile), idle, np.zeros(4), STEPS, EXPLORE_N, seed, trace).steps
    gains = riccati_gains(profile, trace[:steps, :4], trace[:steps, 4], trace[1 : steps + 1, :4])
    cpu_s = time.process_time() - began_s
    if evaluate(Policy.build("lqr", "linear", profile, gains), profile).passed != 32:
        raise SystemExit(f"least squares does not hold the test starts with seed {seed}")
    return {"plant_steps": steps, "cpu_s": cpu_s}
