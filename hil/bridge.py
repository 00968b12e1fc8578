"""The bridge: a serial rig, presented to the daemon as a plant in SI units."""

import math
from contextlib import suppress

from hil import packets
from hil.dead_arc import DeadArc
from hil.homing import Homing, HomingFailed, StandingCheck
from hil.homing_checks import objection
from hil.packets import Adopted, Config, Ident, Opcode, RampAdopted, RampConfig, RigFault, Status
from hil.port import Port, PortError
from hil.rig import Mismatch, Rig
from hil.units import Units, Zero
from plant_sim.errors import UprightError
from plant_sim.messages import Action, Drive, Lost, Poll, Sample, hello_of
from plant_sim.profile import CartPole

# The 16-bit sequence number wraps seconds into every run, so that no rig can get by without it.
FIRST_SEQ = 2**16 - 250
# The share of a period after which a sample would leave no time for its answer.
PATIENCE = 0.9
REOPEN_US = 200_000

# Looking up an enum member costs more than most of a tick's work here.
_DRIVE, _DRIVING = Drive.DRIVE, Opcode.DRIVE
_BLIND = Status.BLIND.value
_POWERED = Opcode.DRIVE, Opcode.JOG
# A stepper that has lost its power, or met a switch, is no longer where its count says.
_STEPS_IN_DOUBT = "estop", "switch"


def check_wire_time(profile: CartPole) -> None:
    """A tick must fit in a period, and so must the new limits that take its place after homing."""
    baud = profile.serial.baud
    limits = (RampConfig, RampAdopted) if profile.ramped else (Config, Adopted)
    needed_s = max(
        packets.wire_time_s(baud, packets.Poll, packets.Reading, packets.Command),
        packets.wire_time_s(baud, *limits),
    )
    if needed_s > PATIENCE * profile.period_s:
        raise UprightError(
            f"one tick takes {needed_s * 1e3:.1f} ms on the wire at {baud} baud; "
            "raise serial.baud or period_s in the profile"
        )


