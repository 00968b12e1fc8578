"""The portable sketch's AS5600 and potentiometer, at the chip's pins and in the whole loop."""

import itertools
import math

import pytest

from controller.safety.states import Mode
from hil.conformance import HARMLESS, Probe, driving
from hil.dead_arc import DeadArc
from hil.firmware.chip import Chip, Trouble
from hil.packets import FULL_SCALE, Command, Decoder, Opcode, Poll, RigFault, Status, encode
from plant_sim.physics import CartPolePhysics
from testbed.harness import Rigged
from testbed.rigs import BENCH, hanging_rig, home, need_firmware
from testbed.sketches import RIGS, connect, inflict

AS5600, POTENTIOMETER = "firmware as5600", "firmware potentiometer"
TURN = 4096
HANGING, ARC = TURN // 2, TURN // 4


class Bench:
    """A chip whose pole is put wherever a test likes, in 4096ths of a turn."""

    def __init__(self, name, pole=HANGING):
        need_firmware()
        self.chip, self.seqs = Chip(RIGS[name]), itertools.count(1)
        self.chip.wiring.counts_per_turn = TURN
        self.scale = TURN // RIGS[name].sensors.pole_counts_per_turn
        self.chip.boot(0, pole)
        self.chip.receive(encode(HARMLESS._replace(jog_limit=FULL_SCALE)))
        self.chip.run(32_000, 0, pole)

    def tick(self, pole, opcode=Opcode.JOG):
        """It takes 10 ms, and returns the reading."""
        self.chip.run(64_000, 0, pole)
        self.chip.receive(encode(Poll(seq := next(self.seqs))))
        [reading] = Decoder().packets(self.chip.run(80_000, 0, pole))
        self.chip.receive(encode(Command(seq, opcode, 0)))
        self.chip.run(16_000, 0, pole)
        return reading._replace(pole=reading.pole * self.scale)


@pytest.mark.parametrize("name, error", [(AS5600, 0), (POTENTIOMETER, 8)])
def test_the_count_runs_on_over_whole_turns_both_ways(name, error):
    bench = Bench(name)
    start = bench.tick(HANGING).pole
    for moved in [*range(0, 2 * TURN, 230), *range(2 * TURN, -TURN, -230)]:
        reading = bench.tick(HANGING + moved)
        from_arc = abs(math.remainder(HANGING + moved - ARC, TURN)) * 360 / TURN
        assert not reading.fault
        if reading.status & Status.BLIND:
            assert name == POTENTIOMETER and from_arc < 10 + 5.5
        else:
            assert abs(reading.pole - start - moved) <= error
            assert name == AS5600 or from_arc > 10


@pytest.mark.parametrize(
    "name, trouble",
    [*((AS5600, trouble) for trouble in Trouble if trouble), (POTENTIOMETER, Trouble.UNPLUGGED)],
)
def test_a_failed_read_is_a_fault_and_not_a_value(name, trouble):
    bench = Bench(name, 0)
    bench.tick(0)
    good = bench.tick(0)
    bench.chip.wiring.trouble = trouble
    for opcode in Opcode.IDLE, Opcode.JOG, Opcode.STOP:
        reading = bench.tick(100, opcode)
        assert reading.fault == RigFault.SENSOR and reading.status & Status.BLIND
        assert driving(good) and not driving(reading) and reading.pole == good.pole
    bench.chip.wiring.trouble = Trouble.NONE
    assert bench.tick(100, Opcode.IDLE).fault == RigFault.SENSOR
    reading = bench.tick(100)
    assert not reading.fault and abs(reading.pole - good.pole - 100) <= 8


def test_the_as5600_gets_its_fastest_filter_again_after_a_power_cut_and_keeps_its_other_bits():
    bench = Bench(AS5600)
    bench.chip.wiring.trouble = Trouble.UNPLUGGED
    bench.tick(HANGING)
    bench.chip.wiring.trouble = Trouble.NONE
    bench.chip.as5600[7] = 0b1110_0100  # factory bits, the watchdog, a fast filter's threshold
    bench.tick(HANGING)
    assert bytes(bench.chip.as5600) == bytes(7) + bytes([0b1100_0111]) + bytes(248)


