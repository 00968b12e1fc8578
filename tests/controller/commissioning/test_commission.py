import math
import os
import signal
import time
import tomllib
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from unittest import mock

import pytest

from controller import load_policy, load_profile, read_log
from controller.commissioning import fitting, results
from controller.commissioning.draft import draft_of
from controller.commissioning.hanging import HangingStages
from controller.commissioning.proving import ProvingRun
from controller.commissioning.station import Station, Stopped
from controller.commissioning.workflow import commission
from controller.safety.states import Mode
from hil.calibration import measure_rig
from hil.homing import homing_speed_m_s
from hil.homing_checks import objection
from hil.packets import Opcode
from hil.simulated.boards import port_for
from plant_sim.actuator import top_speed_m_s
from plant_sim.errors import UprightError
from plant_sim.profile_file import save_profile
from plant_sim.runtime.stop_socket import request_stops
from referee.rigs import BENCH as BENCH_RIG
from referee.rigs import GEARMOTOR, STEPPER, flawed
from testbed.actuators import ForceGauge
from testbed.commissioned import four_numbers, hanging_port, unknown_rig
from testbed.harness import changed, finish, start
from testbed.refereed import profile_for

BENCH = load_profile("bench")
NUMBERS = "--track-m=0.36", "--cart-kg=0.37", "--pole-kg=0.076", "--pole-counts=2400"
COMMAND = "commission", "--link=emulator", *NUMBERS


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo commissions a flawed `bench` with its motor reversed, so one run serves both."""
    folder = tmp_path_factory.mktemp("demo") / '<b>"\\ é'
    return folder / "rig", finish(start("demo", "--seconds", 1, "--out", folder, "--json"))


def test_the_demo_does_the_whole_job(demo, cli):
    rig, done = demo
    assert done["evaluate"]["passed"] == done["reevaluate"]["passed"] == 32
    assert done["replay"]["steps"] == done["report"]["steps"] > 0
    assert done["replay"]["mismatches"] == done["retrain"]["plant_steps"] == 0
    with mock.patch("signal.signal"):
        assert "already exists" in cli.error("demo", "--out", rig.parent)


def test_four_numbers_give_the_rig(demo):
    rig, done = demo
    profile = load_profile(rig / "rig.toml")
    assert done["commission"]["probe_s"] <= 8.5 and profile.motor.sign == -1
    assert profile.sensors.cart_m_per_count == pytest.approx(69e-6, rel=0.02)
    assert profile.fall_rate_hz == pytest.approx(BENCH.fall_rate_hz, rel=0.01)
    assert profile.motor.force_n_v == pytest.approx(BENCH.motor.force_n_v, rel=0.15)
    assert profile.motor.dead_band_v == pytest.approx(0.3, abs=0.2)


def test_the_files_are_those_that_balanced_and_the_pole_ends_hanging(demo, cli):
    rig, done = demo[0], demo[1]["commission"]
    log = rig.parent / done["log"]
    rows = read_log(log)
    assert done["balanced_s"] >= 20 and 0.02 * (rows["mode"] == Mode.ARMED).sum() >= 20
    assert abs(rows["theta"][-1]) > 2.9 and abs(rows["theta_dot"][-1]) < 1.5
    for name in "balance.policy", "swing-up.policy":
        assert load_policy(rig / name).to_bytes() in log.read_bytes()
    assert cli.json("replay", log)["mismatches"] == 0
    assert cli.json("report", log)["cost"] == pytest.approx(done["cost"])
    page = (rig / "report.html").read_text()
    assert "dead_band_v" in page and str(done["cost"]) in page
    assert tomllib.loads((rig / "run.toml").read_text()) == {
        "link": "emulator",
        "plant": str(rig / "rig.toml"),
        "policy": str(rig / "balance.policy"),
        "swing_up": str(rig / "swing-up.policy"),
    }


def test_a_pole_that_the_filter_lets_tip_only_a_little_is_let_go_while_it_leans():
    """Let go upright, it could stay there on its pivot's friction."""
    run, leans_rad = mock.Mock(), []
    run._header.period_s, run._machine.mode = 0.02, Mode.ARMED
    run._until, run._tipped = partial(ProvingRun._until, run), partial(ProvingRun._tipped, run)
    controller = run._controller
    controller.state = 0.0, 0.0, 0.0, 0.0
    for tick, _ in enumerate(ProvingRun._let_down(run)):
        if mock.call("disarm") in controller.command.mock_calls:
            break
        leans_rad.append(math.radians(1.0) * math.sin(math.pi * tick * 0.02))
        controller.state = 0.0, 0.0, leans_rad[-1], 0.0
    assert abs(leans_rad[-1]) > math.radians(0.7)


