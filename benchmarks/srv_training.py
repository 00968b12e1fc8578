"""Train with the defaults from many seeds, and score each policy on the test starts.

python -m benchmarks.srv_training paper|pid-gain|truck [SEEDS] [PLANT]
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from controller.learning.docking import evaluate_docking
from controller.learning.srv import training
from controller.learning.trainers import Trained, trainer_for
from controller.policies.builtin import pid
from controller.simulation.evaluation import evaluate
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole, Truck
from plant_sim.profile_file import load_profile


def spread(values: list[float]) -> str:
    if not values:
        return "none"
    return "median {1:.4g} ({0:.4g} to {2:.4g})".format(*np.percentile(values, [0, 50, 100]))


def train_all(trainer: Callable[[int], Trained], seeds: int) -> list[Trained]:
    runs, cpu_s = [], []
    for seed in range(seeds):
        started_s = time.process_time()
        try:
            runs.append(trainer(seed))
        except UprightError as error:
            print(f"  seed {seed}: {error}")
        cpu_s.append(time.process_time() - started_s)
    print(f"  CPU s: {spread(cpu_s)}; plant steps: {spread([run.plant_steps for run in runs])}")
    return runs


def pole(profile: CartPole, kind: str, method: str | None, seeds: int) -> None:
    runs = train_all(partial(trainer_for(profile, kind, method), profile), seeds)
    scores, fixed = [evaluate(run.policy, profile) for run in runs], evaluate(pid(profile), profile)
    ratios = [score.cost / fixed.cost for score in scores if score.passed == score.starts]
    print(f"  {len(ratios)} of {seeds} seeds hold every start:", *(s.passed for s in scores))
    print(f"  their cost over the fixed PID's: {spread(ratios)}")
    print(f"  no higher than it in {sum(ratio <= 1 + 1e-9 for ratio in ratios)}")


def truck(profile: Truck, seeds: int) -> None:
    trainers: dict[str, Callable[[int], Trained]] = {
        "constant PID": lambda _: Trained(pid(profile), 0),
        "srv-moe": partial(training.train_truck, profile),
        "pid-gain": partial(training.train_truck_gains, profile),
        "one linear expert": partial(training.train_truck, profile, architecture=training.LINEAR),
    }
    for name, trainer in trainers.items():
        print(name)
        runs = train_all(trainer, seeds)
        for yard in ("standard", "hard"):
            scores = [evaluate_docking(run.policy, profile, yard) for run in runs]
            print(
                f"  {yard}: docked % {spread([100 * s.passed / s.starts for s in scores])};",
                f"median miss cm {spread([100 * s.median_miss_m for s in scores])};",
                f"jack-knifes % {spread([100 * s.jack_knifes / s.starts for s in scores])}",
                flush=True,
            )


def main(what: str, seeds: str = "30", plant: str = "cartpole") -> None:
    profile = load_profile("truck" if what == "truck" else plant)
    if isinstance(profile, Truck):
        truck(profile, int(seeds))
    elif what == "paper":
        pole(profile, "srv-moe", "paper", int(seeds))
    else:
        pole(profile, what, None, int(seeds))


if __name__ == "__main__":
    main(*sys.argv[1:])
