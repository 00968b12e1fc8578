"""The part of docs/serial-protocol.md that can be checked on any rig without moving it.

Every motor value sent is 0, and so are the limits, so that not even a wrong firmware gets a force.
"""

from collections.abc import Callable

from hil import packets
from hil.framing import frame
from hil.packets import Config, MotorKind, Opcode, Poll, RampConfig, Reading, RigFault, Status
from hil.rig import RETRY_US, Rig

# The longest times that a rig must accept, which leaves a busy host room to be late.
HARMLESS = Config(100_000, 300_000, 0, 0, 0, 2**32 - 1)
# Longer than any ramp takes to come to rest.
SLOWING_US = 3_000_000


class Breach(Exception):
    """The rig has broken a rule of the protocol."""


class Probe:
    """A rig that is configured and idle, with nothing latched."""

    def __init__(self, rig: Rig, config: Config | RampConfig = HARMLESS) -> None:
        self.rig, self.seq = rig, 0xFFFD  # The checks cross the wrap.
        self.configure(config)
        # A drive of 0 would hold the speed of a stepper that is still slowing.
        until_us = rig.port.now_us() + SLOWING_US
        while self.tick(Opcode.IDLE).status & Status.SLOWING:
            expect(rig.port.now_us() < until_us, "a ramp must come to rest after a Config")

    def configure(self, config: Config | RampConfig) -> None:
        adopted = self.rig.configure(config, RETRY_US)
        expect(adopted == tuple(config), "a Config within the limits must be adopted as it is")

    def poll(self) -> Reading:
        self.seq = (self.seq + 1) & 0xFFFF
        reading = self.rig.poll(self.seq, RETRY_US)
        if reading is None:
            raise Breach("a Poll must be answered by a Reading with its seq")
        return reading

    def tick(self, opcode: int, value: int = 0) -> Reading:
        """Answer a reading, and return the next one, which shows the effect."""
        self.rig.command(self.poll().seq, opcode, value)
        return self.poll()

    def accepted(self, reading: Reading) -> bool:
        return reading.applied_seq == (reading.seq - 1) & 0xFFFF


def expect(holds: object, rule: str) -> None:
    if not holds:
        raise Breach(rule)


def driving(reading: Reading) -> bool:
    return bool(reading.status & Status.DRIVING)


def check_limits(probe: Probe) -> None:
    greedy = HARMLESS._replace(period_us=10**7, timeout_us=10**7, jog_limit=1)
    adopted = probe.rig.configure(greedy, RETRY_US)
    expect(adopted == (300_000, *HARMLESS[1:]), "a Config must be cut to the rig's own limits")
    expect(probe.poll().configured, "a Config must set the configured bit")


def check_clock(probe: Probe) -> None:
    now_us = probe.rig.port.now_us
    before_us, first = now_us(), probe.poll()
    probe.rig.pause(50_000)
    elapsed_us = (probe.poll().time_us - first.time_us) % 2**32
    expect(45_000 < elapsed_us < 1.1 * (now_us() - before_us), "time_us must count microseconds")


def check_damage(probe: Probe) -> None:
    errors, poll = probe.poll().errors, packets.encode(Poll(0x1234))
    flipped = poll[:3] + b"\x35" + poll[4:]
    for bad in flipped, frame(b"\x7f"), frame(b"\x03\x34\x12\x00"), b"\0" + b"x" * 49 + b"\0":
        probe.rig.port.write(bad)
        expect(not probe.rig.pause(20_000), "a damaged or unknown frame must not be answered")
    expect((probe.poll().errors - errors) % 256 == 4, "each dropped frame must count one error")
    probe.rig.port.write(b"junk")
    probe.poll()


def check_freshness(probe: Probe) -> None:
    rig = probe.rig
    old = probe.poll()
    probe.poll()
    rig.command(old.seq, Opcode.DRIVE)
    late = probe.poll()
    expect(not driving(late), "a Command for an earlier reading must be refused")
    rig.pause(HARMLESS.period_us + 10_000)
    rig.command(late.seq, Opcode.DRIVE)
    expect(not driving(probe.poll()), "a Command that is a period late must be refused")
    reading = probe.tick(Opcode.DRIVE)
    expect(
        driving(reading) and probe.accepted(reading), "a fresh drive must be accepted and echoed"
    )
    expect(reading.latency_us > 0, "latency_us must be the time from reading to acceptance")