def test_a_name_stays_text_in_the_commented_profile(tmp_path):
    profile = changed(BENCH, name='[motor] sign = "#\u2028')
    results.save_profile(tmp_path, profile, results.UNPROVEN)
    assert load_profile(tmp_path / "rig.toml") == profile
    assert "# as given" in (tmp_path / "rig.toml").read_text()


def test_the_strongest_motor_stays_in_the_envelope_and_meets_the_ends_slowly(tmp_path):
    strong = replace(BENCH_RIG, resistance_ohm=BENCH_RIG.resistance_ohm / 3, signs=(1, -1, 1))
    rig = flawed(replace(strong, cart_m_per_count=3 * 69e-6), dead_band_v=0.0)
    port, world, gauge = hanging_port(rig)
    draft = draft_of(BENCH, *four_numbers(rig))
    with ExitStack() as stack:
        station = Station(port, True, stack)
        station.open(draft)
        stages = HangingStages(station, draft, tmp_path)
        homed = stages.home(*stages.ramp())
        stages.probe(homed, 0)
    assert 5 < gauge.peak_force_n <= 10
    assert world.score.contacts >= 2
    assert world.score.contact_m_s <= homing_speed_m_s(profile_for(rig))
    assert homed.rough.sensors.cart_m_per_count == pytest.approx(rig.cart_m_per_count, rel=0.02)


@pytest.mark.parametrize(("error", "force_n"), [(0.05, 7.5), (0.1, 6.5), (0.5, 3.33)])
def test_the_force_limit_leaves_room_for_the_error_of_the_motors_strength(error, force_n):
    fitted = changed(BENCH, uncertainty={"mass": error})
    assert fitting._weighed(fitted, BENCH).limits.force_n == force_n


def test_the_force_limit_holds_by_the_drafts_motor_too():
    draft = changed(BENCH, motor={"resistance_ohm": BENCH.motor.resistance_ohm / 2})
    assert fitting._weighed(BENCH, draft).limits.force_n == 5.0


def test_a_light_cart_under_much_drag_gets_less_force_and_enough_of_it_to_home():
    """Its speed lags by 8 ms, of which 5 may be the current's and the belt's."""
    light = changed(BENCH, cart={"mass_kg": 0.16, "viscous_n_s_m": 20.0, "dry_friction_n": 0.0})
    profile = fitting._weighed(light, light)
    limits = profile.limits
    assert limits.force_n == pytest.approx(10 * 3 / 8)
    assert profile.motor.volts(limits.homing_share * limits.force_n) > 1.7


def test_a_fit_that_finds_next_to_no_mass_is_refused_in_words():
    with pytest.raises(UprightError, match=r"no possible rig .* --cart-kg"):
        fitting._weighed(changed(BENCH, cart={"mass_kg": 0.01}), BENCH)


def test_an_absolute_sensor_keeps_the_scale_that_was_flashed():
    base = changed(BENCH, sensors={"pole_sensor": "as5600", "pole_counts_per_turn": 4096})
    with pytest.raises(UprightError, match="4096 counts to a turn"):
        draft_of(base, 0.36, 0.37, 0.076, 2400)


def probed(rig, draft, folder):
    with ExitStack() as stack:
        station = Station(hanging_port(rig)[0], True, stack)
        station.open(draft)
        stages = HangingStages(station, draft, folder)
        homed = stages.home(*stages.ramp())
        probe = stages.probe(homed, 0)
    return probe, fitting.first_guess(probe, *homed, draft), homed.zero


def test_the_poles_pull_shows_a_rotor_that_was_not_weighed(tmp_path):
    rig = replace(BENCH_RIG, resistance_ohm=BENCH_RIG.resistance_ohm / 2.5, cart_kg=0.6)
    draft = draft_of(BENCH, *four_numbers(replace(rig, cart_kg=0.25)))
    probe, guess, zero = probed(rig, draft, tmp_path)
    before_n, after_n = (
        profile.limits.force_n * rig.force_n_v / profile.motor.force_n_v
        for profile in (guess, fitting.fit_rig([probe], guess, zero, draft).profile)
    )
    assert after_n <= 10 < before_n


def test_a_gearmotor_with_no_draft_is_refused_before_it_passes_the_envelope(tmp_path):
    port = port_for("emulator", profile_for(GEARMOTOR), 0, ())
    gauge = ForceGauge(port.cable.board.physics, profile_for(GEARMOTOR))
    draft = draft_of(BENCH, *four_numbers(GEARMOTOR))
    with pytest.raises(UprightError, match="constants in a draft"):
        commission(draft, "emulator", port, tmp_path / "rig", str, 0)
    assert 1 < gauge.peak_n <= 10


