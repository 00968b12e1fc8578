"""`--method lstd` for scheduled PIDs and for the truck: natural actor-critic in the simulator."""

from dataclasses import replace

import numpy as np

from controller.learning.srv.clustering import place_rbfs
from controller.learning.srv.environments import Best, PoleEnvironment, TruckEnvironment, explore
from controller.learning.srv.natural import Step, improve
from controller.learning.srv.networks import Architecture, Gains, Networks
from controller.learning.trainers import Trained
from controller.policies.laws import srv
from controller.policies.network import BLEND
from plant_sim.actuator import actuator_of
from plant_sim.profile import CartPole, Truck

MIXTURE = Architecture(groups=1, experts=6, centres=12, mixing=BLEND, mirrored=True)
LINEAR = replace(MIXTURE, experts=1, centres=1)
TRUCK_GAINS = Gains(k_p=12.0, k_p_span=12.0, k_d=0.0, k_d_span=1.0)
POLE_STEP = Step(discount=0.999, critic_decay=0.9, actor_decay=0.98, size=0.003, damping=1e-2)
TRUCK_STEP = Step(discount=1.0, critic_decay=0.9, actor_decay=0.95, size=0.06, damping=3e-3)
# Narrower than the paper's RBFs, so that the gates can tell near the goal from far.
SHARPNESS = 3.0


def new_networks(
    profile: CartPole | Truck, architecture: Architecture, rng: np.random.Generator
) -> Networks:
    """Silent experts under gates that already differ. The critic is kept outside the policy."""
    networks = Networks(profile, architecture, rng, spread=1.0)
    networks.nets[:, networks.shape.experts_at :] = 0.0
    networks.weights[srv.CRITICAL] = False
    return networks


def pole_gains_networks(profile: CartPole, rng: np.random.Generator) -> Networks:
    """A schedule that starts as the fixed PID."""
    gains = Gains.around_fixed(profile)
    return new_networks(profile, replace(MIXTURE, experts=4, centres=8, gains=gains), rng)


def train_pole_gains(profile: CartPole, seed: int) -> Trained:
    rng = np.random.default_rng(seed)
    env, networks = PoleEnvironment(profile, rng, duration=19), pole_gains_networks(profile, rng)
    starts = rng.permutation(env.recoverable_starts(400))
    checks, starts = starts[: len(starts) // 4], starts[len(starts) // 4 :]
    # Enough to move a cart that dry friction holds.
    noise = 0.01 + actuator_of(profile).cart.dry_friction_n / profile.action_limit
    best = Best(lambda policy: env.judge(policy, checks, episodes=4), method="lstd", seed=seed)
    place_rbfs(networks, explore(env, networks.policy, starts[:30], noise).rows, rng, SHARPNESS)
    best.offer(networks)
    for n, size in enumerate(np.geomspace(0.3 * noise, 0.05 * noise, 18)):
        episodes = explore(env, networks.policy, rng.choice(starts, 20), noise, paired=True)
        improve(networks, replace(POLE_STEP, size=size), episodes)
        if n % 3 == 2:
            best.offer(networks)
    return Trained(best.policy, env.plant_steps)


def train_truck_gains(profile: Truck, seed: int) -> Trained:
    env = TruckEnvironment(profile, np.random.default_rng(seed))
    networks = new_networks(profile, replace(MIXTURE, gains=TRUCK_GAINS), env.rng)
    place_rbfs(networks, explore(env, networks.policy, env.starts(200), 0.02).rows, env.rng, 6.0)
    checks = env.starts(500)
    best = Best(lambda policy: env.judge(policy, checks), method="lstd", seed=seed)
    best.offer(networks)
    kept = networks.weights.copy()
    for n, noise in enumerate(np.geomspace(0.02, 0.005, 90)):
        step = replace(TRUCK_STEP, size=noise, hitch_cost=0.01)
        improve(networks, step, explore(env, networks.policy, env.starts(50), noise, paired=True))
        # A PID that saturates is easily upset, so a pair of steps that does harm is taken back.
        if n % 2:
            if best.offer(networks):
                kept[:] = networks.weights
            networks.weights[:] = kept
    return Trained(best.policy, env.plant_steps)


def train_truck(profile: Truck, seed: int, architecture: Architecture = MIXTURE) -> Trained:
    env = TruckEnvironment(profile, np.random.default_rng(seed))
    networks, linear = new_networks(profile, architecture, env.rng), _straighten(env)
    networks.experts(srv.ACTION)[:] = linear.experts(srv.ACTION)
    visited = explore(env, linear.policy, env.starts(200), 0.1)
    place_rbfs(networks, visited.rows, env.rng, SHARPNESS)
    checks = env.starts(500)
    best = Best(lambda policy: env.judge(policy, checks), method="lstd", seed=seed)
    schedule = np.geomspace((0.1, TRUCK_STEP.size, 0.05), (0.02, 0.015, 0.002), 120)
    for n, (noise, size, pose_cost) in enumerate(schedule):
        step = replace(TRUCK_STEP, size=size, pose_cost=pose_cost, hitch_cost=0.05)
        improve(networks, step, explore(env, networks.policy, env.starts(50), noise, paired=True))
        if n % 3 == 2:
            best.offer(networks)
    return Trained(best.policy, env.plant_steps)


def _straighten(env: TruckEnvironment) -> Networks:
    """One linear expert, taught on short drives near the line to keep the truck from folding.

    Once folded a truck hardly moves, which is a local optimum. A learner that finds it restarts.
    """
    step = replace(TRUCK_STEP, damping=1e-3, pose_cost=1.0, hitch_cost=3.0)
    full_length = env.steps
    for _ in range(8):
        networks = new_networks(env.profile, LINEAR, env.rng)
        for progress in np.linspace(0, 1, 60):
            env.steps = 1 + int(full_length * (0.04 + 0.3 * progress))
            starts = env.starts(30)
            starts[:, 1:] *= 0.1 + 0.4 * progress
            starts[:, 3] += env.rng.uniform(-0.3, 0.3, len(starts))
            improve(networks, step, explore(env, networks.policy, starts, 0.15, paired=True))
        env.steps = full_length
        if np.median(explore(env, networks.policy, env.starts(30), 0.0).endings) > -0.5:
            break
    return networks
