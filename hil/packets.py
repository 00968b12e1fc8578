"""The packets between host and rig; docs/serial-protocol.md is their specification."""

import struct
from enum import IntEnum, IntFlag
from typing import NamedTuple

from hil.framing import OVERHEAD_BYTES, Deframer, frame

VERSION = 1
FULL_SCALE = 32767  # the command for the whole supply voltage
BITS_PER_BYTE = 10
LONGEST_BLIND_US = 500_000  # that a rig drives for without seeing its pole
RAMP_US = 16384  # a ramped rig's command is the change of its level in this time


class Opcode(IntEnum):
    IDLE = 0
    DRIVE = 1
    JOG = 2
    STOP = 3


class RigFault(IntEnum):
    NONE = 0
    WATCHDOG = 1
    TRAVEL = 2
    ESTOP = 3
    SWITCH = 4
    UNHOMED = 5
    SENSOR = 6


class Status(IntFlag):
    CONFIGURED = 1
    REFERENCED = 2
    DRIVING = 4
    SWITCH = 8
    HELD = 16
    SLOWING = 32
    BLIND = 64


class MotorKind(IntEnum):
    DC = 1
    STEPPER = 2


_CONFIGURED = Status.CONFIGURED.value
_FAULTS = {fault.value: fault.name.lower() for fault in RigFault} | {RigFault.NONE.value: ""}


def fault_name(code: int) -> str:
    """The name of a reading's fault; empty if there is none."""
    return _FAULTS.get(code, f"code {code}")


class Hello(NamedTuple):
    version: int


class Ident(NamedTuple):
    version: int
    status: int
    cart_zero: int
    pole_zero: int


class Config(NamedTuple):
    period_us: int
    timeout_us: int
    drive_limit: int
    jog_limit: int
    cart_centre: int
    cart_travel: int


class Adopted(NamedTuple):
    """The configuration in force, after the rig's own limits."""

    period_us: int
    timeout_us: int
    drive_limit: int
    jog_limit: int
    cart_centre: int
    cart_travel: int


class RampConfig(NamedTuple):
    """A Config after which commands are accelerations."""

    period_us: int
    timeout_us: int
    drive_limit: int
    jog_limit: int
    cart_centre: int
    cart_travel: int
    motor: int
    top_rate: int
    emf: int
    headroom: int
    jog_headroom: int
    dead_band: int


class RampAdopted(RampConfig):
    pass


class Query(NamedTuple):
    pass


class Rates(NamedTuple):
    """The most that the firmware keeps up with, per second."""

    edge_rate: int
    step_rate: int


class Poll(NamedTuple):
    seq: int


class Reading(NamedTuple):
    seq: int
    time_us: int
    cart: int
    pole: int
    applied: int
    applied_seq: int
    latency_us: int
    status: int
    fault: int
    errors: int

    @property
    def configured(self) -> bool:
        return bool(self.status & _CONFIGURED)


class Command(NamedTuple):
    seq: int
    opcode: int
    value: int


Packet = Hello | Ident | Config | Adopted | Poll | Reading | Command | RampConfig | Query | Rates

_LAYOUTS: dict[type[Packet], tuple[int, struct.Struct]] = {
    Hello: (0x01, struct.Struct("<BB")),
    Config: (0x02, struct.Struct("<BIIHHiI")),
    Poll: (0x03, struct.Struct("<BH")),
    Command: (0x04, struct.Struct("<BHBh")),
    RampConfig: (0x05, struct.Struct("<BIIHHiIBIHHHH")),
    Query: (0x06, struct.Struct("<B")),
    Ident: (0x81, struct.Struct("<BBBii")),
    Adopted: (0x82, struct.Struct("<BIIHHiI")),
    Reading: (0x83, struct.Struct("<BHIiihHHBBB")),
    RampAdopted: (0x85, struct.Struct("<BIIHHiIBIHHHH")),
    Rates: (0x86, struct.Struct("<BII")),
}
_BY_CODE = {code: (kind, layout) for kind, (code, layout) in _LAYOUTS.items()}


def encode(packet: Packet) -> bytes:
    code, layout = _LAYOUTS[type(packet)]
    return frame(layout.pack(code, *packet))


def wire_time_s(baud: int, *kinds: type[Packet]) -> float:
    size = sum(_LAYOUTS[kind][1].size + OVERHEAD_BYTES for kind in kinds)
    return size * BITS_PER_BYTE / baud


def signed32(value: int) -> int:
    """`value` as a 32-bit counter holds it. Differences taken this way survive a wrap."""
    return (value + 2**31) % 2**32 - 2**31


class Decoder(Deframer):
    def packets(self, data: bytes) -> list[Packet]:
        found = []
        for payload in self.feed(data):
            kind, layout = _BY_CODE.get(payload[0], (None, None))
            if kind and layout and len(payload) == layout.size:
                found.append(kind(*layout.unpack(payload)[1:]))
            else:
                self.errors += 1
        return found
