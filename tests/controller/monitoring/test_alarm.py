import math

import numpy as np
import pytest

from controller.monitoring.alarm import Alarm
from controller.monitoring.watch import Watch
from plant_sim.profile_file import load_profile
from referee.rigs import BENCH, TUNING_SEEDS, draw, flawed
from testbed.harness import Rigged, changed
from testbed.monitoring import longer_pole, telemetry, weaken
from testbed.refereed import profile_for, run_for

FIVE_SECONDS = 250
everywhere = pytest.mark.parametrize(
    ("plant", "link"), [(p, link) for p in ("cartpole", "bench") for link in ("sim", "emulator")]
)


def changes_of(rig):
    return Alarm(rig.profile).add(rig.rows())


@everywhere
def test_a_longer_pole_is_named_within_five_seconds(plant, link):
    rig = Rigged(plant, link, explore=2, truth=longer_pole(load_profile(plant)))
    (change,) = changes_of(rig.run(FIVE_SECONDS))
    assert change.raised and change.motor == 1
    assert change.pole == pytest.approx(1 / 1.5, abs=0.15)


@everywhere
def test_a_motor_that_weakens_raises_the_alarm_and_mending_it_clears_it(plant, link):
    rig = Rigged(plant, link, explore=2).run(500)
    weaken(rig).run(FIVE_SECONDS)
    del rig.world.drive
    raised, cleared = changes_of(rig.run(500))
    assert 500 < raised.tick < 500 + FIVE_SECONDS < cleared.tick
    assert 0.6 < raised.motor < 0.85 and raised.pole == 1 and "motor" in str(raised)
    assert raised.raised and not cleared.raised


@everywhere
@pytest.mark.parametrize("explore", [0, 2])
def test_it_is_silent_through_knocks_stalls_and_a_slightly_wrong_profile(plant, link, explore):
    profile = load_profile(plant)
    truth = changed(longer_pole(profile, 1.05), cart={"mass_kg": profile.cart.mass_kg * 1.05})
    rig = Rigged(profile, link, explore=explore, truth=truth)
    for spin_rad_s, stall in (0.3, 0), (-0.2, 1), (0.1, 10), (0, 0):
        rig.run(400).stall(stall).world.push(spin_rad_s)
    assert rig.stats.trips and not changes_of(rig)


def test_a_push_that_trips_the_rig_raises_no_alarm():
    rig = Rigged("bench", "emulator", explore=1, faults=["push=3@10"]).run(1200)
    assert rig.stats.trips and rig.armed and not changes_of(rig)


@pytest.mark.parametrize(
    ("rig", "explore"),
    [
        (flawed(BENCH, 0, play_m=1e-4, stretch_m_n=2e-5), 1),
        (flawed(BENCH, 1.5), 1),
        (draw(TUNING_SEEDS[0]), 0),
        (draw(TUNING_SEEDS[19]), 0),
    ],
    ids=["belt", "every flaw", "drawn", "sticky pivot"],
)
def test_it_is_silent_on_a_flawed_rig(rig, explore):
    rigged = run_for(rig, seconds=20, explore=explore)
    assert rigged.stats.armed_steps > rigged.stats.steps / 2 and not changes_of(rigged)


def test_a_sticky_rig_that_starts_to_hunt_has_not_changed():
    seed = TUNING_SEEDS[38]
    rig = run_for(draw(seed), seconds=80, seed=seed)
    assert rig.armed and not changes_of(rig)


def test_flaws_do_not_hide_a_change():
    rig = flawed(BENCH)
    (change,) = changes_of(weaken(run_for(rig, seconds=10, explore=2)).run(FIVE_SECONDS))
    assert change.tick > 500 and change.motor < 0.7 and change.pole == 1
    stated = longer_pole(profile_for(rig), 1 / 1.5)
    (change,) = changes_of(run_for(rig, stated, seconds=5, explore=1))
    assert change.pole == pytest.approx(1 / 1.5, abs=0.1) and change.motor == 1


@pytest.mark.parametrize("rate_deg_s", [0.15, -0.5, 1.2])
def test_a_creeping_zero_is_named_with_its_rate_before_the_trip(cli, tmp_path, rate_deg_s):
    rig = run_for(flawed(BENCH, creep_rad_s=math.radians(rate_deg_s)), seconds=10)
    rows, log = rig.rows(), rig.save(tmp_path / "a.log")
    (change,) = cli.json("report", log)["plant_changes"]
    assert math.degrees(change["creep_rad_s"]) == pytest.approx(rate_deg_s, rel=0.25)
    assert change["motor"] == change["pole"] == 1 and not rows["fault"][: change["tick"]].any()
    watch = Watch("here")
    watch.update(telemetry(rig), 0.0)
    words = f"zero is creeping at about {math.degrees(change['creep_rad_s']):+.2g}°/s"
    assert words in cli("report", log)[1] and words in " ".join(watch.verdict().problems)


def test_a_zero_that_is_off_is_not_creeping_and_one_that_is_set_right_clears():
    rig = Rigged("bench", explore=1).run(1500)
    off, creeping = rig.rows(), rig.rows()
    off["raw_theta"] += math.radians(2)
    assert not Alarm(rig.profile).add(off)
    creeping["raw_theta"][500:1000] += np.radians(np.linspace(0, 2, 500))
    raised, cleared = Alarm(rig.profile).add(creeping)
    assert math.degrees(raised.creep_rad_s) == pytest.approx(0.2, rel=0.2)
    assert 500 < raised.tick < 1000 < cleared.tick and not cleared.raised


def test_batches_do_not_matter_and_gaps_do_not_blind_it():
    rig = weaken(Rigged("bench", explore=2)).run(400)
    rows, alarm = rig.rows(), Alarm(rig.profile)
    in_batches = [change for part in np.array_split(rows, 57) for change in alarm.add(part)]
    assert in_batches == changes_of(rig) != []
    assert Alarm(rig.profile).add(rows[rows["tick"] % 50 > 4])


@pytest.mark.parametrize("change", [{"period_s": 0.005}, {"motor": {"delay_s": 0.03}}])
def test_it_works_on_a_faster_loop_and_a_slower_motor(change):
    profile = changed(load_profile("bench"), **change)
    ticks = round(5 / profile.period_s)
    assert not changes_of(Rigged(profile, policy="lqr").run(ticks))
    rig = Rigged(profile, policy="lqr", explore=2, truth=longer_pole(profile))
    assert changes_of(rig.run(ticks))[0].pole < 0.85
