"""`run --improve`: the learner in this process, and once as the daemon's child."""

import csv
import os
import signal
from contextlib import ExitStack, closing

import pytest

from controller.commissioning import improve_candidates, improve_link, improve_progress
from controller.commissioning.improve import Interrupted, Learner
from controller.commissioning.improve_candidates import Step
from controller.commissioning.improve_link import DaemonRig
from controller.commissioning.improve_progress import Progress
from controller.daemon import operator_client
from controller.daemon.learner import resumed
from controller.daemon.settings import Settings
from controller.learning.from_logs.search import Adjustment, adjust
from controller.logs.reader import Log
from controller.loop import trial
from controller.loop.replay import Replay, compare
from controller.loop.trial import RISK, Report
from controller.policies.builtin import lqr, pid
from controller.policies.policy import Policy, load_policy
from plant_sim.errors import UprightError
from plant_sim.profile_file import load_profile
from plant_sim.runtime.transport import new_context
from testbed.harness import Rigged, eventually
from testbed.improving import improve
from testbed.live import Live, alive
from tests.controller.logs.segments import in_segments

BENCH = load_profile("bench")
STEPS = "controller.commissioning.improve.STEPS"
# So much gain that it chatters.
NERVOUS = Policy.build("pid", "pid", BENCH, pid(BENCH).weights * (3, 1, 1, 1, 1, 1))


