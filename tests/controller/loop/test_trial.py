"""Measured trials: their statistics on made-up costs, and their spells on the daemon's logic."""

from itertools import chain, cycle

import numpy as np
import pytest

from controller.logs.reader import Log
from controller.loop import trial
from controller.loop.experiments import Order
from controller.loop.replay import Replay, compare
from controller.loop.trial import RISK, Trial
from controller.policies.builtin import lqr, pid
from controller.policies.law import SIGMA
from controller.policies.policy import Policy
from controller.safety.states import Mode
from controller.simulation.adversaries import adversaries
from plant_sim.errors import UprightError
from plant_sim.profile_file import load_profile
from testbed.harness import Rigged
from tests.controller.logs.segments import in_segments

BENCH = load_profile("bench")
SECOND = 50


def made_up(cost_of, transient=None):
    """A whole trial. `cost_of` gets whether the candidate is on, and the spell's number."""
    run, spell = Trial(BENCH, "new"), 0
    while run.outcome == "running":
        cost = cost_of(run.trying, spell)
        run.add(transient(run.trying) if transient else cost, run.spell_steps // 4)
        run.add(cost, run.spell_steps)
        spell += 1
    return run.report()


@pytest.mark.parametrize(("ratio", "least", "most"), [(1.0, 0, RISK), (0.3, 0.7, 1)])
def test_how_often_noisy_costs_are_called_better(ratio, least, most):
    rng = np.random.default_rng(0)
    reports = [
        made_up(lambda trying, _: 0.01 * rng.gamma(3) * (ratio if trying else 1))
        for _ in range(400)
    ]
    assert least <= np.mean([report.outcome == "better" for report in reports]) <= most
    assert all(each.ratio < each.ratio_high < 1 for each in reports if each.outcome == "better")


@pytest.mark.parametrize(("ratio", "least", "most"), [(1.0, 0, RISK), (0.35, 0.55, 1)])
def test_costs_of_a_rig_that_either_sticks_or_hunts(ratio, least, most):
    rng = np.random.default_rng(0)

    def cost(trying, _):
        return rng.gamma(8) * (1e-3 if rng.random() < 0.6 else 1e-5) * (ratio if trying else 1)

    reports = [made_up(cost) for _ in range(200)]
    assert least <= np.mean([report.outcome == "better" for report in reports]) <= most
    bounds = [report.ratio_high for report in reports if report.ratio_high]
    assert np.mean(np.array(bounds) < ratio) <= RISK


def test_a_rig_that_happens_to_stick_under_the_incumbent_at_first_does_not_end_the_trial():
    theirs = chain([1e-4] * 4, cycle([0.004, 0.005]))
    ours = chain([0.003, 1e-5, 1e-5], cycle([0.001]))
    report = made_up(lambda trying, _: next(ours if trying else theirs))
    assert report.outcome == "better"


def test_rare_bursts_count_in_full():
    """Cheaper in three spells of four, and dearer on the whole."""
    ours = cycle([0.006, 0.006, 0.006, 0.025])
    assert made_up(lambda trying, _: next(ours) if trying else 0.01).outcome != "better"


def test_neither_a_drift_nor_the_transient_after_a_swap_makes_a_winner():
    assert made_up(lambda _, spell: 0.1 - 0.002 * spell).outcome != "better"
    report = made_up(lambda *_: 0.01, transient=lambda trying: 0.0 if trying else 0.02)
    assert (report.outcome, report.ratio) == ("undecided", 1)


@pytest.fixture
def brief(monkeypatch):
    """Spells of about two seconds."""
    monkeypatch.setattr(trial, "SPELL", 14)
    monkeypatch.setattr(trial, "SETTLING", 8)


def trying(candidate, **options):
    """A rig in the first tick of the candidate's first spell."""
    rig = Rigged(BENCH, **options).run(30)
    rig.cycle.experiments.try_policy(candidate)
    while not rig.run(1).cycle.experiments.trying:
        pass
    return rig


def finished(rig):
    while rig.cycle.experiments.running:
        rig.run(1)
    return rig.cycle.experiments.asked.report()


def replays(rig, tmp_path):
    result = compare(Replay(Log(rig.save(tmp_path / "a.log"))))
    return result.mismatches == result.unchecked == 0


def test_a_better_policy_is_found_so_and_every_segment_replays(brief, tmp_path):
    nervous = Policy.build("lqr", "linear", BENCH, 3 * lqr(BENCH).weights)
    rig = trying(pid(BENCH), policy=nervous)
    report = finished(rig.run(20).stall(2))
    assert report.outcome == "better" and report.ratio < report.ratio_high < 1
    assert rig.controller.policy is nervous and not rig.run(2).rows()["k_p"][-1]
    assert np.mean(rig.rows()["k_p"] > 0) == pytest.approx(0.45, abs=0.05)
    assert replays(rig, tmp_path)
    segments = in_segments(rig, tmp_path / "b.log")
    assert compare(Replay(Log(segments[len(segments) // 2]))).mismatches == 0


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        (adversaries(BENCH)["constant"].policy, "its cost rose"),
        (Policy.build("lqr", "linear", BENCH, [0, 0, 0, 0]), "its cost rose"),
        (Policy.build("pid", "pid", BENCH, [1e308, 1e308, 0, 0, 0, 1]), "non-finite"),
    ],
)
def test_a_bad_candidate_is_dropped_within_two_seconds(brief, candidate, reason, tmp_path):
    rig = trying(candidate)
    report = rig.run(2 * SECOND).cycle.experiments.asked.report()
    assert report.outcome == "dropped" and reason in report.reason
    assert rig.run(SECOND).armed and not rig.stats.trips and not rig.controller.demoted
    assert replays(rig, tmp_path)


def test_both_policies_are_stirred_alike_whatever_their_own_sigma(brief):
    timid = lqr(BENCH)
    rig = trying(timid)
    timid.memory[SIGMA] = 0.2
    assert set(rig.run(20).rows()["sigma"]) == {0, trial.STIR_SHARE * BENCH.limits.force_n}


def test_a_slow_candidate_is_dropped_and_the_incumbent_stays(brief):
    rig, now_ns = trying(candidate := lqr(BENCH)), [0]
    call, rig.cycle._budget_ns, rig.cycle._clock_ns = candidate.call, 1e7, lambda: now_ns[0]

    def slow(*arguments):
        now_ns[0] += 11_000_000
        return call(*arguments)

    candidate.call = slow
    assert "budget" in rig.run(4).cycle.experiments.asked.report().reason
    assert not rig.controller.demoted


def test_a_fall_drops_the_candidate_only_in_its_own_spell(brief, tmp_path):
    rig = trying(lqr(BENCH), swing_up="energy")
    experiments = rig.cycle.experiments
    while experiments.trying:
        rig.run(1)
    rig.world._attended = False
    rig.world.push(4.0)
    rig.run_until(Mode.SWINGING)
    rig.run_until(Mode.ARMED)
    while not rig.run(1).cycle.experiments.trying:
        assert experiments.running
    rig.world.push(4.0)
    assert rig.run(10).stats.trips == 2 and experiments.asked.outcome == "dropped"
    assert replays(rig.run(20), tmp_path)


def test_a_trial_on_a_rig_that_never_comes_back_has_a_deadline(brief):
    rig = trying(lqr(BENCH))
    rig.link.tamper = lambda sample: None
    assert "did not balance" in finished(rig.run(5).stall(10_000)).reason


@pytest.mark.parametrize("order", [("load", "mine", lqr(BENCH)), ("disarm",), ("stop",)])
def test_an_operators_order_ends_a_trial_at_once(brief, order, tmp_path):
    rig = trying(pid(BENCH), policy="lqr")
    tick = rig.run(3).tick
    rig.command(*order)
    assert rig.cycle.experiments.asked.outcome == "interrupted"
    k_p = rig.run(10).rows()["k_p"]
    assert k_p[tick - 1] and not k_p[tick:].any() and replays(rig, tmp_path)


def test_spells_end_by_the_controllers_own_deadline():
    rig = Rigged(BENCH, policy="lqr").run(30)
    rig.command("candidate", "pid", pid(BENCH))
    rig.command("spell", "until tick 39")
    rig.command("explore", "0.5 N until tick 49")
    rows = rig.run(40).rows()
    assert np.flatnonzero(rows["k_p"]).tolist() == list(range(30, 40))
    assert np.flatnonzero(rows["sigma"]).tolist() == list(range(30, 50))


def test_the_learner_yields_to_the_operator_and_cannot_promote_without_a_win():
    rig = Rigged(BENCH)
    experiments = rig.cycle.experiments
    with pytest.raises(UprightError, match="not balancing"):
        experiments.try_policy(lqr(BENCH))
    rig.run(30)
    with pytest.raises(UprightError, match="no candidate has beaten"):
        experiments.obey(Order("promote"))
    with pytest.raises(UprightError, match="another policy"):
        experiments.obey(Order("explore", policy_id=1))
    with pytest.raises(UprightError, match="made for plant"):
        experiments.try_policy(lqr(load_profile("cartpole")))
    experiments.obey(Order("explore", seconds=10, noise_n=1))
    rig.run(5).cycle.experiments.try_policy(lqr(BENCH))
    assert np.count_nonzero(rig.run(9).rows()["sigma"]) == 5
    with pytest.raises(UprightError, match="busy"):
        experiments.obey(Order("explore"))
    experiments.abandon()
    assert experiments.asked.outcome == "running"
