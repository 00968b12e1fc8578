import pickle

import msgspec
import numpy as np
import pytest

from controller import load_policy
from controller.learning.from_logs import candidates, ensemble, retraining, search, verdict
from controller.learning.from_logs.observer import Observed
from controller.learning.from_logs.verdict import word_for
from controller.learning.starts import CHOOSING_STARTS, JUDGING_STARTS
from controller.learning.trainers import learner_for
from controller.learning.training import train
from controller.logs.reader import Log
from controller.logs.writer import write_log
from controller.policies.builtin import pid
from controller.policies.design import lqr_gains
from controller.policies.policy import Policy
from controller.recordings import recording as recordings
from controller.simulation.evaluation import evaluate, held_out_starts
from plant_sim import simulator
from plant_sim.errors import UprightError
from plant_sim.profile_file import load_profile, save_profile
from referee.rigs import BENCH as REFEREES_BENCH
from referee.rigs import flawed
from testbed.harness import Rigged, changed
from testbed.refereed import make_log, profile_for, true_cost
from tests.controller.learning.minutes import (
    BENCH,
    CONVENTIONS,
    bench_log,
    bench_minute,
    foreign_csv,
)
from tests.controller.logs.segments import in_segments


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return bench_log(tmp_path_factory.mktemp("minute") / "bench.log")


@pytest.fixture(scope="module")
def study(log):
    return retraining.study([Log(log)], BENCH, 0)


@pytest.fixture
def quick(monkeypatch):
    """One tuning, a short search and short trials, for tests that are about something else."""
    monkeypatch.setattr(candidates, "TUNINGS", candidates.TUNINGS[:1])
    monkeypatch.setattr(search, "ROUNDS", 1)
    monkeypatch.setattr(search, "TRIED", 6)
    monkeypatch.setattr(search, "FINAL_RIGS", 3)
    monkeypatch.setattr(verdict, "SPAN", 100)


def linear(factors):
    return Policy.build("lqr", "linear", BENCH, lqr_gains(BENCH) * factors)


def judged(study, policy):
    return verdict.judge(policy, linear(1), "lqr", study.ensemble, study.held_out, BENCH)


def test_a_minute_on_the_bench_beats_the_pid_that_made_it(cli, log, tmp_path):
    result = cli.json("train", "--from", log, "--out", tmp_path / "p")
    assert (result["verdict"], result["rival"], result["plant_steps"]) == ("better", "pid", 0)
    ours, theirs = (evaluate(p, BENCH, 10_000) for p in (load_policy(tmp_path / "p"), pid(BENCH)))
    assert ours.passed == 6 and ours.cost < 0.95 * theirs.cost


@pytest.mark.parametrize("link", ["sim", "emulator"])
def test_a_minute_on_the_papers_plant_holds_table_2(cli, tmp_path, monkeypatch, link):
    log = Rigged(link=link, explore=2, seed=42).run(3000).save(tmp_path / "a.log")
    monkeypatch.delattr(simulator.Simulator, "sample")
    assert cli.json("train", "--from", log, "--out", tmp_path / "p")["verdict"] == "same"
    assert evaluate(load_policy(tmp_path / "p"), load_profile("cartpole"), 3000).passed == 32


def test_the_learner_knows_nothing_of_the_profiles_dynamics(tmp_path):
    # Exact sensors and no delay leave the estimator, which does use the profile, nothing to add.
    truth = load_profile("cartpole")
    wrong = changed(truth, cart={"mass_kg": 3.0, "viscous_n_s_m": 5.0, "dry_friction_n": 1.0})
    log = Rigged(truth, explore=2, filtered=False).run(1000).save(tmp_path / "a.log")
    informed, misled = (
        next(candidates.mixtures(retraining.study([Log(log)], each, 0).experience))
        for each in (truth, wrong)
    )
    assert misled.weights == pytest.approx(informed.weights, rel=1e-3, abs=1e-4)
    learned, designed = (evaluate(each, truth, 300) for each in (misled, pid(wrong)))
    assert learned.passed == 32 and learned.cost < designed.cost


def test_an_offset_pushes_lost_frames_and_a_wrong_profile_are_survived(tmp_path, caplog):
    truth = changed(BENCH, cart={"mass_kg": 0.45}, sensors={"angle_offset_deg": 0.7})
    faults = ["lose=0.01", *(f"push={0.25 * (-1) ** n}@{1 + 4 * n}" for n in range(10))]
    rig = Rigged(BENCH, "emulator", explore=1, seed=43, truth=truth, faults=faults, filtered=False)
    study = retraining.study([Log(rig.run(2000).save(tmp_path / "a.log"))], BENCH, 0)
    result = retraining.retrain(study, learner_for("srv-moe", None))
    assert result.verdict.servable and "reads about +0.7" in caplog.text
    served = Rigged(BENCH, "emulator", result.policy, truth=truth, explore=0.3, filtered=False)
    assert abs(served.run(1000).rows()["x"][700:].mean()) < 0.003

    def settled_cost(policy):
        """Once the estimator has found the offset."""
        rows = Rigged(BENCH, "emulator", policy, truth=truth).run(2000).rows()[700:]
        shares = rows["x"] / 0.13, rows["theta"] / BENCH.limits.angle_rad, rows["force"] / 7.5
        return np.mean(np.square(shares), axis=1) @ (1, 5, 0.3)

    assert settled_cost(result.policy) < settled_cost("pid")


