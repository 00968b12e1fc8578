import math

import numpy as np
import pytest

from controller import UprightError, evaluate, load_policy, load_profile, train
from controller.learning.swing_up import training
from controller.learning.swing_up.actor import BATCH, SATURATION_PRICE, improve
from controller.policies.builtin import pid
from controller.policies.laws import swing
from controller.policies.policy import Policy
from controller.safety.states import Mode
from controller.simulation.swing import swing_out
from controller.simulation.swing_policies import swing_policy_for
from controller.simulation.swing_trials import (
    guarded_loop,
    moving_start,
    possible_loops,
    swing_score,
)
from testbed.harness import ROOT, Rigged, cached_swing

BENCH = load_profile("bench")
SAMPLES = ROOT / "tests/samples"
HANGING = (0.0, 0.0, math.pi, 0.0)
SCALES = [7.5, 0.1, 0.4, 6.0]


@pytest.fixture(scope="module")
def learned():
    return train("bench", task="swing-up")


@pytest.fixture(scope="module")
def loop():
    return guarded_loop(BENCH)


def test_the_mixture_swings_up_from_every_start_and_sooner_than_energy(learned):
    ours, theirs = (
        evaluate(each, BENCH, steps=100) for each in (learned, cached_swing("energy", BENCH))
    )
    assert ours.passed == theirs.passed == ours.starts
    assert ours.median_s < 0.75 * theirs.median_s < 5


def test_it_recovers_a_swinging_or_spinning_pole_on_flawed_plants(learned, loop):
    rng = np.random.default_rng(7)
    trials = [(each, moving_start(BENCH, rng)) for each in possible_loops(BENCH, loop, 40, rng)]
    assert swing_score(BENCH, learned, trials, 2.0).passed == 40


def test_the_compiled_swing_takes_as_long_as_the_daemon(learned, loop):
    rig = Rigged(BENCH, no_hand=True, swing_up=learned)
    rig.run_until(Mode.SWINGING)
    compiled = swing_out(loop, learned, pid(BENCH), rig.world.state, 2.0)
    assert rig.run_until(Mode.ARMED) * BENCH.period_s == pytest.approx(compiled.swing_s, abs=0.1)
    assert compiled.passed and rig.run(100).armed


def test_a_catch_that_is_then_dropped_does_not_pass(learned, loop):
    idle = Policy.build("idle", "linear", BENCH, np.zeros(4))
    caught = swing_out(loop, learned, idle, HANGING, 0.0)
    dropped = swing_out(loop._replace(angle_rad=0.01), learned, idle, HANGING, 2.0)
    assert caught.passed and not dropped.passed and dropped.swing_s == caught.swing_s


def test_a_pole_at_rest_gets_full_force_even_where_the_experts_cancel():
    timid = Policy.build("swing-up", "swing", BENCH, SCALES + [0.0] * swing.BLOCK)
    assert abs(timid.act(HANGING)) == 7.5
    assert timid.act((0.0, 0.0, 2.8, 0.0)) == 0


@pytest.mark.parametrize("plant", ["bench", "stepper"])
def test_experts_that_would_damp_the_pole_cannot_keep_it_at_rest(plant):
    profile, weights = load_profile(plant), SCALES + [0.0] * swing.BLOCK
    weights[swing.HEADER + swing.WIDTH + swing.FEATURES.index("theta_dot")] = -50.0
    damper = Policy.build("swing-up", "swing", profile, weights)
    swung = swing_out(guarded_loop(profile), damper, pid(profile), HANGING, 0.0, 2.0)
    assert swung.height > -math.cos(math.radians(8))


def test_the_actor_moves_each_weight_against_the_laws_own_gradient():
    rng, state = np.random.default_rng(0), (0.03, -0.1, 2.0, 1.5)
    weights = np.append(SCALES, rng.normal(0, 0.3, 3 * swing.BLOCK))

    def loss(values):
        share = Policy.build("swing-up", "swing", BENCH, values).act(state) / SCALES[0]
        return share + SATURATION_PRICE * math.atanh(share) ** 2 / 2

    nudges = 1e-6 * np.eye(len(weights))[swing.HEADER :]
    slopes = [loss(weights + nudge) - loss(weights - nudge) for nudge in nudges]
    moved, seen = weights.copy(), swing.features_of(weights, np.array([state] * BATCH))[1]
    improve(moved, seen, np.ones((BATCH, 9)), np.array([0.01]))
    assert (weights - moved)[swing.HEADER :] == pytest.approx(0.01 * np.sign(slopes), rel=1e-3)


def test_a_policy_that_does_not_swing_up_is_not_written(cli, tmp_path, monkeypatch):
    timid = Policy.build("swing-up", "swing", BENCH, SCALES + [0.0] * swing.BLOCK)
    monkeypatch.setattr(training, "train", lambda profile, seed: (timid, 0))
    monkeypatch.setattr(training, "JUDGING_STARTS", 2)
    out = tmp_path / "swing.policy"
    error = cli.error("train", "--task", "swing-up", "--plant", "bench", "--out", out)
    assert "from 0 of 2 trial starts" in error and not out.exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"task": "swing"}, "choose balance or swing-up"),
        ({"logs": ["run.log"]}, "upright identify"),
        ({"kind": "pid-gain"}, "drop --kind"),
        ({"method": "paper"}, "drop --kind and --method"),
        ({"plant": "truck"}, "needs a cart-pole"),
    ],
)
def test_training_refuses_what_makes_no_sense(options, cause):
    with pytest.raises(UprightError, match=cause):
        train(**{"task": "swing-up"} | options)


@pytest.mark.parametrize(
    ("name", "plant", "cause"),
    [
        ("pid", "bench", "balances, and cannot swing"),
        (SAMPLES / "pid-1.policy", "cartpole", "balances, and cannot swing"),
        (SAMPLES / "swing-1.policy", "cartpole", "was made for plant 'bench'"),
        ("energy", "truck", "needs a cart-pole"),
    ],
)
def test_only_a_swing_up_policy_for_this_plant_is_served(name, plant, cause):
    with pytest.raises(UprightError, match=cause):
        swing_policy_for(str(name), load_profile(plant))


@pytest.mark.parametrize(
    ("name", "actions"),
    [
        ("swing", [-7.4482124, -7.4944721, 6.0558902]),
        ("energy", [-1.0708438, -5.2116084, 2.9254311]),
    ],
)
def test_a_stored_policy_acts_as_it_did(name, actions):
    policy = load_policy(SAMPLES / f"{name}-1.policy")
    states = [(0.05, 0.1, 2.0, -3.0), (-0.02, -0.2, -0.6, 3.5), (0.0, 0.1, 0.3, -2.0)]
    assert policy.swings and [policy.act(state) for state in states] == pytest.approx(actions)


def test_the_commands_score_and_describe_a_stored_policy(cli):
    path = SAMPLES / "swing-1.policy"
    score = cli.json("evaluate", path, "--plant", "bench")
    assert score["passed"] == score["starts"] == 20 and 2 < score["median_s"] < 4
    shares = [expert["share"] for expert in cli.json("inspect", path)["experts"]]
    assert len(shares) == 16 and sum(shares) == pytest.approx(1)
    assert "theta_dot" in cli("inspect", path)[1]
    shaping = cli.json("inspect", SAMPLES / "energy-1.policy")["energy_shaping"]
    assert shaping["fall_rate_hz"] == pytest.approx(BENCH.fall_rate_hz)
