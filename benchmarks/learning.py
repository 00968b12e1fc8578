"""Learning and identification from many seeds, on upright's own simulator.

    python -m benchmarks.learning [online] [cartpole] [bench] [detuned] [rigs] [identify] [SEEDS]

Logs are made in this process, by the daemon's own tick on virtual time. Nothing was tuned on the
seeds or rigs used here.
"""

import sys
import time
from collections import Counter

import numpy as np

from benchmarks.common import scratch
from controller.identification.excitation import excitation
from controller.identification.identify import identify, sampled
from controller.identification.model import parameters_of
from controller.learning.from_logs import candidates, retraining
from controller.learning.lstd import from_simulator
from controller.learning.trainers import learner_for
from controller.logs.reader import Log
from controller.policies.builtin import lqr, pid
from controller.policies.policy import Policy
from controller.simulation.evaluation import TEST_STEPS, evaluate, held_out_starts, score
from controller.simulation.rollout import loop_of
from plant_sim.errors import UprightError
from plant_sim.profile_file import load_profile
from testbed.harness import Rigged, changed

SEEDS = range(20)
MINUTE = 3000
CARTPOLE, BENCH = load_profile("cartpole"), load_profile("bench")
# Multiples of the built-in K_P, K_I, K_D, lean per metre and lean per m/s.
DETUNING = (0.7, 3.0, 1.0, 0.5, 0.85, 1.0)
EMULATOR_LATENCY_S = 0.0038


def recorded(profile, seed, link="emulator", explore=1.0, **options):
    rig = Rigged(profile, link, explore=explore, seed=seed, **options).run(MINUTE)
    return [Log(rig.save(FOLDER / "minute.log"))]


def studied(profile, seed, **options):
    return retraining.study(recorded(profile, seed, **options), profile, seed)


def retrained(study, kind="srv-moe", method=None):
    return retraining.retrain(study, learner_for(kind, method))


def over_the_wire(policy, profile):
    loop = loop_of(profile, latency_s=EMULATOR_LATENCY_S)
    return score(loop, policy, held_out_starts(profile), TEST_STEPS)


def show(name, scores, rival, extra=""):
    ratios = np.array([each.cost for each in scores]) / rival.cost
    held = np.array([each.passed == each.starts for each in scores])
    print(
        f"  {name:<46}{held.sum()} of {len(held)} hold, {np.sum(held & (ratios <= 1))} at no more "
        f"cost; ratio {np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f}) {extra}",
        flush=True,
    )


def words(results):
    return dict(Counter(result.verdict.word for result in results))


def online_seeds():
    for profile, seeds in ((CARTPOLE, range(100)), (BENCH, SEEDS)):
        from_simulator.train(profile, 0)
        started_s = time.process_time()
        trained = [from_simulator.train(profile, seed) for seed in seeds]
        cpu_ms = 1e3 * (time.process_time() - started_s) / len(seeds)
        steps = max(each.plant_steps for each in trained)
        scores = [evaluate(each.policy, profile) for each in trained]
        rival = evaluate(pid(profile), profile)
        show(profile.name, scores, rival, f"{steps} steps, {cpu_ms:.1f} ms of CPU each")


def cartpole():
    rival = evaluate(pid(CARTPOLE), CARTPOLE)
    for link in ("sim", "emulator"):
        results = [retrained(studied(CARTPOLE, seed, link=link, explore=2.0)) for seed in SEEDS]
        show(link, [evaluate(each.policy, CARTPOLE) for each in results], rival, words(results))


def bench():
    rival = evaluate(pid(BENCH), BENCH)
    print(f"  pid costs {rival.cost:.5f}")
    show("lqr", [evaluate(lqr(BENCH), BENCH)], rival)
    studies = [studied(BENCH, seed) for seed in SEEDS]
    results = [retrained(study) for study in studies]
    show("as written", [evaluate(each.policy, BENCH) for each in results], rival, words(results))
    wired = [over_the_wire(each.policy, BENCH) for each in results]
    show("as written, with the link's latency", wired, over_the_wire(pid(BENCH), BENCH))
    for kind, method in (("pid-gain", "lstd"), ("srv-moe", "paper")):
        others = [retrained(study, kind, method) for study in studies]
        scores = [evaluate(each.policy, BENCH) for each in others]
        show(f"{kind} by {method}", scores, rival, words(others))
    for experts in (4, 1):
        for cancel in (True, False):
            tuning = candidates.TUNINGS[0]._replace(experts=experts)
            policies = [candidates.mixture(each.experience, tuning, cancel) for each in studies]
            name = f"first tuning alone, {experts} experts" + ", friction push" * cancel
            show(name, [evaluate(policy, BENCH) for policy in policies], rival)


