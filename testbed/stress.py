"""Hostile policies and random fault schedules, for the tests and at length for the benchmarks."""

import random

import numpy as np

from controller.logs.reader import Log
from controller.loop.replay import Replay, compare
from controller.policies.builtin import policy_for
from controller.safety.predictive_filter import filter_of, recoverable
from controller.safety.states import Mode
from controller.simulation.adversaries import adversaries, outages, varied
from controller.simulation.rollout import loop_of, roll_out, with_plant
from plant_sim.profile_file import load_profile
from referee.rigs import draw_braking
from testbed.harness import Rigged, cached_margins, changed
from testbed.refereed import profile_for, refereed

CASES = {
    "exact": load_profile("cartpole"),
    "uncertain": changed(
        load_profile("cartpole"),
        uncertainty={"mass": 0.2, "length": 0.2},
        motor={"delay_s": 0.02},
        sensors={"exact": False, "cart_noise_m": 0.001, "pole_noise_deg": 0.1},
    ),
    "bench": load_profile("bench"),
}
EPISODE_STEPS = 1000


def assault(profile, steps, seed=1):
    """Hostile policies through the filter, on plants, starts and noise that did not set its
    margins. Half of the plants are at the extremes of the uncertainty, and half of the runs miss
    ticks."""
    rng = np.random.default_rng(seed)
    safety = filter_of(profile, cached_margins(profile, "sim"))
    loop, hostile, runs = loop_of(profile, safety), list(adversaries(profile).values()), []
    while len(runs) * EPISODE_STEPS < steps:
        start = tuple(rng.uniform(-1, 1, 4) * profile.scale * (1, 0, 1, 0))
        if not recoverable(safety, start):
            continue
        errors = rng.uniform(-1, 1, 4)
        truth = varied(profile, *(np.sign(errors) if rng.random() < 0.5 else errors).tolist())
        policy, explore_n = hostile[len(runs) % len(hostile)]
        policy.weights[-1] = rng.integers(1, 60) if policy.weights[-1] < 1e6 else 1e12
        noise = int(rng.integers(1000, 2**32))
        missed = outages(profile, EPISODE_STEPS, noise) * (rng.random() < 0.5)
        plant = with_plant(loop, truth)
        runs.append(roll_out(plant, policy, start, EPISODE_STEPS, explore_n, noise, missed=missed))
    return {
        "steps": sum(run.steps for run in runs),
        "breaches": sum(run.fell for run in runs),
        "interventions": sum(run.interventions for run in runs),
        "peak_travel": max(run.peak_travel for run in runs),
        "peak_angle": max(run.peak_angle for run in runs),
    }


def draft(mass, motor, length):
    """`bench` as a careless owner might describe it: each argument is a multiple of the truth."""
    return changed(
        CASES["bench"],
        cart={"mass_kg": 0.37 * mass},
        motor={"torque_n_m_a": 0.1336 * motor},
        pole={"centre_of_mass_m": 0.18 * length, "inertia_kg_m2": 0.0012 * length**2},
        limits={"force_n": min(7.5, 7.5 * motor)},
    )


def harassed(truth, profile, steps, seed):
    """Hostile policies on a referee rig, through the daemon's logic. Returns the run.

    They take turns with `pid`, and the rig is often armed afresh, so that many an attack meets a
    filter that has yet to notice what its model lacks.
    """
    rng, rig = random.Random(seed), refereed(truth, profile, seed=seed)
    hostile, calm = list(adversaries(profile).values()), policy_for("pid", profile)
    per_s, left = round(1 / profile.period_s), steps
    while left > 0:
        if not rig.armed or rng.random() < 0.3:
            _set_up(rig)
        if rng.random() < 0.2:
            rig.controller.explore = 0.0
            rig.command("load", "pid", calm)
            rig.run(rng.randrange(4 * per_s))
        policy, rig.controller.explore = rng.choice(hostile)
        rig.command("load", "hostile", policy)
        ticks = min(left, rng.randrange(per_s, 6 * per_s))
        rig.run(ticks).values.clear()
        left -= ticks
    return rig


