"""Learning, acting and simulating, beside stable-baselines3, least squares and Gymnasium."""

import statistics
import timeit

import gymnasium
import numpy as np
import typer

from benchmarks.common import compare, interleave, peer, row, scratch, upright, wall_s
from benchmarks.peers.riccati import least_squares
from controller import load_policy
from controller.policies.policy import Policy
from controller.simulation.rollout import loop_of, roll_out
from plant_sim.profile_file import load_profile

PEERS = ("ars", "ppo", "sac")  # The first is the best on this task.


def act_us(policy: Policy) -> float:
    """With a numpy array, as the peers get one."""
    state = np.array([0.1, 0.0, 0.01, 0.0])
    return min(timeit.repeat(lambda: policy.act(state), number=20_000)) / 20_000 * 1e6


def gymnasium_steps(policy: Policy, steps: int) -> None:
    env = gymnasium.make("CartPole-v1").unwrapped
    state, _ = env.reset(seed=0)
    for _ in range(steps):
        force = policy.act(state)
        env.force_mag = abs(force)
        state = env.step(int(force > 0))[0]


def main(seeds: int = 5, rival: list[str] = PEERS[:1]) -> None:
    with scratch() as folder:
        upright("train", "--out", folder / "warm-up")
        ours, theirs = [], {name: [] for name in rival}
        for seed in range(seeds):
            path = folder / f"{seed}.policy"
            run = upright("train", "--out", path, "--seed", seed)
            if upright("evaluate", path)["passed"] != 32:
                raise SystemExit(f"seed {seed} does not hold the test starts")
            ours.append(run | {"act_us": act_us(load_policy(path))})
            for name in rival:
                theirs[name].append(peer("learners", name, seed))

        def median(name: str, key: str) -> float:
            return statistics.median(run[key] for run in theirs[name])

        for name, runs in theirs.items():
            held = f"{sum(run['held'] for run in runs)} of {seeds} seeds reach 32/32"
            figures = f"{median(name, 'steps'):,.0f} steps", f"{median(name, 'cpu_s'):.3g} s"
            row(name.upper(), *figures, held)
        for what, our_key, key, unit in (
            ("Plant steps to 32/32", "plant_steps", "steps", ""),
            ("CPU to 32/32", "cpu_s", "cpu_s", "s"),
            ("`policy.act`", "act_us", "predict_us", "µs"),
        ):
            best = min(rival, key=lambda name, key=key: median(name, key))
            figures = [run[our_key] for run in ours], [run[key] for run in theirs[best]]
            compare(f"{what}, beside {best.upper()}", *figures, unit)

        plain = [least_squares(seed) for seed in range(seeds)]
        for what, key, unit in (("Plant steps", "plant_steps", ""), ("CPU", "cpu_s", "s")):
            figures = ([run[key] for run in side] for side in (ours, plain))
            compare(f"{what} to 32/32, beside least squares and Riccati", *figures, unit)

        best = min(rival, key=lambda name: median(name, "cpu_s"))
        whole = [
            (
                wall_s(upright, "train", "--out", folder / f"again-{seed}", "--seed", seed),
                wall_s(peer, "learners", best, seed, run["steps"]),
            )
            for seed, run in enumerate(theirs[best])
        ]
        what = f"`upright train`, whole process, beside {best.upper()}"
        compare(what, *map(list, zip(*whole, strict=True)), "s")

        policy, loop = load_policy(path), loop_of(load_profile("cartpole"))
        per_step = interleave(
            5,
            ours=lambda: wall_s(roll_out, loop, policy, (1, 0, 0.1, 0), 30_000) / 0.03,
            theirs=lambda: wall_s(gymnasium_steps, policy, 30_000) / 0.03,
        )
        compare("A closed-loop step, beside Gymnasium", *per_step.values(), "µs")


if __name__ == "__main__":
    typer.run(main)
