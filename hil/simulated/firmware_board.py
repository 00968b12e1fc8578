"""The reference firmware as a simulated board: its pins wired to a driver and the physics."""

import re

from hil import packets
from hil.firmware.chip import Chip, Trouble
from hil.firmware.h_bridges import Pin, bridge_named
from hil.firmware.toolchain import CLOCK_HZ
from hil.simulated.faults import Injection
from hil.simulated.hardware import RESTART_US, WRAP_CLOCK_US, WRAP_COUNT, Hardware
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole

# Chip and physics take turns, and shorter ones while the chip may be acting on a frame.
TURN_US = 2000
BUSY_TURN_US = 500
BUSY_US = 1500
# An AS5600 is read between a Poll and its answer.
READING_US = 1500
# A stepper makes the steps of each such span during the next.
STEPS_US = 1000
_FRAME = re.compile(rb"\0*[^\0]+\0")


class Firmware:
    """If it starts `homed`, the chip is told its zero at each boot, as by a debugger."""

    def __init__(
        self, profile: CartPole, hardware: Hardware, homed: bool, chip: Chip | None = None
    ) -> None:
        self.chip = chip or Chip(profile)
        self.bridge = None if profile.motor.stepper else bridge_named(profile.motor.driver)
        self._busy_us = BUSY_US + READING_US * (profile.sensors.pole_sensor == "as5600")
        self._live = False
        self._steps = 0
        self.hardware = hardware
        self.physics = self.hardware.physics
        self.motor: float | None = None  # the duty, or steps a second; None while it is off
        self._coasting = False
        self._absolute = self._held = homed
        self._stepwise = profile.integrator == "euler"
        self._period_us = round(profile.period_s * 1e6)
        self._cycles_per_us = CLOCK_HZ / 1e6
        self._zero = 0
        self._now_us = self._awake_us = self._busy_until_us = self._sending_us = 0
        self._sending = b""
        self._contacts = False, False
        self._outbox: list[tuple[int, bytes]] = []
        self._decoder = packets.Decoder()
        self._boot()

    def run_until(self, now_us: int) -> list[tuple[int, bytes]]:
        while self._now_us < now_us:
            if self._running:
                busy = self._now_us < self._busy_until_us
                until_us = min(now_us, self._now_us + (BUSY_TURN_US if busy else TURN_US))
                if not self.bridge:
                    until_us = min(until_us, self._now_us - self._now_us % STEPS_US + STEPS_US)
                self._take_turn(until_us)
            else:
                self._now_us = min(now_us, self._awake_us)
                self.physics.advance(self._now_us)
            if not self._running and self._now_us >= self._awake_us:
                self._boot()
        sent, self._outbox = self._outbox, []
        return sent

    def next_us(self, now_us: int) -> float:
        return now_us + (BUSY_TURN_US if now_us < self._busy_until_us else TURN_US)

    def receive(self, data: bytes, now_us: int) -> None:
        if not self._running:
            return
        self.chip.receive(data)
        self._busy_until_us = now_us + self._busy_us
        if self._stepwise and packets.Poll in map(type, self._decoder.packets(data)):
            self.physics.advance(now_us)

    def reboot(self, now_us: int, silence_us: int) -> None:
        self._set_motor(now_us, {})  # In reset and in the bootloader, the driver's pins float.
        if not self.bridge:
            self._steps = self.chip.report.steps
            self._pass_steps(now_us)
        self._running, self._awake_us, self._sending = False, now_us + silence_us, b""

    def suffer(self, fault: Injection) -> None:
        match fault.name:
            case "hang" if fault.value:
                self.chip.hang()
            case "sensor" if not self.chip.wiring.sensor:
                raise UprightError("the firmware's `sensor` fault needs an absolute pole_sensor")
            case "sensor":
                self.chip.wiring.trouble = Trouble.UNPLUGGED if fault.value else Trouble.NONE
            case "drift":
                self._cycles_per_us = CLOCK_HZ / 1e6 * (1 + fault.value)
            case "wrap" if fault.value and not self._busy_until_us:
                self._zero = WRAP_COUNT
                self._set_counters()
                self.chip.set_clock(WRAP_CLOCK_US)
            case "absolute" if fault.value and not self._busy_until_us:
                self._absolute = True
                self._set_counters()
            case _:
                self.hardware.suffer(fault)

    def _boot(self) -> None:
        self._counts = self.hardware.counts(self._now_us // self._period_us)
        self.chip.boot(*self._counts)
        self._set_motor(self._now_us, self.chip.pin_changes()[-1])
        self._running = True
        self._set_counters()

    def _set_counters(self) -> None:
        if self._absolute:
            cart, pole = (packets.signed32(self._zero + count) for count in self._counts)
            self.chip.set_counters(cart, pole, self._zero, referenced=True, held=self._held)
        elif self._zero:
            self.chip.set_counters(self._zero, self._zero, 0, referenced=False, held=False)

    def _take_turn(self, until_us: int) -> None:
        chip, hardware, physics, began_us = self.chip, self.hardware, self.physics, self._now_us
        # A plant that moves in whole periods must begin them at the polls, so while it is held
        # only a poll moves its time on. Within a step it moves in a straight line.
        waits = self._stepwise and physics.held
        if not waits or until_us - physics.t_s * 1e6 > 2 * self._period_us:
            physics.advance(until_us)
        ahead_s = 0.0 if waits else until_us / 1e6 - physics.t_s
        cart, self._counts = self._counts[0], hardware.counts(until_us // self._period_us, ahead_s)
        if not self.bridge and physics.held:
            chip.carry_cart(self._counts[0] - cart)
        if (contacts := (hardware.estop_open, hardware.switch_open)) != self._contacts:
            self._contacts = contacts
            chip.set_contacts(*contacts)

        rate, report = self._cycles_per_us, chip.report
        sent = chip.run(round((until_us - began_us) * rate), *self._counts)
        self._now_us = until_us
        if sent:
            self._collect(sent, began_us + round(report.sent_cycle / rate))
        if report.changes:
            changed_us = min(until_us, began_us + round(report.change_cycle / rate))
            self._set_motor(changed_us, report.changed[report.changes - 1].pins())
        if not self.bridge and not until_us % STEPS_US:
            self._pass_steps(until_us)
        if report.was_reset:
            self.reboot(until_us, RESTART_US)

    def _collect(self, data: bytes, at_us: int) -> None:
        """The cable takes whole frames, dated to their first byte."""
        if not self._sending:
            self._sending_us = at_us
        self._sending += data
        while found := _FRAME.match(self._sending):
            self._outbox.append((self._sending_us, found[0]))
            self._sending, self._sending_us = self._sending[found.end() :], at_us

    def _pass_steps(self, at_us: int) -> None:
        steps, self._steps = self.chip.report.steps - self._steps, self.chip.report.steps
        if steps or self._live:
            self.motor = steps * 1e6 / STEPS_US
            self.hardware.step(at_us, self.motor)
        elif self.motor is not None:
            self.motor = None
            self.hardware.short(at_us)

    def _set_motor(self, at_us: int, pins: dict[str, Pin]) -> None:
        # Only the LED tells a command of zero from rest, in which the hand may pick the pole up.
        self._live = pins.get("D13") == Pin(True)
        if not self.bridge:
            return
        duty, coasting = self.bridge.output(pins)
        live = duty or (self._live and not coasting)
        motor = duty * packets.FULL_SCALE if live else None
        if (motor, coasting) == (self.motor, self._coasting):
            return
        self.motor, self._coasting = motor, coasting
        if motor is not None:
            self.hardware.drive(at_us, motor)
        elif coasting:
            self.physics.coast(at_us)
        else:
            self.hardware.short(at_us)
