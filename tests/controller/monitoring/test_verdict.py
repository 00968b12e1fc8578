"""What the views lead with and what they list, live and in the report."""

import numpy as np
import pytest

from controller import load_policy
from controller.logs.blocks import Event
from controller.logs.reader import Log
from controller.loop.refit import Refit
from controller.loop.trial import Report as TrialReport
from controller.monitoring.events import trials_of
from controller.monitoring.report import Report
from controller.monitoring.watch import Watch
from controller.policies.builtin import policy_for
from controller.policies.facts import shares_in
from controller.policies.laws import mixture
from controller.policies.policy import Policy
from controller.safety.states import Mode
from plant_sim.profile_file import load_profile
from testbed.harness import ROOT, Rigged, changed
from testbed.monitoring import delayed_run, longer_pole, scrape, screen, telemetry, watching

BENCH = load_profile("bench")


def said(rig, **status):
    verdict = watching(rig, **status).verdict()
    return verdict.level, verdict.doing, verdict.advice


def test_a_rig_that_is_not_driven_is_never_called_healthy():
    rig = Rigged("bench", "emulator", real=True, hanging=True).run(10)
    assert said(rig) == ("idle", "Not homed, with the motor off", "Next: run `upright ctl home`.")
    rig.command("home")
    assert said(rig.run(5))[:2] == ("idle", "Homing")

    rig = Rigged("bench", real=True).run(5)
    assert said(rig)[:2] == ("idle", "Disarmed, with the motor off") and "ctl arm" in said(rig)[2]
    rig.command("arm")
    assert said(rig.run(2))[:2] == ("idle", "Waiting to arm, with the motor off")
    rig.run_until(Mode.ARMED)
    rig.command("target", "0.05")
    assert said(rig.run(5)) == ("good", "Balancing at +0.05 m with pid", "Nothing needs doing.")
    rig.command("stop")
    rig.command("stop")
    level, doing, advice = said(rig.run(5))
    assert level == "idle" and doing.startswith("Stopped") and "ctl reset" in advice
    assert sum("stop" in text for _, text in watching(rig).run.events()) == 1
    rig.command("reset")
    assert said(rig.run(2))[0] == "idle"


def test_a_monitor_that_comes_late_knows_of_the_trip():
    rig = Rigged("bench").run(20)
    rig.world.push(2.5)
    rig.run_until(Mode.FAULT)
    assert said(rig)[0] == "bad" and "arm again by itself" in said(rig)[2]
    assert "then run `upright ctl reset`" in said(rig, simulated=False)[2]
    rig.run_until(Mode.ARMED)
    watch = Watch("")
    watch.update(telemetry(rig.run(50), since=rig.tick - 5), 1.0)
    assert watch.verdict().level == "bad" and "s ago: angle" in screen(watch)
    assert "1 trip " in screen(watch) and "fault: angle" in screen(watch)


def test_an_end_is_not_a_hang_but_an_unconfirmed_brake_is_named():
    watch = watching(Rigged().run(5), ended=True, motor_off=True)
    watch.update([], 200.0)
    assert watch.summary()["health"] == "ended" and not watch.summary()["problems"]
    assert "did not confirm the brake" in screen(watching(Rigged().run(5), ended=True))


def test_the_budget_is_the_steps_share_of_the_period(cli, tmp_path):
    rig = delayed_run(100, policy=dict.fromkeys(range(100), 8))
    log, watch = rig.save(tmp_path / "a.log"), watching(rig)
    for summary in cli.json("report", log), watch.summary():
        assert summary["budget_share"] == pytest.approx(0.41, abs=0.005)
    for text in cli("report", log)[1], screen(watch):
        assert "41% of the 20 ms budget" in text


def test_the_report_says_how_the_run_ended(cli, tmp_path):
    stopped = Rigged().run(50)
    stopped.command("stop")
    for words, rig in {
        "Balanced for 1.0 s of 2.0 s, and was stopped by the operator": stopped.run(50),
        "Never armed in 1.0 s": Rigged(real=True).run(50),
    }.items():
        assert cli("report", rig.save(tmp_path / "a.log"))[1].splitlines()[0] == words


def test_a_knock_is_no_change_of_the_plant(cli, tmp_path):
    rig = Rigged("bench", "emulator", explore=1, faults=["push=3@4"]).run(600)
    summary = cli.json("report", rig.save(tmp_path / "a.log"))
    assert summary["trips"] == 1 and not summary["plant_changes"]