def detuned():
    policy = Policy.build("pid", "pid", BENCH, pid(BENCH).weights * DETUNING)
    rival = evaluate(policy, BENCH)
    print(f"  gains {np.round(policy.weights[:5], 4).tolist()} cost {rival.cost:.5f}")
    results = [retrained(studied(BENCH, seed, policy=policy)) for seed in SEEDS]
    show("as written", [evaluate(each.policy, BENCH) for each in results], rival, words(results))


def random_rig(seed):
    rng = np.random.default_rng(seed)
    cart, pole, length, drag, grip = (2 ** rng.uniform(-1, 1, 5)).tolist()
    return changed(
        BENCH,
        cart={
            "mass_kg": BENCH.cart.mass_kg * cart,
            "viscous_n_s_m": BENCH.cart.viscous_n_s_m * drag,
            "dry_friction_n": BENCH.cart.dry_friction_n * grip,
        },
        pole={
            "mass_kg": BENCH.pole.mass_kg * pole,
            "centre_of_mass_m": BENCH.pole.centre_of_mass_m * length,
            "inertia_kg_m2": BENCH.pole.inertia_kg_m2 * pole * length**2,
        },
        motor={"delay_s": rng.uniform(0, 0.02)},
        sensors={"pole_counts_per_turn": int(rng.integers(1024, 4097))},
    )


def rigs():
    results, fell, ratios = [], 0, []
    for seed in SEEDS:
        rig = random_rig(seed)
        try:
            result = retrained(studied(rig, seed))
        except UprightError as error:
            print(f"  rig {seed}: {error}")
            continue
        results.append(result)
        scores = evaluate(result.policy, rig), over_the_wire(result.policy, rig)
        fell += result.verdict.servable and any(each.passed < each.starts for each in scores)
        ratios.append(scores[1].cost / over_the_wire(pid(rig), rig).cost)
        expected = result.verdict.ratio
        print(
            f"  rig {seed}: {result.verdict.word}, expected {expected:.2f}, true {ratios[-1]:.2f}"
        )
    print(f"  {words(results)}; {fell} written policies fell; median ratio {np.median(ratios):.2f}")


def identification():
    """The controller believes `bench` throughout; the emulator is another rig each time."""
    names, errors = ("cart_kg", "viscous_n_s_m", "dry_friction_n", "delay_s"), []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        cart, length, drag, grip, delay = rng.uniform(0.8, 1.25, 5).tolist()
        offset_deg = 0.15 * int(rng.integers(-3, 4))  # whole counts, as the emulator rounds it
        truth = changed(
            BENCH,
            cart={"mass_kg": 0.37 * cart, "viscous_n_s_m": 8 * drag, "dry_friction_n": 0.3 * grip},
            pole={"centre_of_mass_m": 0.18 * length, "inertia_kg_m2": 0.0012 * length**2},
            motor={"delay_s": 0.006 * delay},
            sensors={"angle_offset_deg": offset_deg},
        )
        options = {"policy": excitation(BENCH), "explore": BENCH.exploration, "truth": truth}
        logs = recorded(BENCH, seed, **options)
        found = identify(sampled(logs, BENCH), BENCH.period_s, BENCH, imported=False).values
        true = parameters_of(truth)
        shares = [getattr(found, name) / getattr(true, name) for name in names]
        errors.append([*np.subtract([*shares, found.length / length], 1) * 100])
        errors[-1].append(np.degrees(found.offset_rad) - offset_deg)
    worst = np.abs(errors).max(axis=0)
    for name, error in zip((*names, "length"), worst, strict=False):
        print(f"  {name:<16}worst error {error:.2f}%")
    print(f"  {'angle offset':<16}worst error {worst[-1]:.3f}°")


PARTS = {
    "online": online_seeds,
    "cartpole": cartpole,
    "bench": bench,
    "detuned": detuned,
    "rigs": rigs,
    "identify": identification,
}

if __name__ == "__main__":
    SEEDS = range(next((int(word) for word in sys.argv[1:] if word.isdigit()), len(SEEDS)))
    with scratch() as FOLDER:
        for part in [word for word in sys.argv[1:] if not word.isdigit()] or PARTS:
            print(part, flush=True)
            PARTS[part]()
