"""Steppers and strong motors on the emulator, from the rig's own clamp to the daemon's faults."""

from unittest import mock

import pytest

from controller.safety.brake import brake_of, stoppable_force
from controller.safety.states import Fault, Mode
from hil import packets
from hil.calibration import measure_rig
from hil.homing import HomingFailed
from hil.homing_checks import objection
from hil.packets import Opcode, Status
from hil.rig import Mismatch, Rig
from hil.simulated.boards import port_for, simulated_rig
from hil.simulated.virtual_port import VirtualPort
from hil.units import Units, Zero
from plant_sim.actuator import acceleration_m_s2, top_speed_m_s
from plant_sim.profile_file import load_profile
from testbed.actuators import RIGS, ForceGauge, profile_named
from testbed.harness import Rigged, changed
from testbed.rigs import BENCH, hanging_rig, home, inflict
from testbed.stress import sudden_stops

STEPPER, GEARMOTOR = load_profile("stepper"), profile_named("gearmotor")
RAMPED = pytest.mark.parametrize("profile", [STEPPER, GEARMOTOR], ids=lambda profile: profile.name)


def bare_rig(profile, x_m=0.0):
    """A configured board with no daemon, and its physics."""
    cable = simulated_rig("emulator", profile, hanging=True, homed=True)
    physics, port = cable.board.physics, VirtualPort(cable)
    physics.state = (x_m, 0.0, 3.14, 0.0)
    port.open()
    rig = Rig(port)
    rig.insist(Units(profile).config(Zero(0, 0))._replace(cart_travel=10**6))
    return rig, physics


def hold(rig, value, ticks, opcode=Opcode.DRIVE):
    for seq in range(ticks):
        began_us, reading = rig.port.now_us(), rig.poll(seq, 10_000)
        rig.command(seq, opcode, value)
        rig.pause(began_us + 10_000 - rig.port.now_us())
    return reading


def test_only_steppers_and_motors_that_would_crawl_are_ramped():
    ramped = {name for name in RIGS if profile_named(name).ramped}
    assert ramped == {"stepper", "gearmotor", "large-pulley"}
    assert type(Units(BENCH).config(None)) is packets.Config


@RAMPED
def test_a_command_is_an_acceleration_up_to_the_top_speed(profile):
    rig, physics = bare_rig(profile, -0.15)
    half = Units(profile).command(profile.limits.force_n / 2)
    hold(rig, half, 4)
    before_m_s = physics.state[1]
    hold(rig, half, 10)
    gained_m_s = physics.state[1] - before_m_s
    assert gained_m_s / 0.1 == pytest.approx(acceleration_m_s2(profile) / 2, rel=0.05)
    hold(rig, half, 20)
    assert physics.state[1] == pytest.approx(top_speed_m_s(profile), rel=0.02)


@RAMPED
def test_a_rig_whose_host_dies_slows_to_rest_by_itself(profile):
    rig, physics = bare_rig(profile, -0.15)
    gauge = ForceGauge(physics, profile)
    hold(rig, packets.FULL_SCALE, 16)
    rig.pause(40_000)
    reading = rig.poll(99, 10_000)
    assert reading.status & Status.SLOWING and not reading.applied and reading.fault == 1
    rig.pause(200_000)
    reading = rig.poll(99, 10_000)
    assert not reading.status & Status.SLOWING and abs(physics.state[1]) < 0.005
    assert reading.cart * profile.sensors.cart_m_per_count == pytest.approx(
        physics.state[0], abs=1e-4
    )
    assert gauge.peak_n <= profile.limits.force_n


@pytest.mark.parametrize(("opcode", "share"), [(Opcode.DRIVE, 1), (Opcode.JOG, 0.2)])
def test_the_rig_bounds_the_force_on_a_blocked_gearmotor_whatever_the_host_sends(opcode, share):
    rig, physics = bare_rig(GEARMOTOR, GEARMOTOR.cart.end_stop_m)
    hold(rig, packets.FULL_SCALE, 10, opcode)
    gauge = ForceGauge(physics, GEARMOTOR)
    hold(rig, packets.FULL_SCALE, 20, opcode)
    assert gauge.peak_n == pytest.approx(share * GEARMOTOR.limits.force_n, rel=0.12)


@pytest.mark.parametrize("way", [1, -1])
def test_back_emf_does_not_take_a_motor_under_voltage_past_the_envelope(way):
    profile, moving = profile_named("ip02"), (0.0, 0.5 * way, 0.0, 0.0)
    braking_n = stoppable_force(brake_of(profile), moving, -10.0 * way)
    assert braking_n - profile.motor.back_emf_n_s_m * moving[1] == pytest.approx(-10 * way)
    assert stoppable_force(brake_of(profile), moving, 10.0 * way) == 10 * way


