"""The "Ramps" part of docs/serial-protocol.md, at the motor of the emulator and of each sketch."""

from itertools import pairwise

import pytest

from hil.conformance import Probe, driving
from hil.firmware import toolchain
from hil.firmware.chip import Chip
from hil.firmware.sketch import sketch_text
from hil.packets import (
    FULL_SCALE,
    RAMP_US,
    Command,
    Config,
    Decoder,
    MotorKind,
    Opcode,
    Poll,
    RampConfig,
    RigFault,
    Status,
    encode,
)
from hil.units import Units, Zero
from plant_sim.actuator import acceleration_m_s2
from plant_sim.profile import Motor
from testbed.harness import Rigged, changed
from testbed.rigs import BENCH, need_firmware
from testbed.sketches import AS5600, RIGS, STEPPER, connect, inflict

GEARED = changed(BENCH, motor=Motor(12.0, force_per_volt_n=10.9, drag_n_s_m=355.0, delay_s=0.004))
RAMPED = {
    "emulator stepper": STEPPER,
    "firmware stepper": STEPPER,
    "emulator": GEARED,
    "firmware": GEARED,
    "firmware as5600": changed(GEARED, sensors=AS5600),
}
each_rig = pytest.mark.parametrize("name", RAMPED)
steppers = pytest.mark.parametrize("name", [name for name in RAMPED if "stepper" in name])
gearmotors = pytest.mark.parametrize("name", [name for name in RAMPED if "stepper" not in name])


def limits(name):
    config = Units(RAMPED[name]).config(Zero(0, 0))
    return config._replace(period_us=20_000, timeout_us=30_000, cart_travel=2**31)


def under_way(name, sign=1):
    """At about half of the top speed. Returns the probe, the physics and the full acceleration."""
    probe = Probe(connect(name, profile=RAMPED[name]), config := limits(name))
    physics, port = probe.rig.port.cable.board.physics, probe.rig.port
    until_us = port.now_us() + FULL_SCALE / 2 / config.drive_limit * RAMP_US
    while port.now_us() < until_us:
        probe.rig.command(probe.poll().seq, Opcode.DRIVE, sign * FULL_SCALE)
    for _ in range(3):
        probe.tick(Opcode.DRIVE, 0)
    return probe, physics, acceleration_m_s2(RAMPED[name])


def until_rest(probe):
    readings = [probe.poll()]
    while readings[-1].status & (Status.SLOWING | Status.DRIVING):
        assert len(readings) < 200
        readings.append(probe.poll())
    probe.rig.pause(20_000)
    return readings


@each_rig
@pytest.mark.parametrize("end, sign", [("stop", 1), ("silence", -1), ("no limits", 1)])
def test_it_slows_to_rest_by_itself_at_its_limit(name, end, sign):
    probe, physics, most_m_s2 = under_way(name, sign)
    before = probe.poll()
    probe.rig.command(before.seq, Opcode.DRIVE, 0)
    probe.rig.pause(6000)
    during = probe.poll()
    count_m = RAMPED[name].sensors.cart_m_per_count
    speed_m_s = (during.cart - before.cart) * count_m / (during.time_us - before.time_us) * 1e6
    if end == "stop":
        probe.rig.command(0, Opcode.STOP)
    elif end == "no limits":
        probe.configure(limits(name)._replace(drive_limit=0, jog_limit=0))
        probe.tick(Opcode.DRIVE, 0)
        probe.rig.command(0, Opcode.STOP)
    readings = until_rest(probe)
    slowing = [reading for reading in readings if reading.status & Status.SLOWING]
    took_s = (readings[-1].time_us - slowing[0].time_us) / 1e6
    assert sign * speed_m_s > 0.1 and took_s == pytest.approx(abs(speed_m_s) / most_m_s2, abs=0.02)
    assert not any(reading.applied or driving(reading) for reading in slowing)
    assert readings[-1].fault == RigFault.WATCHDOG * (end == "silence")
    assert abs(physics.state[1]) < 0.02 and probe.rig.port.cable.board.motor is None


