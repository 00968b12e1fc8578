"""The Python library, as its page shows it."""

import pydoc
import re
import subprocess
import sys
import traceback

import numpy as np
import pytest

import controller
from controller import UprightError, evaluate, load_profile, read_log, simulate
from controller.logs.reader import Log
from controller.policies.builtin import policy_for
from testbed.harness import ROOT, Rigged, changed, environment

BENCH = load_profile("bench")


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    assert example.count("\n") < 20
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    names["plt"].close()
    assert capsys.readouterr().out.count("held 6 of 6 starts") == 2
    assert (tmp_path / "learned.png").read_bytes().startswith(b"\x89PNG")


def test_every_name_is_listed_and_documented_and_none_is_loaded_early():
    page = pydoc.render_doc(controller, renderer=pydoc.plaintext)
    manual = (ROOT / "docs/python.md").read_text()
    for name in controller.__all__:
        assert name in dir(controller) and f"{name}(" in page and f"`{name}" in manual
    code = "import sys, controller; dir(controller); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], env=environment()).returncode == 0


class Wrapper:
    def __init__(self, policy):
        self.policy, self.resets = policy, 0

    def __call__(self, state):
        return np.array([[self.policy.act(state)]])

    def reset(self):
        self.resets += 1
        self.policy.reset()


@pytest.mark.parametrize("plant", ["bench", "cartpole", "truck"])
def test_a_function_that_wraps_a_policy_gets_its_score(plant, monkeypatch):
    monkeypatch.setattr("controller.learning.docking.TEST_STARTS", 10)
    options = {} if plant == "truck" else {"steps": 200}
    policy = policy_for("pid", load_profile(plant))
    score, wrapper = evaluate(policy, plant, **options), Wrapper(policy)
    assert score.passed > 0
    assert evaluate(wrapper, plant, **options) == score == evaluate(policy.act, plant, **options)
    assert wrapper.resets == score.starts
    assert evaluate(lambda state: 1, plant, **options).passed == 0


def test_names_paths_and_objects_are_one_and_the_same(tmp_path):
    policy = policy_for("pid", BENCH)
    policy.save(tmp_path / "a.policy")
    policy.act((0.01, 0, 0.01, 0))
    memory, score = policy.memory.copy(), evaluate("pid", "bench", steps=100)
    assert (
        evaluate(tmp_path / "a.policy", ROOT / "plant_sim/profiles/bench.toml", steps=100) == score
    )
    assert evaluate(policy, BENCH, steps=100) == score
    assert (policy.memory == memory).all()


def test_the_score_is_in_the_profiles_cost():
    policy = policy_for("lqr", BENCH)
    doubled = changed(BENCH, cost={"position": 2.0, "angle": 10.0, "force": 0.6})
    for each in (policy, lambda state: 0.0):  # The second falls.
        cost = evaluate(each, BENCH, steps=200).cost
        assert evaluate(each, doubled, steps=200).cost == pytest.approx(2 * cost)


@pytest.mark.parametrize("plant", ["bench", "truck"])
@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_error_in_the_function_keeps_its_traceback(plant, error):
    calls = []

    def mine(state):
        calls.append(state)
        raise error

    with pytest.raises(error) as caught:
        evaluate(mine, plant)
    assert traceback.extract_tb(caught.tb)[-1].name == "mine" and len(calls) == 1


@pytest.mark.parametrize("action", [None, np.nan, [1.0, 2.0], "1 N"])
def test_an_action_that_is_no_number_is_named(action):
    with pytest.raises(ValueError, match=r"one number|returned nan"):
        evaluate(lambda state: action)


@pytest.mark.parametrize(
    ("policy", "options", "cause"),
    [
        (3, {}, "function of the state"),
        (policy_for("pid", BENCH), {}, "made for plant 'bench'"),
        ("pid", {"steps": 0}, "whole number"),
        ("pid", {"yard": "hard"}, "only a truck"),
        ("pid", {"plant": "truck", "yard": "easy"}, "standard or hard"),
        ("pid", {"plant": "truck", "steps": 5}, "max_steps"),
    ],
)
def test_what_cannot_be_scored_is_refused(policy, options, cause):
    with pytest.raises(UprightError, match=cause):
        evaluate(policy, **options)


def test_a_simulated_log_is_the_daemons_and_replays(cli, tmp_path):
    log = simulate("pid", "bench", log=tmp_path / "a.log", seconds=2, explore=0.5, seed=3)
    expected = read_log(Rigged("bench", explore=0.5, seed=3).run(100).save(tmp_path / "b.log"))
    assert expected["force"].any() and (read_log(log)["force"] == expected["force"]).all()
    assert Log(log).header.margins == Log(tmp_path / "b.log").header.margins
    assert cli.json("replay", log)["mismatches"] == 0
    with pytest.raises(UprightError, match="already exists"):
        simulate("pid", "bench", log=log)
    with pytest.raises(UprightError, match="seconds"):
        simulate("pid", "bench", log=log, seconds=-1, overwrite=True)
    assert len(read_log(log)) == 100