@pytest.mark.parametrize(
    ("factors", "word", "phrase"),
    [
        ((1, 1, 1, 1), "same", "about the same as lqr: 1.00"),
        ((1, 0.75, 1, 1), "worse", "WORSE than lqr"),
        ((1, 0.3, 1, 1), "falls", "expected to fall"),
    ],
)
def test_the_verdict_says_it_plainly(study, quick, factors, word, phrase):
    found = judged(study, linear(factors))
    assert (found.word, found.servable) == (word, word == "same") and phrase in found.describe()


def test_a_wide_range_that_only_just_ends_in_time_is_not_called_the_same():
    assert word_for(0.12, 0.28, 1.04) == "unverified"
    assert (word_for(0.8, 0.9, 1.04), word_for(0.12, 0.28, 0.9)) == ("same", "better")


def test_a_fall_on_the_held_out_model_alone_is_enough(study, quick):
    rigs = [r._replace(model=r.model._replace(viscous_n_s_m=70.0)) for r in study.held_out.rigs]
    other = study._replace(held_out=study.held_out._replace(rigs=rigs))
    assert judged(other, linear(1)).word == "falls"


def test_a_log_that_its_models_do_not_reproduce_verifies_nothing(study, quick):
    found = study.ensemble
    assert found.misfit < 0.05 and found.predicted_cost == pytest.approx(found.logged_cost, rel=0.1)
    for doubtful in (
        study._replace(held_out=None),
        study._replace(held_out=study.held_out._replace(misfit=0.5)),
        study._replace(ensemble=found._replace(logged_cost=2 * found.logged_cost)),
    ):
        assert judged(doubtful, linear(1)).word == "unverified"


def test_an_unexplained_force_widens_the_range_until_nothing_is_known(study, quick):
    doubtful = study._replace(ensemble=study.ensemble._replace(unexplained=0.01))
    sure, unsure = judged(study, linear(1)), judged(doubtful, linear(1))
    assert unsure.ratio_low < sure.ratio_low <= 1 <= sure.ratio_high < unsure.ratio_high
    assert (sure.word, unsure.word) == ("same", "unverified") and "perhaps" in unsure.describe()


def test_a_model_that_lacks_the_rigs_delay_does_not_reproduce_its_log(log):
    sample = retraining.sampled([Log(log)], BENCH)[:1000]
    fit = retraining.identify(sample, 0.02, BENCH, False)
    late = fit._replace(values=fit.values._replace(delay_s=0.03))
    right, wrong = (
        ensemble.ensemble_of(each, sample, BENCH, np.random.default_rng(0)) for each in (fit, late)
    )
    assert wrong.misfit > 5 * right.misfit


@pytest.mark.parametrize("detuned", [False, True])
def test_on_a_flawed_rig_what_is_written_is_truly_no_worse(tmp_path, monkeypatch, quick, detuned):
    monkeypatch.setattr(search, "ROUNDS", 4)
    rig = flawed(REFEREES_BENCH, pivot_n_m=0.0)
    profile = profile_for(rig)
    factors = (0.7, 3, 1, 0.5, 0.85, 1) if detuned else 1
    logged = Policy.build("pid", "pid", profile, pid(profile).weights * factors)
    make_log(rig, policy=logged, seconds=30, explore=1, seed=3, filtered=False, path=tmp_path / "a")
    policy = train(logs=tmp_path / "a", anyway=True)
    new, old = (true_cost(rig, policy=each, filtered=False) for each in (policy, logged))
    assert policy.verdict.ratio_low / 2 < new / old < policy.verdict.ratio_high
    if detuned:
        assert policy.verdict.word == "better" and new < 0.5 * old
    else:
        assert new < 1.15 * old or not policy.verdict.servable


def test_no_start_that_chooses_or_judges_is_near_a_test_start():
    for profile in (BENCH, load_profile("cartpole")):
        used = np.vstack([CHOOSING_STARTS, JUDGING_STARTS])
        apart = used[:, None] - held_out_starts(profile) / profile.scale
        assert np.abs(apart).max(axis=2).min() > 0.15  # 2 cm or 1.8° on `bench`