@each_rig
def test_an_emergency_stop_ends_a_ramp_at_once(name):
    probe, _, _ = under_way(name)
    inflict(probe, "estop")
    reading = probe.poll()
    assert reading.fault == RigFault.ESTOP and not reading.status & Status.SLOWING
    assert probe.rig.port.cable.board.motor is None


@each_rig
def test_limits_for_another_kind_of_motor_are_adopted_as_zero(name):
    rig, config = connect(name, profile=RAMPED[name]), limits(name)
    wrong = [config._replace(motor=3 - config.motor), Config(*config[:6])]
    for asked in wrong[: 1 + ("stepper" in name)]:
        assert rig.configure(asked, 20_000)[2:4] == (0, 0)
    assert rig.configure(config, 20_000) == config


@steppers
def test_the_count_is_the_steps_that_the_motor_has_made(name):
    probe = Probe(connect(name), config := limits(name))
    physics = probe.rig.port.cable.board.physics
    start_m = physics.state[0]
    for value in [config.drive_limit] * 8 + [-config.drive_limit] * 22:
        probe.tick(Opcode.DRIVE, value)
    cart = until_rest(probe)[-1].cart
    assert cart < -100 and physics.state[0] - start_m == pytest.approx(cart * 5e-5, abs=5e-5)


@gearmotors
@pytest.mark.parametrize("opcode", [Opcode.DRIVE, Opcode.JOG])
def test_a_cart_that_is_held_back_gets_no_more_than_the_headroom(name, opcode):
    probe = Probe(connect(name, "freeze-cart", profile=RAMPED[name]), config := limits(name))
    board = probe.rig.port.cable.board
    drive, duties = board.hardware.drive, []
    board.hardware.drive = lambda now_us, duty: (duties.append(duty), drive(now_us, duty))
    for _ in range(30):
        probe.tick(opcode, -FULL_SCALE)
    headroom = config.headroom if opcode == Opcode.DRIVE else config.jog_headroom
    assert -duties[-1] == pytest.approx(headroom + config.dead_band, abs=FULL_SCALE / 255 + 1)


def test_a_stepper_balances_on_the_firmware():
    need_firmware()
    rig = Rigged(STEPPER, "firmware", explore=1).run(150)
    assert rig.armed and (rig.stats.missed, rig.stats.trips) == (0, 0)


@pytest.mark.parametrize(
    "name, plain, rate", [("stepper", False, 20_000), ("stepper as5600", True, 4000)]
)
def test_steps_come_evenly_while_the_sketch_talks_and_reads_its_sensor(name, plain, rate):
    """With the plain API the loop makes the steps, as on every board but an Uno."""
    need_firmware()
    profile = RIGS[f"firmware {name}"]
    text = "#define UPRIGHT_PLAIN_API\n" + sketch_text(profile)
    chip, sent, steps = Chip(profile, toolchain.image_folder(text) if plain else None), b"", []
    chip.boot(0, 0)
    config = RampConfig(
        20_000, 60_000, FULL_SCALE, FULL_SCALE, 0, 9, MotorKind.STEPPER, rate, 0, 0, 0, 0
    )
    chip.receive(encode(config))
    chip.run(48_000, 0, 0)
    assert not chip.report.powered
    for ms in range(200):
        seq, due = divmod(ms, 10)
        chip.receive(
            {0: encode(Poll(seq)), 5: encode(Command(seq, Opcode.JOG, -FULL_SCALE))}.get(due, b"")
        )
        sent += chip.run(16_000, 0, 12 * max(0, ms - 4))
        steps.append(chip.report.steps)
    assert steps[-101] - steps[-1] == pytest.approx(rate / 10, abs=1)
    assert all(abs(a - b - rate / 1000) <= 2 for a, b in pairwise(steps[40:]))
    chip.run(150 * 16_000, 0, 2340)
    chip.receive(encode(Poll(0)))
    first, *_, last = Decoder().packets(sent + chip.run(80_000, 0, 2340))
    assert last.cart == chip.report.steps and chip.report.powered
    assert last.fault == RigFault.WATCHDOG and abs(last.pole - first.pole - 2340) <= 1
    if not plain:
        chip.hang()
        chip.run(17 * 16_000, 0, 2340)
        assert chip.report.was_reset and not chip.report.powered