def test_a_firmware_without_ramps_or_for_another_motor_is_refused():
    with pytest.raises(Mismatch, match="another kind of motor"):
        Rigged(STEPPER, "emulator", truth=BENCH)
    with pytest.raises(Mismatch, match="another kind of motor"):
        Rigged(BENCH, "emulator", truth=STEPPER)
    first = {code: kind for code, kind in packets._BY_CODE.items() if code & 0x7F < 5}
    with mock.patch.object(packets, "_BY_CODE", first):
        assert Rigged(BENCH, "emulator").run(20).armed
        with pytest.raises(Mismatch, match="has no ramps"):
            Rigged(GEARMOTOR, "emulator")


@RAMPED
def test_it_homes_and_balances(profile):
    port = port_for("emulator", profile, 0, ())
    assert objection(measure_rig(profile, port, lambda: False), profile) == ""
    touched = port.cable.board.physics.farthest_m >= profile.cart.end_stop_m
    assert touched != profile.motor.stepper
    rig = Rigged(profile, "emulator", explore=1, faults=["push=0.3@1"]).run(300)
    assert rig.armed and rig.stats.trips == 0


@pytest.mark.parametrize("x_m", [-0.248, 0.248])
def test_a_stepper_homes_from_either_switch(x_m):
    port = port_for("emulator", STEPPER, 0, ())
    port.cable.board.physics.state = (x_m, 0.0, 3.14159, 0.0)
    assert measure_rig(STEPPER, port, lambda: False).track_m == pytest.approx(0.49, abs=0.003)


def test_a_stepper_without_switches_gives_up():
    port = port_for("emulator", STEPPER, 0, ["switches=0"])
    with pytest.raises(HomingFailed, match="no limit switch has opened"):
        measure_rig(STEPPER, port, lambda: False)
    assert port.now_us() < 12e6


def test_a_cart_that_crawls_under_drag_still_finds_its_ends():
    profile = changed(BENCH, cart={"viscous_n_s_m": 110.0})
    findings = measure_rig(profile, port_for("emulator", profile, 0, ()), lambda: False)
    assert findings.track_m == pytest.approx(0.36, abs=0.002)


def test_homing_asks_for_no_more_force_than_a_profile_may_give():
    draft = changed(BENCH, limits={"homing_share": 0.5})
    port = port_for("emulator", changed(BENCH, cart={"dry_friction_n": 5.0}), 0, ())
    with pytest.raises(HomingFailed, match="does not move") as failure:
        measure_rig(draft, port, lambda: False)
    assert "homing_share" not in str(failure.value)


@pytest.mark.parametrize("swinging", [False, True])
def test_lost_steps_are_noticed_and_need_homing(swinging):
    swing_up = "energy" if swinging else None
    rig = Rigged(STEPPER, "emulator", explore=1, no_hand=swinging, swing_up=swing_up).run(50)
    rig.world._pull_out_n = 0.8  # less than the rail's friction
    rig.run_until(Mode.FAULT, 100)
    assert rig.machine.fault is Fault.ENCODER and "steps were lost" in rig.controller.fault_detail
    rig.command("reset")
    rig.command("arm")
    assert not rig.run(200).armed and "upright ctl home" in rig.controller.obstacle


@pytest.mark.parametrize("profile", [STEPPER, BENCH], ids=["stepper", "bench"])
def test_an_emergency_stop_voids_the_homing_of_a_stepper_only(profile):
    rig = hanging_rig(profile)
    home(rig)
    inflict(rig, "estop")
    rig.run(3)
    inflict(rig, "estop", 0)
    assert rig.run(5).controller.sample.homed != profile.motor.stepper


def test_a_failed_read_of_the_angle_is_never_recovered_from_unattended():
    rig = Rigged(BENCH, "emulator", real=True, faults=["sensor@1", "sensor=0@1.1"]).run(3)
    rig.command("arm", "unattended")
    assert rig.run(40).armed
    assert rig.run(200).machine.mode is Mode.FAULT and "sensor" in rig.controller.revoked


@pytest.mark.parametrize("name", ["stepper", "gearmotor"])
def test_no_dead_link_or_stop_takes_the_referees_cart_to_an_end(name):
    score = sudden_stops(0, 2, RIGS[name], profile_named(name))
    assert score.stops >= 2 and score.contacts == 0