def test_a_policy_expected_to_fall_is_written_only_on_request(
    cli, log, tmp_path, monkeypatch, study, quick
):
    monkeypatch.setattr(retraining, "study", lambda *_: study)
    monkeypatch.setattr(candidates, "mixtures", lambda _: [linear(0.1)])
    words = "train", "--from", log, "--out", tmp_path / "p"
    assert "not written: the new policy is expected to fall" in cli.error(*words)
    assert not (tmp_path / "p").exists()
    assert cli.json(*words, "--anyway")["verdict"] == "falls" and (tmp_path / "p").exists()


def test_a_worse_policy_is_written_only_on_request(cli, log, tmp_path, monkeypatch, study, quick):
    monkeypatch.setattr(retraining, "study", lambda *_: study)
    monkeypatch.setattr(candidates, "mixtures", lambda _: [linear((1, 0.75, 1, 1))])
    words = "train", "--from", log.parent, "--out", tmp_path / "p"
    assert "not written: WORSE than pid" in cli.error(*words) and not (tmp_path / "p").exists()
    assert cli.json(*words, "--anyway")["verdict"] == "worse" and (tmp_path / "p").exists()


def test_the_library_returns_the_policy_with_its_figures_or_raises(log, monkeypatch, study, quick):
    policy = train(BENCH, seed=1)
    assert (policy.plant_steps, policy.verdict) == (300, None) and isinstance(policy, Policy)
    assert policy.to_bytes() == train(plant="bench", seed=1).to_bytes() != train(BENCH).to_bytes()
    monkeypatch.setattr(retraining, "study", lambda *_: study)
    monkeypatch.setattr(candidates, "mixtures", lambda _: [linear(0.1)])
    with pytest.raises(UprightError, match="refused: the new policy is expected to fall"):
        train(logs=[log])
    policy = pickle.loads(pickle.dumps(train(logs=str(log), anyway=True)))
    assert (policy.verdict.word, policy.transitions) == ("falls", study.transitions)
    for options, cause in (({"logs": []}, "is empty"), ({"seed": -1}, "the seed is -1")):
        with pytest.raises(UprightError, match=cause):
            train(**options)


def test_a_simulated_training_that_holds_no_start_says_why(cli, tmp_path, monkeypatch):
    save_profile(changed(BENCH, cart={"viscous_n_s_m": 300.0}), tmp_path / "slow.toml")
    words = "train", "--out", tmp_path / "p", "--plant"
    error = cli.error(*words, tmp_path / "slow.toml")
    assert "holds 0 of 4" in error and "the plant is the likely cause" in error and "m/s," in error
    monkeypatch.setattr(
        "controller.learning.lstd.from_simulator.train", lambda *_: (linear(0.0), 0)
    )
    assert "the training failed" in cli.error(*words, "bench") and not (tmp_path / "p").exists()
    assert cli.json(*words, "bench", "--anyway") and (tmp_path / "p").exists()


def test_the_rival_is_the_policy_last_in_control_even_in_a_later_segment(tmp_path, caplog):
    rig = Rigged("bench").run(30)
    rig.command("load", "second", linear(1))
    whole = rig.run(100).save(tmp_path / "whole.log")
    last = in_segments(rig, tmp_path / "a.log")[-1]
    earlier = tmp_path / "earlier.log"
    write_log(earlier, rig.header, rig.rows()[:20])
    for paths in ([last], [whole, earlier]):
        assert retraining._rival(list(map(Log, paths)), BENCH)[1] == "second"
    # As the first release wrote a later segment: with none of the events before it.
    write_log(tmp_path / "bare.log", rig.header, rig.rows()[100:])
    assert retraining._rival([Log(tmp_path / "bare.log")], BENCH)[1] == "the built-in pid"
    assert "does not say which policy" in caplog.text


def test_held_out_rows_have_no_part_in_what_is_learned(study, log, tmp_path):
    rows = bench_minute()[1].copy()
    first = np.flatnonzero(rows["mode"] == 2)[0]
    spare = recordings.held_out(next(recordings.read([Log(log)], BENCH, "")), 0.02)
    inside = np.flatnonzero(spare & np.roll(spare, 5) & np.roll(spare, -60))
    rows["force"][first + inside] *= -1
    other = retraining.study([Log(bench_log(tmp_path / "b.log", rows))], BENCH, 0)
    ours, theirs = (each.experience.linear_model.friction_n for each in (study, other))
    assert ours == pytest.approx(theirs, rel=1e-3)
    assert other.held_out.predicted_cost != study.held_out.predicted_cost


