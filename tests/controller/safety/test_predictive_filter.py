import json
import subprocess
import sys

import numpy as np
import pytest

from controller.policies.builtin import policy_for
from controller.safety.predictive_filter import filter_of, recoverable
from controller.safety.states import Mode
from controller.simulation.adversaries import adversaries
from controller.simulation.evaluation import held_out_starts, score
from controller.simulation.margins import derive_margins
from controller.simulation.rollout import loop_of, roll_out
from plant_sim.errors import UprightError
from plant_sim.profile_file import load_profile
from testbed.harness import Rigged, cached_margins, changed, environment
from testbed.stress import CASES, assault

CARTPOLE = load_profile("cartpole")


@pytest.mark.parametrize("case", CASES)
def test_no_hostile_policy_breaks_the_envelope(case):
    result = assault(CASES[case], 40_000)
    assert result["breaches"] == 0 and result["interventions"] > 10_000


def test_without_the_filter_each_of_them_does():
    for policy, explore_n in adversaries(CARTPOLE).values():
        assert roll_out(loop_of(CARTPOLE), policy, np.zeros(4), 1000, explore_n).fell


@pytest.mark.parametrize("name", ["pid", "lqr"])
def test_good_policies_can_be_armed_at_every_test_start_and_hold_it(name):
    safety = filter_of(CARTPOLE, cached_margins(CARTPOLE, "sim"))
    starts = held_out_starts(CARTPOLE)
    assert all(recoverable(safety, tuple(start)) for start in starts)
    assert score(loop_of(CARTPOLE, safety), policy_for(name, CARTPOLE), starts, 2000).passed == 32


def test_margins_follow_the_stated_uncertainty():
    # The search is chaotic in the last bit of its inputs, so it runs apart from all other tests.
    program = (
        "from testbed.stress import CASES; from controller.simulation.margins import margins_for\n"
        "print([list(margins_for(CASES[case], 'sim')) for case in ('exact', 'uncertain')])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment())
    exact, doubted = json.loads(printed)
    # Missed ticks alone cost an exact plant a little of its angle.
    assert exact[0] == 0.99 and exact[1] > 0.93 and exact[2] == 1 and max(doubted[:3]) < 0.93


def test_a_plant_that_cannot_be_defended_is_refused():
    hopeless = changed(CASES["uncertain"], motor={"delay_s": 0.1}, sensors={"pole_noise_deg": 5.0})
    with pytest.raises(UprightError, match="no safety margin"):
        derive_margins(hopeless, False, 0.0)


@pytest.mark.parametrize("link", ["sim", "emulator"])
@pytest.mark.parametrize("plant", ["cartpole", "bench"])
@pytest.mark.parametrize("name", ["constant", "sign-flipped", "runaway"])
def test_the_served_loop_filters_counts_and_logs(plant, link, name):
    rig = Rigged(plant, link, adversaries(load_profile(plant))[name].policy).run(600)
    rows = rig.rows()
    assert rig.stats.trips == 0 and np.abs(rows["raw_x"]).max() < rig.profile.limits.travel_m
    changed_ = rows["force_sent"] != rows["force_requested"]
    assert rig.stats.interventions == rows["filtered"].sum() == changed_.sum() > 100


@pytest.mark.parametrize("plant", ["cartpole", "bench"])
@pytest.mark.parametrize("burst", [1, 2])
def test_missed_ticks_that_the_watchdog_tolerates_do_not_drop_the_pole(plant, burst):
    rig = Rigged(plant, "emulator", explore=20).run(5)
    for gap in np.random.default_rng(0).integers(1, 12, 200).tolist():
        rig.stall(burst).run(gap)
    assert rig.stats.missed == 200 * burst and rig.stats.trips == 0


def test_arming_is_refused_where_the_backup_could_not_recover():
    rig = Rigged()
    rig.world.state = (2.3, 0.0, 0.15, 0.0)
    assert rig.run(50).machine.mode is Mode.DISARMED
    assert "backup could not recover" in rig.controller.obstacle
    rig.world.state = (2.3, 0.0, -0.05, 0.0)
    assert rig.run(1).armed
