import msgspec
import numpy as np
import pytest

from controller import Policy, load_policy, load_profile
from controller.learning.srv.clustering import place_rbfs
from controller.learning.srv.networks import Architecture, Networks
from controller.policies import facts, file
from controller.policies.builtin import policy_for
from controller.policies.laws import mixture
from testbed.harness import ROOT, Rigged

BENCH = load_profile("bench")
SAMPLES = sorted((ROOT / "tests").rglob("*-1.*"))


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_every_stored_sample_is_described(cli, path):
    kinds = {".policy": "policy", ".log": "log", ".tdnet": "TD network", ".toml": "profile"}
    found = cli.json("inspect", path)
    assert cli("inspect", path)[1].startswith(f"type: {kinds[path.suffix]}\n")
    if found.get("law") in ("mixture", "compensated", "integrating", "predictions", "srv"):
        assert sum(expert["share"] for expert in found["experts"]) == pytest.approx(1)


def test_shares_are_the_experts_parts_in_the_action(cli):
    path = ROOT / "tests/samples/mixture-1.policy"
    policy, found = load_policy(path), cli.json("inspect", path)
    gains = np.array([list(expert["gains"].values()) for expert in found["experts"]])
    states = np.random.default_rng(1).normal(0, list(found["gate_widths"].values()), (3000, 4))
    shares = facts.expert_shares(policy.weights, states)
    actions = [policy.call(policy.weights, policy.memory, tuple(s), 0.0) for s in states.tolist()]
    np.testing.assert_allclose((shares * (states @ gains.T)).sum(axis=1), actions, atol=1e-9)
    shown = [expert["share"] for expert in found["experts"]]
    assert shown == pytest.approx(shares.mean(axis=0), abs=0.02)


def test_a_pids_smoothing_and_quiet_band_are_shown(cli, tmp_path):
    weights = np.append(policy_for("pid", BENCH).weights[:6], [0.25, 0.5])
    Policy.build("pid", "pid", BENCH, weights).save(tmp_path / "a.policy")
    assert cli.json("inspect", tmp_path / "a.policy")["output"] == {
        "smoothing": 0.25,
        "quiet_n": 0.5,
    }


def test_experts_with_one_gate_share_by_their_curvature():
    gains, values = np.arange(8.0).reshape(2, 4), np.zeros((2, 4, 4))
    weights = mixture.pack(np.array([1, 1, 1, 0]), np.zeros((2, 4)), gains, [1, 3], values)
    data = Policy.build("mine", "mixture", BENCH, weights).to_bytes()
    experts = facts.policy_facts(data, "mine")["experts"]
    assert [expert["share"] for expert in experts] == pytest.approx([0.25, 0.75])
    assert experts[1]["gains"] == {"x": 4, "x_dot": 5, "theta": 6, "theta_dot": 7}


@pytest.mark.parametrize("plant", ["cartpole", "truck"])
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_papers_mixture_acts_by_one_of_the_experts_shown(plant, mirrored):
    rng = np.random.default_rng(0)
    states = rng.normal(0, 0.02, (50, 4))
    networks = Networks(load_profile(plant), Architecture(mirrored=mirrored), rng, 1.0)
    place_rbfs(networks, states, rng)
    policy = Policy.build("srv-moe", "srv", load_profile(plant), networks.policy.weights)
    experts = facts.policy_facts(policy.to_bytes(), "mine")["experts"]
    gains = np.array([list(expert["gains"].values()) for expert in experts])
    for a, b, c, d in states.tolist():
        action = policy.call(policy.weights, policy.memory, (a, b, c, d), 0.0)
        assert min(abs(gains @ (a, b, c, d - c * (plant == "truck"), 1) - action)) < 1e-9


def test_a_law_with_no_reader_is_probed_and_one_from_a_later_release_is_named(monkeypatch):
    policy = policy_for("lqr", BENCH)
    monkeypatch.delitem(facts._READERS, "linear")
    found = facts.policy_facts(policy.to_bytes(), "lqr")
    assert list(found["gains_at_zero"].values()) == pytest.approx(policy.weights)
    found = facts.policy_facts(file.encode(msgspec.structs.replace(policy.stored, law="new")), "")
    assert (found["law"], found["runs"], found["weights"]) == ("new", False, 4)


def test_a_log_shows_its_policies_events_and_damage_as_text(cli, tmp_path):
    rig = Rigged("bench").run(100)
    noted = Policy.build("lqr", "linear", BENCH, policy_for("lqr", BENCH).weights, by="\x1b[2J\nme")
    rig.command("load", "\x1b]0;new\x07", noted)
    log = rig.run(100).save(tmp_path / "named.policy")
    found = cli.json("inspect", log)
    assert (found["plant"], found["rows"], found["episodes"]) == ("bench", 200, 1)
    assert found["seconds"] == pytest.approx(4) and not any(found["damage"].values())
    assert [(each["tick"], each["law"]) for each in found["policies"]] == [
        (0, "pid"),
        (99, "linear"),
    ]
    assert {"tick": 99, "name": "load", "detail": "\x1b]0;new\x07"} in found["events"]
    text = cli("inspect", log)[1]
    assert "by [2Jme" in text and "\x1b" not in text

    data = bytearray(log.read_bytes())
    data[len(data) // 3] ^= 1
    log.write_bytes(data[:-5])
    damage = cli.json("inspect", log)["damage"]
    assert damage["lost_rows"] == 25 and damage["damaged_bytes"] and damage["truncated"]


def test_other_files_get_one_line(cli, tmp_path):
    assert cli.json("inspect", "bench")["cost"]["angle"] == 5
    assert "no file" in cli.error("inspect", tmp_path / "absent")
    assert "a folder" in cli.error("inspect", tmp_path)
    (tmp_path / "a").write_bytes(b"\xff\xfe")
    assert "is no policy, log" in cli.error("inspect", tmp_path / "a")
    (tmp_path / "a").write_bytes(policy_for("pid", BENCH).to_bytes()[:-1])
    assert "damaged" in cli.error("inspect", tmp_path / "a")