def test_many_logs_are_pooled_and_one_without_exploration_is_left_out(
    cli, tmp_path, quick, caplog, study
):
    rows = bench_minute()[1]
    paths = [
        bench_log(tmp_path / f"{n}.log", part) for n, part in enumerate(np.array_split(rows, 6))
    ]
    paths.append(Rigged("bench", filtered=False).run(300).save(tmp_path / "idle.log"))
    result = cli.json("train", *(f"--from={path}" for path in paths), "--out", tmp_path / "p")
    assert result["transitions"] == pytest.approx(study.transitions, abs=40)
    assert result["verdict"] != "falls" and "no exploration: " in caplog.text


def test_an_imported_log_needs_a_profile_and_then_teaches(cli, tmp_path):
    csv, log = foreign_csv(tmp_path / "a.csv", bench_minute()[1]), tmp_path / "a.log"
    cli.json("import", csv, "--out", log, *CONVENTIONS)
    words = "train", "--from", log, "--out", tmp_path / "p"
    assert "`upright identify`" in cli.error(*words)
    assert cli.json(*words, "--plant", "bench")["rival"] == "the built-in pid"
    assert evaluate(load_policy(tmp_path / "p"), BENCH, 2000).passed == 6


@pytest.mark.parametrize(
    ("force", "cause"),
    [
        (lambda rows: 0.0, "command column is all zero"),
        (lambda rows: 7.5 * np.sign(rows["force"]), "only two levels"),
        (lambda rows: 170 * rows["raw_theta"] + 70 * rows["raw_x"], "no exploration"),
        (lambda rows: np.roll(rows["force"], 1), "misaligned"),
        (lambda rows: np.roll(rows["force"], 500), "does not explain"),
    ],
)
def test_a_log_that_cannot_teach_is_refused(cli, tmp_path, force, cause):
    rows = bench_minute()[1][:1000].copy()
    rows["force"] = force(rows)
    log = bench_log(tmp_path / "a.log", rows)
    assert cause in cli.error("train", "--from", log, "--out", tmp_path / "p")


def test_a_run_with_no_exploration_is_told_how_much_suits_its_rig(cli, tmp_path):
    log = Rigged(link="emulator").run(900).save(tmp_path / "a.log")
    assert "--explore 1.5" in cli.error("train", "--from", log, "--out", tmp_path / "p")


def test_short_and_mixed_logs_are_refused(cli, log, tmp_path):
    header, rows = bench_minute()

    def error(*paths, options=()):
        froms = (f"--from={path}" for path in paths)
        return cli.error("train", *froms, "--out", tmp_path / "p", *options)

    def other(**fields):
        write_log(tmp_path / "b.log", msgspec.structs.replace(header, **fields), rows[:9], True)
        return tmp_path / "b.log"

    assert "too few rows" in error(other())
    assert "use logs of one period" in error(log, other(period_s=0.01))
    assert "use logs of one plant" in error(log, other(plant="other"))
    assert "different profiles" in error(log, other(profile=changed(BENCH, cart={"mass_kg": 1.0})))
    assert "needs a cart-pole" in error(other(profile=load_profile("truck")))
    assert "holds no *.log file" in error(tmp_path.parent)
    assert "of plant bench, not cartpole" in error(log, options=("--plant", "cartpole"))
    assert "no --kind" in error(log, options=("--kind", "tree"))
    assert "one of the logs" in cli.error("train", "--from", log, "--out", log, "--overwrite")


@pytest.mark.parametrize("kind", ["srv-moe", "pid-gain"])
def test_logs_teach_the_profiles_own_cost(study, kind):
    smooth = changed(BENCH, cost={"force_change": 30.0, "position": 4.0})
    usual, own = (
        next(learner_for(kind, None)(study.experience._replace(profile=each)))
        for each in (BENCH, smooth)
    )
    assert evaluate(own, smooth, 1000).cost < 0.7 * evaluate(usual, smooth, 1000).cost


def test_pid_gains_are_learned_too(study, quick):
    policy, _, found = retraining.retrain(study, learner_for("pid-gain", None))
    assert (policy.stored.kind, policy.stored.law) == ("pid-gain", "pid") and found.servable
    assert evaluate(policy, BENCH, 5000).cost < evaluate(pid(BENCH), BENCH, 5000).cost


def test_the_papers_rule_starts_from_the_logged_policy_and_learns_from_falls(study):
    learner = learner_for("srv-moe", "paper")
    assert evaluate(next(learner(study.experience)), BENCH, 1000).passed == 6
    data = study.experience.observed.transitions
    wild = data._replace(states=20 * data.states, next_states=20 * data.next_states)
    actions = [
        next(learner(study.experience._replace(observed=Observed(wild, failed)))).act(
            data.states[0]
        )
        for failed in (np.zeros_like(data.cuts), np.roll(data.cuts, -1))
    ]
    assert actions[0] != actions[1]
