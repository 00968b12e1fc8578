"""The loopback emulator: a rig's firmware in Python, on the simulated cart-pole."""

import math

from hil import packets
from hil.packets import (
    Adopted,
    Command,
    Config,
    Hello,
    Ident,
    MotorKind,
    Opcode,
    Poll,
    Query,
    RampAdopted,
    RampConfig,
    Rates,
    Reading,
    RigFault,
    Status,
)
from hil.simulated.faults import Injection
from hil.simulated.hardware import CHIP_WATCHDOG_US, RESTART_US, WRAP_CLOCK_US, WRAP_COUNT, Hardware
from hil.simulated.ramped_drive import RampedDrive
from plant_sim.interlock import Interlock

# No host can talk a rig into a longer watchdog than this.
MAX_TIMEOUT_US = 300_000
# How long the physics may lag while no frame arrives.
LAG_US = 50_000
# It has no limits of its own, and gives those of a fast board.
EDGE_RATE, STEP_RATE = 1_000_000, 200_000


class Emulator:
    """One that starts `homed` counts from a known zero, as absolute encoders do."""

    def __init__(self, hardware: Hardware, homed: bool) -> None:
        self.hardware = hardware
        self.physics = self.hardware.physics
        self.max_drive = packets.FULL_SCALE
        self._absolute = self._held = homed
        self._zero = 0
        self._origin = 0, 0  # the hardware's counts where the counters read `_zero`
        self._version = packets.VERSION
        self._clock_rate = 1.0
        self._readings = 0
        self._reset_us: int | None = None  # when the chip's watchdog will end a hang
        self._outbox: list[tuple[int, bytes]] = []
        self._start(0)

    @property
    def motor(self) -> float | None:
        """The value at the motor; None while it is shorted."""
        return self.interlock.applied if self.interlock.driving else None

    def run_until(self, now_us: int) -> list[tuple[int, bytes]]:
        if self._reset_us is not None:
            if now_us < self._reset_us:
                return []
            self.reboot(self._reset_us, RESTART_US)
        self._watch(now_us)
        if now_us - self.physics.t_s * 1e6 > LAG_US + self.interlock.period_us:
            self._measure(now_us)
        sent, self._outbox = self._outbox, []
        return sent

    def next_us(self, now_us: int) -> float:
        return math.inf

    def receive(self, data: bytes, now_us: int) -> None:
        if now_us < self._awake_us or self._reset_us is not None:
            return
        self._watch(now_us)
        for packet in self._decoder.packets(data):
            reply: packets.Packet | None = None
            match packet:
                case Poll():
                    reply = self._reading(packet.seq, now_us)
                case Command():
                    self._obey(packet, now_us)
                case Hello():
                    zero = self._zero * self._absolute
                    reply = Ident(self._version, self._status(), zero, zero)
                case Query():
                    reply = Rates(EDGE_RATE, STEP_RATE * self.hardware.stepper)
                case Config() | RampConfig() if not isinstance(packet, RampAdopted):
                    reply = self._configure(packet, now_us)
            if reply:
                self._outbox.append((now_us, packets.encode(reply)))

    def reboot(self, now_us: int, silence_us: int) -> None:
        self._watch(now_us)
        self.interlock.short(now_us)
        self.drive.cut(now_us)
        self.physics.advance(now_us)
        self._start(now_us + silence_us)

    def suffer(self, fault: Injection) -> None:
        match fault.name:
            case "hang" if fault.value:
                self._watch(fault.at_us)
                self._reset_us = self._reset_us or fault.at_us + CHIP_WATCHDOG_US
            case "drift":
                self._set_clock(fault.at_us, self._clock_us(fault.at_us))
                self._clock_rate = 1 + fault.value
            case "wrap" if fault.value and not self._config:
                self._zero = WRAP_COUNT
                self._set_clock(fault.at_us, WRAP_CLOCK_US)
            case "absolute" if fault.value and not self._config:
                self._absolute, self._origin = True, (0, 0)
            case "version":
                self._version = int(fault.value)
            case _:
                self._watch(fault.at_us)
                self.hardware.suffer(fault)
                if self._reset_us is None:
                    self._measure(fault.at_us)

    def _start(self, awake_us: int) -> None:
        self._awake_us = awake_us
        self._set_clock(awake_us, 0)
        self._decoder = packets.Decoder()
        self._config: Adopted | None = None
        self._reset_us = None
        self.drive = RampedDrive(self.hardware)
        self.interlock = Interlock(self.drive, 0, 0)
        self._pole = 0  # as last read
        self._blind, self._seen_us = False, awake_us
        if not self._absolute:
            self._origin = self.hardware.counts(self._readings)

    def _configure(self, config: Config | RampConfig, now_us: int) -> Adopted | RampAdopted:
        self.interlock.short(now_us)
        timeout_us = min(config.timeout_us, MAX_TIMEOUT_US)
        own = MotorKind.STEPPER if self.hardware.stepper else MotorKind.DC
        suits = getattr(config, "motor", MotorKind.DC) == own
        drive_limit = min(config.drive_limit, self.max_drive) * suits
        self._config = Adopted(
            min(config.period_us, timeout_us),
            timeout_us,
            drive_limit,
            min(config.jog_limit, drive_limit),
            config.cart_centre,
            config.cart_travel,
        )
        self.interlock.period_us, self.interlock.timeout_us = self._config.period_us, timeout_us
        ramp = None
        if isinstance(config, RampConfig):
            ramp = RampAdopted(*self._config, own, min(config.top_rate, STEP_RATE), *config[-4:])
        self.drive.configure(now_us, ramp)
        return ramp or self._config

    def _watch(self, now_us: int) -> None:
        """Bring the ramp and the watchdog up to date. A firmware that hangs does neither."""
        if self._reset_us is not None:
            return
        while self.drive.next_us <= now_us:
            self.interlock.watch(int(self.drive.next_us))
            if self.drive.next_us <= now_us:
                self.drive.check()
        self.interlock.watch(now_us)

    def _reading(self, seq: int, now_us: int) -> Reading:
        cart, pole = self._measure(now_us)
        interlock = self.interlock
        interlock.sampled(now_us, seq)
        return Reading(
            seq,
            self._clock_us(round(self.physics.t_s * 1e6)) % 2**32,
            cart,
            pole,
            int(interlock.applied),
            max(0, interlock.applied_seq),
            min(interlock.latency_us, 0xFFFF),
            self._status(),
            RigFault[interlock.fault.upper() or "NONE"],
            self._decoder.errors % 2**8,
        )

    def _obey(self, command: Command, now_us: int) -> None:
        config, (seq, opcode, value) = self._config, command
        if config is None or opcode not in (Opcode.DRIVE, Opcode.JOG):
            self.interlock.stop(now_us, seq, clear=opcode == Opcode.IDLE)
        elif opcode == Opcode.DRIVE and not config.cart_travel:
            self.interlock.trip(now_us, "unhomed")
        else:
            jogging = opcode == Opcode.JOG
            limit = config.jog_limit if jogging else config.drive_limit
            self.interlock.drive(now_us, seq, value, limit, jogging)
            self.drive.jogging = self.interlock.jogging

    def _measure(self, now_us: int) -> tuple[int, int]:
        """Read the counters and the contacts, and hold the limits against them."""
        hardware, interlock, config = self.hardware, self.interlock, self._config
        self._watch(now_us)
        self.physics.advance(now_us)
        self._readings += 1
        cart, pole = hardware.counts(self._readings)
        cart = packets.signed32(cart - self._origin[0] + self._zero)
        self._blind = hardware.in_dead_arc or not hardware.angle_readable
        if not self._blind:
            self._pole = packets.signed32(pole - self._origin[1] + self._zero)
            self._seen_us = now_us
        overdue = interlock.driving and now_us - self._seen_us > packets.LONGEST_BLIND_US
        if overdue or not hardware.angle_readable:
            interlock.trip(now_us, "sensor")
        if config and interlock.driving and not interlock.jogging:
            if abs(packets.signed32(cart - config.cart_centre)) > config.cart_travel:
                interlock.trip(now_us, "travel")
            elif hardware.switch_open:
                interlock.trip(now_us, "switch")
        # A host may recover from a watchdog or the travel limit by itself, and never from these.
        if hardware.estop_open:
            interlock.short(now_us)
            self.drive.cut(now_us)
            interlock.fault = "estop"
        elif interlock.fault in ("watchdog", "travel") and hardware.switch_open:
            interlock.fault = "switch"
        elif interlock.fault in ("watchdog", "travel") and not hardware.angle_readable:
            interlock.fault = "sensor"
        return cart, self._pole

    def _status(self) -> int:
        return (
            Status.CONFIGURED.value * bool(self._config)
            | Status.REFERENCED.value * self._absolute
            | Status.DRIVING.value * self.interlock.driving
            | Status.SWITCH.value * self.hardware.switch_open
            | Status.HELD.value * self._held
            | Status.SLOWING.value * self.drive.slowing
            | Status.BLIND.value * self._blind
        )

    def _clock_us(self, now_us: int) -> int:
        since_us, reading_us = self._clock
        return reading_us + round((now_us - since_us) * self._clock_rate)

    def _set_clock(self, now_us: int, reading_us: int) -> None:
        self._clock = now_us, reading_us