class Bridge:
    def __init__(
        self, profile: CartPole, port: Port, simulated: bool = False, lockstep: bool = False
    ) -> None:
        check_wire_time(profile)
        self._profile = profile
        self.hello = hello_of(profile, False, simulated, lockstep)
        self.rig, self._port, self._units = Rig(port), port, Units(profile)
        self._wait_us = round(PATIENCE * profile.period_s * 1e6)
        self._zero: Zero | None = None
        self._own_zero: Zero | None = None  # that of a referenced rig
        # A missed edge or a loose magnet moves the zero of any rig.
        self._zero_in_doubt = "sensor", *(_STEPS_IN_DOUBT if profile.motor.stepper else ())
        self._arc = DeadArc(profile) if profile.sensors.pole_sensor == "potentiometer" else None
        self._guess = Zero(0, 0)  # for display, until the rig is homed
        self._open = self._greeted = self._configured = self._held = False
        self._reopen_us = 0
        self._port_trouble = ""  # why the port is not open
        self._hold_us = round((profile.timeout_s + profile.period_s) * 1e6)
        self._live_until_us = 0  # when the rig's watchdog is sure to have ended the last force
        self._clock_us = 0
        self._last: packets.Reading | None = None
        self._rig_errors = 0
        self._answered: packets.Reading | None = None  # the last reading that homing has seen
        self._homing: Homing | None = None
        self._asked_home = False  # since the last action of another kind
        self._homing_fault = ""
        self._jogging = False  # the daemon's last action was a jog
        self._at_switch = False  # latched here, since a rig ignores its switches while it jogs

    def connect(self) -> None:
        """Open the port and shake hands, waiting out a reboot."""
        self._port.open()
        self.take_over(None)

    def take_over(self, zero: Zero | None) -> None:
        """Shake hands on a port that is open, and keep the `zero` found since it was opened."""
        self._open, self._zero = True, zero
        self._meet(self.rig.greet())
        self.rig.insist(self._units.config(self._zero))
        self._configured = True

    @property
    def reading(self) -> packets.Reading | None:
        """The latest."""
        return self._last

    def sample(self, poll: Poll, now_us: int) -> Sample | Lost:
        self._port.follow(now_us)
        # Naming a rival is slow, so it waits until the motor is off. It then keeps the motor off.
        if self._port.now_us() >= self._live_until_us and (rival := self._port.rival(search=True)):
            return _lost(poll, rival)
        try:
            if not self._configured:
                self._reconnect()
                return _lost(poll, self._port_trouble or "waiting for the rig's handshake")
            raw = self.rig.poll((FIRST_SEQ + poll.seq) & 0xFFFF, self._wait_us)
            if self._jogging and raw and raw.status & Status.SWITCH:
                self._at_switch = True
                self._send(poll.seq - 1, Opcode.STOP)  # Stale, so that the daemon can still answer.
        except (PortError, Mismatch) as error:
            if isinstance(error, PortError):
                self._drop_port(str(error))
            return _lost(poll, str(error))
        if raw is None:
            return _lost(poll, self._port.rival(search=False) or "the rig did not answer in time")
        if not raw.configured:
            self._greeted = self._configured = False
            return _lost(poll, "the rig has rebooted")
        return self._translate(poll, raw)

    def act(self, action: Action, now_us: int) -> None:
        self._jogging = False
        try:
            if action.mode is _DRIVE:
                self._drive(action)
            elif action.mode is Drive.JOG:
                self._jog(action)
            elif action.mode is Drive.HOME:
                self._home(action.seq)
            else:
                self._rest(action)
        except PortError as error:
            self._drop_port(str(error))

    def idle(self, now_us: int) -> None:
        """The rig's own watchdog looks after it while no daemon does."""

    def close(self) -> None:
        if self._open:
            with suppress(PortError):
                self.rig.command(0, Opcode.STOP)
            self._drop_port("the bridge has ended")

    def _drive(self, action: Action) -> None:
        self._homing, self._asked_home = None, False
        if self._zero is None or self._at_switch:
            self._send(action.seq, Opcode.STOP)
        elif math.isfinite(action.value):
            self._send(action.seq, _DRIVING, self._units.command(action.value))

    def _jog(self, action: Action) -> None:
        self._homing, self._asked_home, self._jogging = None, False, True
        raw = self._last
        self._at_switch |= bool(raw and raw.status & Status.SWITCH)
        if self._zero is None or self._at_switch:
            self._send(action.seq, Opcode.STOP)
        # Without this tick's reading, nothing is known of the switches.
        elif self._reading_of(action.seq) and math.isfinite(action.value):
            self._send(action.seq, *self._units.jog(action.value))

    def _rest(self, action: Action) -> None:
        self._homing, self._asked_home = None, False
        if action.mode is Drive.IDLE:
            self._homing_fault, self._at_switch = "", False
        self._send(action.seq, Opcode.IDLE if action.mode is Drive.IDLE else Opcode.STOP)

    def _home(self, seq: int) -> None:
        if not self._asked_home and not (self._held or self._homing_fault or self._at_switch):
            profile, own_zero = self._profile, self._own_zero
            self._homing = StandingCheck(profile, own_zero) if own_zero else Homing(profile)
            self._zero = None
        self._asked_home = True
        homing, raw = self._homing, self._reading_of(seq)
        if homing is None:
            self._send(seq, Opcode.STOP)
            return
        if raw is None or raw is self._answered:
            return  # This tick's sample was lost, and the rig holds the last force.
        self._answered = raw
        try:
            self._send(seq, *self._units.jog(homing.step(raw)))
            if homing.zero:
                self._adopt(homing)
        except (HomingFailed, Mismatch) as failure:
            self._homing, self._zero, self._homing_fault = None, None, str(failure)
            self._send(seq, Opcode.STOP)

    def _adopt(self, homing: Homing) -> None:
        if homing.findings and (reason := objection(homing.findings, self._profile)):
            raise HomingFailed(reason)
        self._homing, self._zero, self._configured = None, homing.zero, False
        self._reconnect()  # The rig must learn its travel limit.

    def _reading_of(self, seq: int) -> packets.Reading | None:
        raw = self._last
        return raw if raw and raw.seq == (FIRST_SEQ + seq) & 0xFFFF else None

    def _send(self, seq: int, opcode: Opcode, value: int = 0) -> None:
        if self._configured:
            self.rig.command((FIRST_SEQ + seq) & 0xFFFF, opcode, value)
            if opcode in _POWERED:
                self._live_until_us = self._port.now_us() + self._hold_us

    def _translate(self, poll: Poll, raw: packets.Reading) -> Sample:
        if self._last:
            self._clock_us += (raw.time_us - self._last.time_us) % 2**32
            self._rig_errors += (raw.errors - self._last.errors) % 2**8
        else:
            self._guess = self._own_zero or self._units.hanging_at(raw.cart, raw.pole)
        self._last = raw
        fault = packets.fault_name(raw.fault) or self._homing_fault
        if self._at_switch and raw.fault != RigFault.ESTOP:
            fault = "switch"
        if fault and fault in self._zero_in_doubt and not self._held:
            self._zero = None
        x, theta = self._units.pose(raw.cart, raw.pole, self._zero or self._guess)
        if self._arc:
            theta = self._arc.angle(self._clock_us / 1e6, x, theta, bool(raw.status & _BLIND))
        return Sample(
            poll.run,
            poll.seq,
            self._clock_us / 1e6,
            (x, theta),
            self._units.force(raw.applied),
            max(-1, poll.seq - ((raw.seq - raw.applied_seq) % 2**16 or 2**16)),
            raw.latency_us / 1e6,
            fault,
            self._zero is not None,
            self.rig.decoder.errors + self._rig_errors,
        )

    def _reconnect(self) -> None:
        """One step towards a working link, within one tick."""
        if not self._open:
            if self._port.now_us() < self._reopen_us:
                return
            self._port.open()
            self._open, self._port_trouble = True, ""
        if self._greeted:
            # Silence may be a reboot, after which the zero in these limits would be wrong.
            self._greeted = False
            config = self._units.config(self._zero)
            self._greeted = self._configured = self.rig.agree(config, self._wait_us)
        elif ident := self.rig.identify(self._wait_us):
            self._meet(ident)

    def _meet(self, ident: Ident) -> None:
        referenced = bool(ident.status & Status.REFERENCED)
        self._own_zero = Zero(ident.cart_zero, ident.pole_zero) if referenced else None
        # A simulated hand would let go of the pole at the check's command of zero.
        self._held = referenced and bool(ident.status & Status.HELD)
        if not ident.status & Status.CONFIGURED:  # Its clock and its counters have restarted.
            self._zero = self._last = None
            if self._homing:
                self._homing, self._homing_fault = None, "the rig rebooted; check its power supply"
        if self._held or (referenced and self._zero):
            self._zero = self._own_zero
        self._greeted = True

    def _drop_port(self, trouble: str) -> None:
        self._port.close()
        self._port_trouble = trouble
        self._open = self._greeted = self._configured = False
        self._reopen_us = self._port.now_us() + REOPEN_US


def _lost(poll: Poll, reason: str) -> Lost:
    # The daemon hangs up on a message that is too long, and a port's name can be of any length.
    return Lost(poll.run, poll.seq, reason[:240])
