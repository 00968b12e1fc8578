"""One suite for the emulator and both sketches: docs/serial-protocol.md, rule by rule."""

import random
import re

import pytest

from hil import conformance, packets
from hil.conformance import Probe, driving
from hil.framing import frame
from hil.packets import Command, Config, Hello, Opcode, Poll, RampConfig, Reading, RigFault, Status
from testbed.harness import ROOT
from testbed.rigs import need_firmware
from testbed.sketches import RIGS, connect, inflict

CONFIG = Config(20_000, 60_000, 20_000, 6000, 0, 300)
GOLDEN = {
    name: (getattr(packets, name)(*map(int, fields.replace(",", " ").split())), bytes.fromhex(data))
    for name, fields, data in re.findall(
        r"\| `(\w+)\((.*)\)` \| `(.*)` \|", (ROOT / "docs/serial-protocol.md").read_text()
    )
}


@pytest.fixture(params=RIGS)
def board(request):
    return request.param


@pytest.fixture(params=[name for name in RIGS if "stepper" not in name])
def dc(request):
    return request.param


def config_for(board, **changes):
    config = CONFIG._replace(**changes)
    if "stepper" in board:
        return RampConfig(*config, packets.MotorKind.STEPPER, 4000, 0, 0, 0, 0)
    return config


def probing(board, *faults, **changes):
    return Probe(connect(board, *faults), config_for(board, **changes))


def motor(probe):
    return probe.rig.port.cable.board.motor


def exchange(rig, data):
    rig.port.write(data)
    until_us, answer = rig.port.now_us() + 15_000, b""
    while rig.port.now_us() < until_us:
        answer += rig.port.read(until_us)
    return answer


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_the_harmless_checks_pass_and_move_nothing(board, check):
    rig = connect(board)
    physics = rig.port.cable.board.physics
    start = physics.state[0]
    check(Probe(rig))
    assert physics.state[0] == start and not physics.action


def test_the_host_reads_and_writes_the_golden_frames():
    assert len(GOLDEN) == 11
    for packet, data in GOLDEN.values():
        assert packets.encode(packet) == data and packets.Decoder().packets(data) == [packet]


def test_the_rig_reads_and_writes_the_golden_frames(dc):
    rig = connect(dc)
    assert exchange(rig, GOLDEN["Hello"][1]) == GOLDEN["Ident"][1]
    assert exchange(rig, GOLDEN["Config"][1]) == GOLDEN["Adopted"][1]
    answer = exchange(rig, GOLDEN["Poll"][1])
    [reading] = packets.Decoder().packets(answer)
    assert packets.encode(reading) == answer
    assert reading._replace(time_us=1_000_000, cart=-250, pole=1200) == GOLDEN["Reading"][0]
    rig.port.write(GOLDEN["Command"][1])
    assert rig.poll(514, 20_000)[4:6] == (-12_000, 513)


def test_nothing_moves_before_the_first_config(board):
    rig = connect(board)
    for seq, opcode in enumerate(Opcode, 1):
        rig.poll(seq, 20_000)
        rig.command(seq, opcode, 9000)
        assert rig.poll(99, 20_000)[4:9] == (0, 0, 0, 0, 0)
        assert rig.port.cable.board.motor is None


@pytest.mark.parametrize("opcode, limit", [(Opcode.DRIVE, 20_000), (Opcode.JOG, 6000)])
def test_the_clamp_holds_at_the_motor(dc, opcode, limit):
    probe, step = probing(dc), 42 if dc in ("emulator", "firmware") else 129
    for value in 32767, -32768, limit + 1, -limit, 1000, -41, 0:
        expected = max(-limit, min(limit, value))
        assert probe.tick(opcode, value).applied == expected
        # The PWM has 800 steps, or 255 in the portable sketch, and never rounds upward.
        assert 0 <= abs(expected) - abs(motor(probe)) < step and motor(probe) * expected >= 0


def test_the_limits_are_cut_to_full_scale(dc):
    rig = connect(dc)
    adopted = rig.configure(Config(10**6, 10**6, 65535, 65535, -1, 2**32 - 1), 20_000)
    assert adopted == (300_000, 300_000, 32767, 32767, -1, 2**32 - 1)


def test_a_duplicate_command_is_not_fresh(board):
    probe = probing(board)
    seq = probe.poll().seq
    probe.rig.command(seq, Opcode.DRIVE, 100)
    probe.rig.command(seq, Opcode.DRIVE, 200)
    assert probe.poll().applied == 100


@pytest.mark.parametrize("board", ["emulator", "firmware", "firmware as5600", "firmware stepper"])
@pytest.mark.parametrize("value", [9000, -9000])
@pytest.mark.parametrize("centre, faults", [(0, []), (2**31 - 1, ["wrap"])])
def test_the_travel_limit_stops_a_drive_and_not_a_jog(board, value, centre, faults):
    probe = probing(board, *faults, cart_centre=centre)
    readings = [probe.tick(Opcode.DRIVE, value) for _ in range(40)]
    for reading in readings:
        outside = abs(packets.signed32(reading.cart - centre)) > 300
        assert reading.fault == RigFault.TRAVEL * outside and driving(reading) != outside
    assert readings[-1].fault and motor(probe) is None
    probe.tick(Opcode.IDLE)
    assert probe.tick(Opcode.JOG, -value).applied == -value * 6000 // 9000