def curve(folder):
    with (folder / "curve.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(trial, "SPELL", 14)
    monkeypatch.setattr(trial, "SETTLING", 8)


def test_a_policy_learned_from_the_log_is_promoted_and_kept(brief, tmp_path, monkeypatch):
    monkeypatch.setattr(improve_candidates, "KINDS", ("pid-gain",))
    rig = improve(Rigged(BENCH, policy=NERVOUS), tmp_path, 80)
    assert rig.cycle.experiments.status()["experiment"] == "exploring"  # with the winner
    [point] = curve(tmp_path)
    assert (point["source"], point["outcome"]) == ("model", "better")
    assert float(point["ratio"]) < 0.5 and float(point["confidence"]) == 1 - RISK / 2
    for name in ("best", point["candidate"]):
        assert load_policy(tmp_path / f"{name}.policy").stored == rig.controller.policy.stored
    assert rig.cycle.experiments.promotions == 1 and not rig.stats.trips
    assert compare(Replay(Log(rig.save(tmp_path / "a.log")))).mismatches == 0


def test_the_rig_is_spared_a_step_that_the_model_expects_to_chatter(tmp_path, monkeypatch):
    monkeypatch.setattr(improve_candidates, "KINDS", ())
    monkeypatch.setattr(STEPS, [Step("wild", Adjustment(overall=1.5))])
    rig = improve(Rigged(BENCH), tmp_path, 42)
    assert rig.cycle.experiments.status()["experiment"] == "resting"


def test_a_quiet_pid_gives_no_small_force_and_any_other_unchanged():
    plain = pid(BENCH)
    quiet = adjust(plain, Adjustment(quiet=0.1), BENCH)
    small, large = (0.0, 0.0, 0.001, 0.0), (0.0, 0.0, 0.02, 0.0)
    assert 0 < plain.act(small) < 0.1 * BENCH.limits.force_n and quiet.act(small) == 0
    plain.reset()
    quiet.reset()
    assert quiet.act(large) == plain.act(large) > 0.1 * BENCH.limits.force_n
    assert adjust(quiet, Adjustment(quiet=-0.5), BENCH).act(small) > 0


def test_measured_costs_alone_improve_a_policy_that_the_operator_loads(
    brief, tmp_path, monkeypatch
):
    monkeypatch.setattr(STEPS, [Step("less overall", Adjustment(overall=-0.3))])
    monkeypatch.setattr(Learner, "_try_built_in", lambda self: None)

    def operator(rig):
        if rig.tick == 250:
            rig.command("load", "mine", NERVOUS)

    rig = improve(Rigged(BENCH), tmp_path, 45, logged=False, meddle=operator)
    point = curve(tmp_path)[0]  # The load has ended the first trial.
    assert (point["trial"], point["source"], point["outcome"]) == ("2", "less overall", "better")
    assert pid(BENCH).weights[0] < rig.controller.policy.weights[0] < NERVOUS.weights[0]
    assert not (tmp_path / "explored.log").exists()


def test_with_no_model_a_policy_that_has_no_steps_still_gets_a_candidate(brief, tmp_path):
    nervous = Policy.build("lqr", "linear", BENCH, 3 * lqr(BENCH).weights)
    rig = improve(Rigged(BENCH, policy=nervous), tmp_path, 35, logged=False)
    assert [(each["source"], each["outcome"]) for each in curve(tmp_path)] == [
        ("profile", "better")
    ]
    assert rig.controller.policy.stored == pid(BENCH).stored


def test_the_risk_against_one_policy_is_bounded_over_restarts_and_so_is_the_curve(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(improve_progress, "KEPT_TRIALS", 3)
    risks = []
    for outcome in ["better"] + ["worse"] * 9:
        progress = Progress(tmp_path)
        name = progress.next_name
        risks.append(progress.stake())
        progress.add(Report(name, outcome, "", 5, 1 - risks[-1]), "model", 0.0, lqr(BENCH))
    assert risks[0] == risks[1] and 0.8 * RISK < sum(risks[1:]) < RISK
    assert [point["trial"] for point in curve(tmp_path)] == ["1", "8", "9", "10"]
    (tmp_path / "progress.json").write_text("{")
    with pytest.raises(UprightError, match="remove it"):
        Progress(tmp_path)


def test_a_run_goes_on_from_the_best_policy_and_has_the_folder_to_itself(tmp_path):
    settings = Settings(improve=str(tmp_path / "new"))
    with ExitStack() as stack:
        assert resumed(settings, stack).policy == "pid"
        with pytest.raises(UprightError, match="a run is using"):
            resumed(settings, stack)
    lqr(BENCH).save(best := tmp_path / "new" / "best.policy")
    with ExitStack() as stack:
        assert resumed(settings, stack).policy == str(best)
        with pytest.raises(UprightError, match="is a file"):
            resumed(Settings(improve=str(best)), stack)
        with pytest.raises(UprightError, match="drop --no-filter"):
            resumed(Settings(improve=str(tmp_path), filter=False), stack)


def test_rows_are_found_in_a_log_whose_start_is_gone(tmp_path, runtime_dir, monkeypatch):
    monkeypatch.setattr(improve_link, "LOG_WAIT_S", 0.1)
    rig = Rigged(BENCH).run(300)
    rig.save(tmp_path / "whole.log")
    in_segments(rig, tmp_path / "a.log")[0].unlink()
    with new_context() as context:
        link = DaemonRig(context, f"ipc://{runtime_dir}/none", tmp_path / "a.log", True)
        assert link.rows(110, 260)[1].tobytes() == rig.rows()[110:261].tobytes()
        with pytest.raises(Interrupted):
            link.rows(110, 400)
    assert not link.logged


def test_lockstep_waits_for_the_learner_whose_death_leaves_the_loop_running(
    cli, tmp_path, runtime_dir, monkeypatch
):
    monkeypatch.setattr(operator_client, "WAIT_MS", 10_000)
    NERVOUS.save(tmp_path / "best.policy")
    with closing(Live(runtime_dir)) as live:
        live.run("--plant", "bench", "--lockstep", "--no-log", "--improve", tmp_path, until=None)
        live.wait(lambda status: status["promotions"])
        assert float(curve(tmp_path)[0]["run_s"]) < 160
        os.kill(learner := live.children()["learner"], signal.SIGKILL)
        status = live.wait(lambda status: not status["learning"])
        assert not status["experiment"] and status["policy"].startswith("trial-")
        eventually(lambda: not alive(learner))

        NERVOUS.save(tmp_path / "mine.policy")
        report = cli.json("ctl", "try", tmp_path / "mine.policy")
        assert report["outcome"] in ("worse", "dropped")
        totals = live.end(code=1)
    assert totals["promotions"] >= 1 and totals["trips"] == totals["missed"] == 0