def test_a_reset_in_the_middle_of_a_read_does_not_leave_the_bus_stuck():
    bench = Bench(AS5600, ARC)  # All of its angle's bits are low.
    for cycles in range(8000, 32_000, 1500):
        bench.chip.receive(encode(Poll(0)))
        bench.chip.run(cycles, 0, ARC)
        bench.chip.boot(0, ARC)
        assert bench.tick(ARC)[3::5] == (0, RigFault.NONE)


def test_a_pole_may_rest_in_the_dead_arc_only_while_the_motor_is_off():
    bench = Bench(POTENTIOMETER, ARC + 200)
    assert not any(bench.tick(ARC, Opcode.IDLE).fault for _ in range(60))
    bench.tick(ARC + 200)
    faults = [bench.tick(ARC).fault for _ in range(53)]
    assert not any(faults[:49]) and faults[-1] == RigFault.SENSOR


def test_the_emulator_has_the_same_dead_arc():
    probe = Probe(connect("emulator", profile=RIGS[POTENTIOMETER]))
    physics, seen = probe.rig.port.cable.board.physics, probe.poll()
    readings = []
    for _ in range(80):
        physics.state = (0.0, 0.0, math.radians(100), 0.0)
        readings.append(probe.tick(Opcode.JOG))
    assert all(reading.status & Status.BLIND and reading.pole == seen.pole for reading in readings)
    failed = next(reading for reading in readings if reading.fault)
    assert failed.fault == RigFault.SENSOR and 0.5 < (failed.time_us - seen.time_us) / 1e6 < 0.52


@pytest.mark.parametrize("name", ["emulator", AS5600, "firmware stepper potentiometer"])
def test_a_timeout_does_not_hide_a_failed_sensor(name):
    probe = Probe(connect(name), HARMLESS._replace(timeout_us=100_000))
    probe.tick(Opcode.JOG)
    probe.rig.pause(130_000)
    assert probe.poll().fault == RigFault.WATCHDOG
    inflict(probe, "sensor")
    assert probe.poll().fault == RigFault.SENSOR


def test_a_rig_must_be_homed_again_after_its_sensor_has_failed():
    rig = hanging_rig(RIGS[AS5600], faults=["absolute", "sensor@2", "sensor=0@2.1"])
    home(rig)
    assert rig.controller.sample.homed
    rig.run(100).command("reset")
    assert not rig.run(5).controller.sample.homed and not rig.controller.sample.fault


def test_the_portable_sketch_reports_an_edge_that_it_has_missed():
    bench = Bench(AS5600)
    bench.chip.wiring.edge_cycles = 10
    bench.chip.run(20, 2, HANGING)
    bench.chip.wiring.edge_cycles = 1000
    assert bench.tick(HANGING, Opcode.IDLE).fault == RigFault.SENSOR
    assert not bench.tick(HANGING).fault


@pytest.mark.parametrize("arc_deg", [90, 55, 125])
@pytest.mark.parametrize("beyond_deg", [5, 20, 45])
def test_the_pole_is_carried_through_the_arc_even_if_it_turns_back_there(arc_deg, beyond_deg):
    physics, arc, errors = CartPolePhysics(BENCH, 0, hanging=True), DeadArc(BENCH), []
    physics.state, seen = (0.0, 0.0, math.radians(360 - arc_deg + beyond_deg), 0.0), 0.0
    for tick in range(60):
        physics.drive(tick * 20_000, 6 * math.sin(tick / 2))
        physics.advance(tick * 20_000)
        x, _, theta, _ = physics.state
        if not (blind := abs(math.degrees(theta) % 360 - arc_deg) < 15.5):
            seen = round(theta / 0.006) * 0.006  # a 10-bit converter
        angle = arc.angle(tick * 0.02, x, seen, blind)
        assert blind or angle == seen
        errors += [math.degrees(abs(angle - theta))] * blind
    assert errors and max(errors) < 3


def test_a_rig_swings_up_through_its_dead_arc_and_balances():
    need_firmware()
    rig = Rigged(RIGS[POTENTIOMETER], "firmware", real=True, no_hand=True, swing_up="energy").run(
        30
    )
    assert rig.command("arm") == ""
    rig.run_until(Mode.ARMED)
    assert rig.run(50).armed and (rig.stats.missed, rig.stats.trips) == (0, 0)
