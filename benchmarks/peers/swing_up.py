"""stable-baselines3 swings `bench` up: `-m benchmarks.peers.swing_up NAME SEED CAP_S GOAL_S`.

It gets upright's compiled plants, starts, cart filter, catch, features and mirror, and also the
true state and a shaped reward. The time spent checking is not counted against it.
"""

import json
import math
import sys
import time

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env

from controller.learning.swing_up.training import EPISODE, EPISODES
from controller.policies.function import as_policy
from controller.policies.laws.swing import ENERGY, WIDTH, features_of
from controller.safety.cart_filter import MOST_SPIN, catchable, filter_swing
from controller.simulation import swing_trials
from plant_sim.flaws import Shaft, advance_flawed
from plant_sim.profile_file import load_profile
from plant_sim.runtime.jit import direct

BENCH = load_profile("bench")
LOOP = swing_trials.guarded_loop(BENCH)
PLANTS = swing_trials.possible_loops(BENCH, LOOP, EPISODES, np.random.default_rng(0))
SCALES = np.array([LOOP.force_n, LOOP.travel_m, 0.4, BENCH.fall_rate_hz])
REPEAT = 2  # periods to an action, which is about the critic's step
# It is checked first after so much CPU, and then whenever that has grown by this factor.
FIRST_CHECK_S, GROWTH = 1.0, 1.15
CATCH_REWARD, ENERGY_REWARD, STEP_PRICE = 10.0, 5.0, 0.05

torch.set_num_threads(1)
_features, _filter, _catchable = direct(features_of), direct(filter_swing), direct(catchable)
_advance = direct(advance_flawed)


def observe(state):
    sides, seen = _features(SCALES, np.array([state]))
    return sides[0], np.float32(seen[0])


class Swinging(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-10, 10, (WIDTH,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng = self.np_random
        draw = swing_trials.hanging_start if rng.integers(3) else swing_trials.moving_start
        self.plant, self.state = PLANTS[rng.integers(EPISODES)], draw(BENCH, rng)
        self.shaft = Shaft(self.state[0], 0.0, 0.0)
        self.side, self.seen = observe(self.state)
        return self.seen, {}

    def step(self, action):
        wanted_n, plant, state = self.side * LOOP.force_n * float(action[0]), self.plant, self.state
        for _ in range(REPEAT):
            force_n = _filter(LOOP.safety, state, 0.0, wanted_n)
            (x, v, theta, omega), self.shaft = _advance(
                plant.model, plant.flaws, state, self.shaft, force_n, BENCH.period_s
            )
            state = x, v, math.remainder(theta, math.tau), omega
            if caught := _catchable(LOOP.safety, state, 0.0):
                break
        before, self.state = abs(self.seen[ENERGY]), state
        self.side, self.seen = observe(state)
        reward = ENERGY_REWARD * (before - abs(self.seen[ENERGY])) + CATCH_REWARD * caught
        spun = abs(omega) > MOST_SPIN * BENCH.fall_rate_hz
        return self.seen, float(reward - STEP_PRICE), caught or spun, False, {}


def build(name, seed):
    steps = round(EPISODE / BENCH.fall_rate_hz / BENCH.period_s / REPEAT)
    envs = make_vec_env(lambda: gymnasium.wrappers.TimeLimit(Swinging(), steps), 16, seed)
    if name == "ppo":
        return PPO("MlpPolicy", envs, 1e-3, n_steps=128, batch_size=256, seed=seed)
    return SAC("MlpPolicy", envs, 3e-3, seed=seed, policy_kwargs={"net_arch": [64, 64]})


def score(model):
    def force_n(state):
        side, seen = observe(state)
        return side * LOOP.force_n * float(model.predict(seen, deterministic=True)[0][0])

    trials = [(LOOP, start) for start in swing_trials.held_out_hanging_starts(BENCH)]
    with as_policy(force_n) as policy:
        return swing_trials.swing_score(BENCH, policy, trials)


def main(name, seed, cap_s, goal_s):
    """The CPU until it first passes every start, and until it also has the goal's median time."""
    model, cap_s = build(name, int(seed)), float(cap_s)
    cpu_s, passing_s, matched = 0.0, math.inf, False
    while cpu_s < cap_s and not matched:
        until_s = min(cap_s, max(FIRST_CHECK_S, GROWTH * cpu_s))
        while cpu_s < until_s:
            started_s = time.process_time()
            model.learn(2048, reset_num_timesteps=False)
            cpu_s += time.process_time() - started_s
        passed, starts, median_s = score(model)
        if passed == starts:
            passing_s, matched = min(passing_s, cpu_s), median_s <= float(goal_s)
    print(json.dumps({"cpu_s": cpu_s, "passing_s": min(passing_s, cpu_s), "matched": matched}))


if __name__ == "__main__":
    main(*sys.argv[1:])
