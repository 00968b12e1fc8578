"""A firmware with only the protocol's first seven packets must go on working.

`FirstFirmware` follows docs/serial-protocol.md as it was before ramps, rates and sensor faults, and
shares no code with the host. Never change it to suit the host.
"""

import math
import struct
import zlib

import pytest
from cobs import cobs

from hil import preflight
from hil.simulated.cable import Cable
from hil.simulated.faults import Injector
from hil.simulated.hardware import Hardware
from hil.simulated.virtual_port import VirtualPort
from plant_sim.errors import UprightError
from testbed import harness
from testbed.harness import changed
from testbed.rigs import BENCH, hanging_rig, home, lift_and_arm
from testbed.sketches import STEPPER

IDLE, DRIVE, JOG = range(3)


class FirstFirmware:
    def __init__(self, hardware):
        self.hardware, self.physics = hardware, hardware.physics
        self.origin, self.limits, self.awaited, self.opcode = hardware.counts(0), None, None, None
        self.applied = self.applied_seq = self.latency = self.fault = self.errors = 0
        self.accepted_us, self.bytes, self.sent = 0, b"", []

    def next_us(self, now_us):
        return math.inf

    def suffer(self, fault):
        self.hardware.suffer(fault)

    def run_until(self, now_us):
        if self.opcode and now_us - self.accepted_us > self.limits[1]:
            self.short(now_us, 1)
        sent, self.sent = self.sent, []
        return sent

    def receive(self, data, now_us):
        *frames, self.bytes = (self.bytes + data).split(b"\0")
        for frame in filter(None, frames):
            try:
                whole = cobs.decode(frame)
                if len(frame) > 48 or zlib.crc32(whole[:-4]).to_bytes(4, "little") != whole[-4:]:
                    raise KeyError
                layout, act = self.PACKETS[whole[0]]
                reply = act(self, now_us, *struct.unpack(layout, whole[1:-4]))
            except (cobs.DecodeError, KeyError, struct.error):
                self.errors += 1
                continue
            if reply:
                reply += zlib.crc32(reply).to_bytes(4, "little")
                self.sent.append((now_us, b"\0" + cobs.encode(reply) + b"\0"))

    def short(self, now_us, fault=0):
        if self.opcode:
            self.hardware.short(now_us)
        self.opcode, self.applied, self.fault = None, 0, self.fault or fault

    def status(self):
        return bool(self.limits) + 4 * bool(self.opcode)

    def hello(self, now_us, version):
        return struct.pack("<BBBii", 0x81, 1, self.status(), 0, 0)

    def config(self, now_us, period, timeout, drive, jog, centre, travel):
        self.short(now_us)
        timeout, drive = min(timeout, 300_000), min(drive, 32767)
        self.limits = min(period, timeout), timeout, drive, min(jog, drive), centre, travel
        return struct.pack("<BIIHHiI", 0x82, *self.limits)

    def poll(self, now_us, seq):
        self.physics.advance(now_us)
        cart, pole = (a - b for a, b in zip(self.hardware.counts(seq), self.origin, strict=True))
        if self.opcode == DRIVE and abs(cart - self.limits[4]) > self.limits[5]:
            self.short(now_us, 2)
        self.awaited = seq, now_us
        echo = self.applied, self.applied_seq, self.latency, self.status(), self.fault, self.errors
        return struct.pack("<BHIiihHHBBB", 0x83, seq, now_us, cart, pole, *echo)

    def command(self, now_us, seq, opcode, value):
        awaited_seq, read_us = self.awaited or (None, 0)
        fresh = self.limits and seq == awaited_seq and now_us - read_us < self.limits[0]
        if not self.limits or opcode not in (DRIVE, JOG):
            self.short(now_us)
            self.fault *= not (fresh and opcode == IDLE)
        elif opcode == DRIVE and not self.limits[5]:
            self.short(now_us, 5)
            fresh = False
        elif fresh := fresh and not self.fault:
            most = self.limits[2 if opcode == DRIVE else 3]
            self.opcode, self.applied = opcode, max(-most, min(most, value))
            self.hardware.drive(now_us, self.applied)
        if fresh:
            self.applied_seq, self.latency = seq, min(now_us - read_us, 65535)
            self.accepted_us, self.awaited = now_us, None

    PACKETS = {1: ("<B", hello), 2: ("<IIHHiI", config), 3: ("<H", poll), 4: ("<HBh", command)}  # noqa: RUF012


def first_rig(board, profile, *_):
    return Cable(FirstFirmware(Hardware(profile, 0, True)), profile.serial.baud, Injector([], 0))


def findings(profile):
    port = VirtualPort(first_rig("", profile))
    return {finding.check: finding for finding in preflight.examine_rig(profile, port)}


def test_doctor_passes_it():
    found = findings(BENCH)
    assert {finding.verdict for finding in found.values()} == {"ok"} and "protocol" in found


def test_it_homes_and_balances(monkeypatch):
    monkeypatch.setattr(harness, "simulated_rig", first_rig)
    rig = hanging_rig()
    home(rig)
    assert lift_and_arm(rig).run(500).armed and isinstance(rig.plant, FirstFirmware)
    assert (rig.stats.missed, rig.stats.trips, rig.plant.errors) == (0, 0, 0)


def test_it_is_taken_to_have_the_rates_of_the_profiles_board():
    fine = changed(BENCH, sensors={"cart_m_per_count": 1e-5})
    assert findings(fine)["rates"].verdict == "failed"
    assert findings(changed(fine, firmware={"board": "stm32"}))["rates"].verdict == "ok"


def test_it_is_refused_for_a_stepper(monkeypatch):
    monkeypatch.setattr(harness, "simulated_rig", first_rig)
    with pytest.raises(UprightError, match="has no ramps"):
        hanging_rig(STEPPER)