def check_stop(probe: Probe) -> None:
    for opcode in Opcode.STOP, Opcode.IDLE, 200:
        expect(driving(probe.tick(Opcode.JOG)), "a fresh jog must be accepted")
        probe.rig.command(probe.seq ^ 0x100, opcode)
        expect(
            not driving(probe.poll()), "stop, idle and unknown opcodes must short, even if stale"
        )
    probe.tick(Opcode.JOG)
    probe.configure(HARMLESS)
    expect(not driving(probe.poll()), "a Config must short the motor")


def check_watchdog(probe: Probe) -> None:
    probe.tick(Opcode.DRIVE)
    probe.rig.pause(HARMLESS.timeout_us + 40_000)
    reading = probe.poll()
    expect(
        reading.fault == RigFault.WATCHDOG and not driving(reading),
        "the watchdog must short the motor and latch at the timeout",
    )


def check_latch(probe: Probe) -> None:
    probe.configure(HARMLESS._replace(cart_travel=0))
    reading = probe.tick(Opcode.DRIVE)
    expect(reading.fault == RigFault.UNHOMED, "a drive with no travel must latch `unhomed`")
    probe.configure(HARMLESS)
    probe.tick(Opcode.STOP)
    probe.rig.command(probe.seq ^ 0x100, Opcode.IDLE)
    for opcode in Opcode.DRIVE, Opcode.JOG:
        reading = probe.tick(opcode)
        expect(reading.fault and not driving(reading), "only a fresh idle may clear the latch")
    expect(not probe.tick(Opcode.IDLE).fault, "a fresh idle must clear the latch")


def check_rates(probe: Probe) -> None:
    seq = probe.poll().seq
    if probe.rig.rates() is None:
        return  # Like ramps, they are optional.
    probe.rig.command(seq, Opcode.JOG)
    expect(driving(probe.poll()), "a Query must change no state")
    probe.rig.rates()
    expect(driving(probe.poll()), "a Query must change no state")


def check_ramps(probe: Probe) -> None:
    rig, rates = probe.rig, probe.rig.rates()
    probe.tick(Opcode.JOG)
    adopted = rig.configure(
        RampConfig(*HARMLESS, MotorKind.STEPPER, 2**32 - 1, 1, 0, 0, 0), RETRY_US
    )
    if not isinstance(adopted, RampConfig):
        probe.tick(Opcode.STOP)
        return
    expect(not driving(probe.poll()), "a RampConfig must end the command in force")
    expect(
        adopted[:6] == HARMLESS and adopted[-4:] == (1, 0, 0, 0),
        "a RampConfig within the limits must be adopted as it is",
    )
    if rates:
        own = MotorKind.STEPPER if rates.step_rate else MotorKind.DC
        expect(adopted.motor == own, "a rig must adopt its own kind of motor")
        too_fast = own == MotorKind.STEPPER and adopted.top_rate > rates.step_rate
        expect(not too_fast, "top_rate must be cut to the rig's step_rate")
    probe.configure(RampConfig(*HARMLESS, adopted.motor, 0, 0, 0, 0, 0))
    expect(driving(probe.tick(Opcode.DRIVE)), "a fresh drive must be accepted after a RampConfig")
    status = probe.tick(Opcode.STOP).status
    expect(not status & (Status.DRIVING | Status.SLOWING), "a ramp at rest must stop at once")


CHECKS: tuple[Callable[[Probe], None], ...] = (
    check_limits,
    check_clock,
    check_damage,
    check_freshness,
    check_stop,
    check_watchdog,
    check_latch,
    check_rates,
    check_ramps,
)


def breaches(rig: Rig) -> list[str]:
    """The rules that the rig breaks. It is left shorted, unhomed and with limits of 0."""
    found = []
    for check in CHECKS:
        try:
            check(Probe(rig))
        except Breach as breach:
            found.append(str(breach))
    rig.configure(HARMLESS._replace(cart_travel=0), RETRY_US)
    return list(dict.fromkeys(found))