def test_a_motor_that_only_the_probe_shows_to_be_strong_is_ramped():
    fitted = changed(BENCH, cart={"viscous_n_s_m": 90.0}, motor={"torque_n_m_a": 1.0})
    fitted = changed(fitted, motor={"back_emf_v_s_rad": 0.0})
    assert fitting.as_ramped(fitted, BENCH).ramped and not fitting.as_ramped(BENCH, BENCH)


@pytest.mark.parametrize("rig", [STEPPER, GEARMOTOR], ids=lambda rig: rig.name)
def test_a_ramped_rig_is_measured_from_a_draft_that_is_off(rig, tmp_path):
    truth = profile_for(rig)
    scale = {"cart_m_per_count": 0.9 * rig.cart_m_per_count, "pole_sign": -1}
    base = changed(truth, sensors=scale, pole={"centre_of_mass_m": 0.25})
    found = probed(rig, draft_of(base, *four_numbers(rig)), tmp_path)[1]
    assert found.ramped and found.sensors.pole_sign == 1
    assert found.sensors.cart_m_per_count == pytest.approx(rig.cart_m_per_count, rel=0.03)
    assert found.fall_rate_hz == pytest.approx(truth.fall_rate_hz, rel=0.01)
    assert top_speed_m_s(found) == pytest.approx(top_speed_m_s(truth), rel=0.03)


def test_a_short_pole_on_a_slack_belt_is_not_taken_for_a_wrong_scale():
    rig = unknown_rig(14)
    rig = replace(rig, flaws=replace(rig.flaws, dead_band_v=0.2))
    profile = profile_for(rig)
    assert not objection(measure_rig(profile, hanging_port(rig, 14)[0], lambda: False), profile)


@pytest.mark.parametrize(
    ("option", "cause", "kept"),
    [
        ("--fault=estop", "the emergency stop is open", None),
        ("--fault=miswired=0.3", "the driver is miswired", "ramp.log"),
        ("--plant=stiff.toml", "the cart does not move at 44%", "ramp.log"),
        ("--fault=freeze-cart", "the cart's encoder does not count", "ramp.log"),
        ("--fault=freeze-pole", "the pole does not swing", "ramp.log"),
        ("--pole-counts=1200", "the angle encoder has about 2", "homing.log"),
        ("--fault=estop@33", "stopped itself (estop)", "rig.toml"),
    ],
)
def test_a_failure_names_its_cause_and_keeps_what_was_learned(
    cli, tmp_path, monkeypatch, option, cause, kept
):
    monkeypatch.chdir(tmp_path)
    save_profile(changed(BENCH, cart={"dry_friction_n": 5.0}), tmp_path / "stiff.toml")
    out = tmp_path / "rig"
    assert cause in cli.error(*COMMAND, option, "--out", out, "--yes")
    assert (out / kept).stat().st_size if kept else not out.exists()
    assert not (out / "run.toml").exists()


def test_nothing_moves_without_a_yes_or_with_bad_input(cli, tmp_path):
    out = tmp_path / "rig"
    assert "pass --yes" in cli.error(*COMMAND, "--out", out)
    with mock.patch("sys.stdin", mock.Mock(readline=lambda: "\n")):
        assert "nothing has moved" in cli(*COMMAND, "--out", out)[2]
    for option in "--track-m=360", "--cart-kg=nan", "--pole-kg=76", "--pole-counts=0":
        assert "is no rig's" in cli.error(*COMMAND, option, "--out", out, "--yes")
    assert "not valid utf-8" in cli.error(*COMMAND, "--out", tmp_path / "\udcff", "--yes")
    assert not list(tmp_path.iterdir())
    (tmp_path / "mine").touch()
    assert "already exists" in cli.error(*COMMAND, "--out", tmp_path, "--yes")


@pytest.mark.parametrize("computing", [False, True])
@pytest.mark.parametrize("by_ctl", [False, True])
def test_a_stop_ends_the_work_with_the_motor_off(computing, by_ctl):
    port, requests = port_for("emulator", BENCH, 0, ()), []

    def stop():
        requests.extend(request_stops()) if by_ctl else os.kill(os.getpid(), signal.SIGINT)

    def answer(reading):
        assert reading.seq < 9, "it drove on"
        if reading.seq == 6:
            assert port.cable.board.motor
            stop()
        return Opcode.JOG, 1000

    with ExitStack() as stack, pytest.raises(Stopped, match="ctl stop" if by_ctl else "interrupt"):
        station = Station(port, True, stack)
        station.open(BENCH)
        if computing:
            with station.computing():
                stop()
                time.sleep(20)
                requests.append(None)  # It computed on.
        station.conduct(BENCH, None, answer, [])
    port.read(port.now_us() + 5000)
    assert port.cable.board.motor is None
    assert [request.problem(time.monotonic() + 1) for request in requests] == [""] * by_ctl