def sudden_stops(seed, events, truth=None, profile=None):
    """Hostile policies on a referee rig, each cut off by a dead link or a stop at a random moment.

    Odd seeds have flaws. The rig is up to 5% off its profile, and a third of the poles are knocked.
    A `truth` that is given is behind a board. Returns the true score; a
    profile that the daemon refuses raises.
    """
    rng, link = random.Random(seed), "emulator" if truth else "external"
    truth = truth or draw_braking(seed, scale=None if seed % 2 else 0.0)
    profile = profile or profile_for(truth, error_seed=seed)
    rig = refereed(truth, profile, link=link, seed=seed)
    hostile = list(adversaries(profile).values())
    per_s = round(1 / profile.period_s)
    for _ in range(events):
        policy, explore_n = rng.choice(hostile)
        rig.controller.explore = explore_n
        rig.command("load", "hostile", policy)
        _set_up(rig)
        rig.run(rng.randrange(1, 3 * per_s))
        if rng.random() < 1 / 3:
            rig.world.push(rng.uniform(-0.15, 0.15) * profile.fall_rate_hz)
            rig.run(rng.randrange(per_s // 2))
        if rng.random() < 0.3:
            rig.cycle.halt()
        # The pole swings and the cart coasts for this long, with no word from the daemon.
        rig.stall(3 * per_s).run(1)
        rig.values.clear()
    return rig.world.score


def _set_up(rig):
    """Lift the pole and arm, from another start if the daemon will not have this one."""
    for _ in range(20):
        rig.command("stop")
        rig.world.lift()
        rig.command("reset")
        if rig.controller._steps_lost:  # A knock has been taken for that.
            rig.command("home")
            rig.command("disarm")
        rig.stall(round(0.6 / rig.profile.period_s)).run(4).command("arm")
        if rig.run(2).armed:
            return
    raise AssertionError(rig.controller.obstacle)


def random_faults(rng, seconds):
    sizes = {
        "drop": 0.01, "insert": 0.01, "flip": 0.01, "lose": 0.2, "text": 1, "delay": 0.03,
        "batch": 0.03, "reboot": 1, "unplug": 1, "drift": 0.05, "push": 2,
    }  # fmt: skip
    plain = ["freeze-cart", "freeze-pole", "reverse-cart", "reverse-pole"]
    faults = [name for name in ("wrap", "boot") if rng.random() < 0.3]
    for name in rng.sample([*sizes, *plain], rng.randint(1, 4)):
        value = f"={rng.uniform(0, sizes[name]):.5f}" if name in sizes else ""
        faults.append(f"{name}{value}@{rng.uniform(0, seconds) + 3.3 * ('boot' in faults):.3f}")
    return faults


def soak(seed, folder, ticks=400):
    """One random schedule of faults, stalls and orders on a real rig. Returns what went wrong."""
    rng = random.Random(seed)
    profile = load_profile(rng.choice(["cartpole", "bench"]))
    faults = random_faults(rng, ticks * profile.period_s)
    hostile = rng.choice([None, None, *adversaries(profile).values()])
    policy, explore = hostile or ("pid", 1.0)
    rig = Rigged(profile, "emulator", policy, explore=explore, seed=seed, faults=faults, real=True)
    drives, drive = [], rig.world.drive
    rig.world.drive = lambda now_us, force: (drives.append((rig.tick, force)), drive(now_us, force))
    problems, ran, last_drive = set(), 0, 0
    while rig.tick < ticks:
        chance = rng.random()
        if chance < 0.01:
            rig.stall(rng.choice([1, 2, 3, 30]))
        elif chance < 0.013:
            rig.command(rng.choice(["stop", "disarm"]))
        elif chance < 0.1 and rig.machine.age > 60:
            rig.command("reset")
        if not rig.machine.arming:
            rig.command("arm")
        rig.run(1)
        ran, last_drive = ran + 1, drives[-1][0] if drives else 0
        if rig.plant.interlock.driving and rig.tick - last_drive > 4:
            problems.add("the motor ran on past the timeout")

    log = Log(rig.save(folder / f"{seed}.log"))
    rows = log.rows()
    by_tick = dict(zip(rows["tick"].tolist(), rows, strict=True))
    for tick, force in drives:
        if abs(force) > profile.limits.force_n:
            problems.add("a force beyond the limit")
        # A command reaches the board while the tick after its own is being asked for.
        row = by_tick.get(max((t for t in range(tick - 31, tick) if t in by_tick), default=-1))
        if row is None or abs(row["force_sent"] - force) > 1e-3:
            problems.add("a force that was not the answer to the last sample")
        elif row["mode"] not in (Mode.ARMED, Mode.FAULT):
            problems.add("a force while disarmed")
    if rig.world.farthest_m >= profile.cart.end_stop_m:
        problems.add("the cart hit the end stop")
    if len(rows) != ran or log.loss():
        problems.add("a record was lost")
    if compare(Replay(log)).mismatches:
        problems.add("replay differs")
    log.path.unlink()
    return [
        f"seed {seed}, {profile.name}, {faults}: {problem}" for problem in sorted(problems)
    ], rig