def test_the_emergency_stop_latches_and_cannot_be_cleared_while_it_is_open(board):
    probe = probing(board)
    probe.tick(Opcode.JOG, 3000)
    inflict(probe, "estop")
    assert motor(probe) is None and probe.tick(Opcode.IDLE).fault == RigFault.ESTOP
    inflict(probe, "estop", 0)
    assert probe.tick(Opcode.JOG, 3000).fault == RigFault.ESTOP and motor(probe) is None
    assert not probe.tick(Opcode.IDLE).fault


def test_a_limit_switch_stops_a_drive_and_not_a_jog(board):
    probe = probing(board)
    probe.tick(Opcode.DRIVE, 3000)
    inflict(probe, "open-switch")
    assert motor(probe) is None and probe.poll().fault == RigFault.SWITCH
    probe.tick(Opcode.IDLE)
    reading = probe.tick(Opcode.JOG, 3000)
    assert reading.applied == 3000 and reading.status & Status.SWITCH


@pytest.mark.parametrize("first", [RigFault.WATCHDOG, RigFault.TRAVEL])
def test_an_earlier_cause_hides_neither_a_switch_nor_an_emergency_stop(board, first):
    probe = probing(board, cart_centre=999 * (first == RigFault.TRAVEL))
    probe.tick(Opcode.DRIVE)
    probe.rig.pause(70_000)
    assert probe.poll().fault == first
    for name, fault in [
        ("open-switch", RigFault.SWITCH),
        ("estop", RigFault.ESTOP),
        ("open-switch", RigFault.ESTOP),
    ]:
        inflict(probe, name)
        inflict(probe, name, 0)
        assert probe.poll().fault == fault


@pytest.mark.parametrize(
    "poll_us, expiry_us", [(None, 60_000), (38_000, 60_000), (42_000, 65_000), (56_000, 65_000)]
)
def test_the_watchdog_waits_a_quarter_period_only_for_a_sample_that_can_be_answered(
    dc, poll_us, expiry_us
):
    probe = probing(dc)
    cable = probe.rig.port.cable
    probe.rig.command(probe.poll().seq, Opcode.DRIVE, 100)
    accepted_us = cable._down.next_us
    if poll_us:
        cable.write(packets.encode(Poll(7)), accepted_us + poll_us - 869)
    cable.run_until(accepted_us + expiry_us - 500)
    assert motor(probe) is not None
    cable.run_until(accepted_us + expiry_us + 1)
    assert motor(probe) is None


def test_a_hung_firmware_is_reset_by_the_chip_and_comes_back_unconfigured(board):
    probe = probing(board, timeout_us=300_000)
    probe.tick(Opcode.DRIVE, 3000)
    inflict(probe, "hang")
    assert probe.rig.poll(1, 8000) is None and motor(probe) is not None
    # A ramp keeps the chip busy, so the turn of the loop that is under way may still end.
    probe.rig.pause(4500 if "stepper" in board else 4100)
    assert motor(probe) is None
    assert probe.rig.greet().status == 0
    probe.rig.pause(100_000)
    assert Probe(probe.rig, config_for(board)).tick(Opcode.JOG, 3000).applied == 3000


def test_emulator_and_firmware_answer_a_random_conversation_alike():
    need_firmware()
    rng, rigs = random.Random(1), [connect("emulator"), connect("firmware")]
    faults = set()
    for seq in range(1, 401):
        order = Command(seq - (rng.random() < 0.2), rng.choice([0, 1, 1, 2, 2, 3, 9]), seq % 9 - 4)
        config = CONFIG._replace(drive_limit=rng.randrange(5), cart_travel=rng.choice([0, 9, 9]))
        poll = packets.encode(Poll(seq))
        junk = rng.choice([rng.randbytes(rng.randrange(70)), frame(b"\x04" * rng.randrange(44))])
        data = rng.choice([junk, packets.encode(Hello(seq % 3)), packets.encode(config), b"", b""])
        data += poll + packets.encode(order)
        # Far from every deadline, which the two may meet half a millisecond apart.
        pause_us = rng.choice([16_000] * 9 + [100_000])
        answers = []
        for rig in rigs:
            rig.port.write(data)
            answers.append(
                [
                    packet._replace(time_us=0, latency_us=0) if type(packet) is Reading else packet
                    for packet in rig.pause(pause_us)
                ]
            )
        assert answers[0] == answers[1]
        faults.add(answers[0][-1].fault)
    assert faults == {RigFault.NONE, RigFault.WATCHDOG, RigFault.UNHOMED}


@pytest.mark.parametrize(
    "method, broken, rule",
    [
        ("watch", lambda self, now_us: None, "watchdog"),
        ("_accept", lambda self, now_us, seq: True, "earlier reading"),
        ("trip", lambda self, now_us, fault: self.short(now_us), "unhomed"),
        ("short", lambda self, now_us: None, "must short"),
    ],
)
def test_the_harmless_checks_catch_a_wrong_firmware(monkeypatch, method, broken, rule):
    monkeypatch.setattr(f"plant_sim.interlock.Interlock.{method}", broken)
    assert any(rule in breach for breach in conformance.breaches(connect("emulator")))