def test_a_trucks_drives_are_routine():
    rig, watch, levels = Rigged("truck"), Watch(""), set()
    for _ in range(150):
        watch.update(telemetry(rig.run(1), since=rig.tick - 2), 1.0)
        levels |= {watch.verdict()[:2]} if rig.tick > 3 else set()
        assert "fault" not in watch.facts()["mode"]
    assert rig.machine.episode > 2 and levels == {("good", "Reversing with pid")}
    assert len(watch.run.events()) == 2
    watch.run.trace["trailer"] -= 2 * np.pi
    assert abs(watch.run.values()["trailer"]) <= 180


def test_a_refitted_profile_is_the_one_that_judges(cli, tmp_path):
    dead_band_v = 1.0  # which the logged forces then include
    truth = changed(longer_pole(BENCH), motor={"dead_band_v": dead_band_v}, limits={"force_n": 6.0})
    rig = Rigged("bench", truth=changed(truth, motor={"dead_band_v": 0.0}), explore=1).run(250)
    drive, band_n = rig.world.drive, dead_band_v * BENCH.motor.force_n_v
    rig.world.drive = lambda now_us, n: drive(now_us, np.sign(n) * max(0.0, abs(n) - band_n))
    watch = watching(rig)
    assert watch.summary()["plant_changed"]
    rig.command("disarm")
    assert not rig.controller.refit("true.toml", Refit(truth, rig.header.margins))
    rig.command("load", "pid", policy_for("pid", truth))
    rig.command("arm")
    since = rig.tick - 1
    watch.update(telemetry(rig.run(400), since), 100.0)
    assert rig.armed and not watch.summary()["plant_changed"] and "±6" in screen(watch)
    changes = cli.json("report", rig.save(tmp_path / "a.log"))["plant_changes"]
    assert [change["raised"] for change in changes] == [True, False]


def test_each_experts_share_is_that_of_the_states_visited(tmp_path):
    """Two experts are one LQR, and the second's gate is 0.05 m from the centre."""
    gains = policy_for("lqr", BENCH).weights[:4]
    centres, values = np.array([[0.0] * 4, [0.05, 0, 0, 0]]), np.zeros((2, 4, 4))
    weights = mixture.pack(np.array([900.0, 0, 0, 0]), centres, [gains] * 2, np.ones(2), values)
    rig = Rigged("bench", explore=1).run(100)
    assert not watching(rig).run.shares()
    rig.command("load", "two", Policy.build("srv-moe", "mixture", BENCH, weights))
    x = rig.run(150).rows()["x"][100:]
    expected = np.mean(1 / (1 + np.exp(900 * 0.05 * (0.025 - abs(x)))))
    watch, report = watching(rig), Report(Log(rig.save(tmp_path / "a.log")), plotted=True)
    [steps] = report.steps_by_expert.values()
    assert scrape(watch)["expert_ratio 2"] == pytest.approx(expected)
    assert steps / 150 == pytest.approx([1 - expected, expected], abs=0.01)
    assert f"{expected:.0%}" in screen(watch)


@pytest.mark.parametrize(
    "name", ["learning/compensated-1", "learning/integrating-1", "policies/srv-1"]
)
def test_every_kind_of_mixture_has_shares(name):
    policy = load_policy(ROOT / f"tests/controller/{name}.policy")
    shares = shares_in(policy, np.random.default_rng(0).normal(0, 1, (50, 4)))
    assert shares.sum(axis=1) == pytest.approx(1) and shares.std(axis=0).max() > 0.01


def test_the_learning_curve_follows_promotions_and_starts_again_with_a_stranger():
    def trial(name, outcome, ratio):
        report = TrialReport(name, outcome, "", 5, 0.95, 1, 1, ratio, ratio and 1.5 * ratio)
        return Event(50, "trial", report.describe())

    events = [trial("a: worse", "better", 0.5), Event(51, "load", "a: worse")]
    events += [trial("b", "dropped", None), trial("c", "better", 0.6), Event(52, "load", "c")]
    events += [trial("d", "better", 0.6), Event(53, "load", "mine"), trial("e", "worse", 1.2)]
    trials = trials_of(events, 0.02)
    assert [each.incumbent for each in trials] == [1, 0.5, 0.5, 0.3, 1]
    assert [each.name for each in trials if each.promoted] == ["a: worse", "c"]
    assert trials[-1][2:5] == ("worse", 1.2, 1.8)
