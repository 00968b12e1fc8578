"""A proving run: the daemon's own logic swings the pole up, balances it, and lets it down."""

import math
import secrets
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from controller.commissioning.station import Station
from controller.daemon import pacing
from controller.daemon.in_process import DirectLink
from controller.logs.blocks import Header
from controller.logs.journal import Journal
from controller.logs.record import layout_of
from controller.loop.core import Controller
from controller.loop.cycle import Cycle
from controller.policies.policy import Policy
from controller.safety.envelope import BRAKE_S
from controller.safety.states import FAILURES, LIVE, Fault, Margins, Mode
from hil.bridge import Bridge
from hil.packets import Reading
from hil.units import Zero
from plant_sim.actuator import actuator_of
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole
from plant_sim.runtime.files import new_file
from plant_sim.runtime.text import printable

FIRST_SAMPLES_S = 0.1
# A pole that is let go nearer to upright than this may stay there, on its pivot's friction.
# The filter may not allow so much, so after TIPPING_S half of it must do.
TIPPED_RAD, TIPPING_S = math.radians(1.5), 1.0
FALLING_S, LOWERING_S = 4.0, 15.0
CALM_RAD = math.radians(10)
# The lowering policy: its push fades from a swing of about 20° down, and moves the cart over this
# share of its travel.
LOWERING_GAIN, LOWERING_SHARE = 16.0, 0.45
# On a ramped rig: the push as a share of gravity, its gain, and its lag times the fall rate.
RAMPED_PUSH, RAMPED_GAIN, RAMPED_LAG = 0.22, 4.0, 0.2


class Setup(NamedTuple):
    profile: CartPole
    margins: Margins
    balance: Policy
    swing_up: Policy


class ProvingRun:
    """Construction does all that is slow, and `run` touches no disk until the motor is off."""

    def __init__(self, station: Station, setup: Setup, zero: Zero, link: str) -> None:
        self.seen: list[Reading] = []
        self.balanced_s = 0.0
        self.swing_s: float | None = None  # until the last catch
        self.cost: object = None
        self.failure = ""
        self._station, self._setup, self._zero = station, setup, zero
        profile, margins, balance, _ = setup
        self._controller = Controller(profile, balance, margins)
        self._machine, self._lowering = self._controller.machine, lowering_policy(profile)
        self._header = Header(
            run=secrets.randbits(31),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            plant=profile.name,
            period_s=profile.period_s,
            layout=layout_of(profile),
            link=printable(link),
            profile=profile,
            lockstep=station.virtual,
            margins=margins,
            policy_name=balance.name,
            policy=balance.to_bytes(),
        )

    def run(self, hold_s: float, log: Path) -> None:
        """Sets `failure` if the pole did not stay up. What no better fit could mend is raised."""
        blocks: list[bytes] = []

        def keep(block: bytes) -> bool:
            blocks.append(block)
            return True

        journal = Journal(self._header, keep)
        try:
            with self._station.driving():
                self._drive(journal, hold_s)
        finally:
            journal.end()
            with new_file(log) as scratch:
                scratch.write_bytes(b"".join([blocks[0], *blocks]))

    def _drive(self, journal: Journal, hold_s: float) -> None:
        station, profile = self._station, self._setup.profile
        bridge = Bridge(profile, station.port, lockstep=station.virtual)
        bridge.take_over(self._zero)
        cycle = Cycle(self._controller, DirectLink(bridge), [journal], timed=not station.virtual)
        cycle.attend()
        beats = pacing.lockstep() if station.virtual else pacing.wall_clock(profile.period_s)
        try:
            for _ in self._script(hold_s):
                station.check()
                cycle.tick(*next(beats))
                if self._controller.sample and bridge.reading:
                    self.seen.append(bridge.reading)
        finally:
            cycle.close()
            self.cost = cycle.stats.counts()["cost"]

    def _script(self, hold_s: float) -> Iterator[None]:
        """Each item is one tick."""
        yield from self._until(lambda: False, FIRST_SAMPLES_S)
        yield from self._swing_and_hold(hold_s)
        yield from self._let_down()

    def _swing_and_hold(self, hold_s: float) -> Iterator[None]:
        controller, machine, period_s = self._controller, self._machine, self._header.period_s
        controller.command("swing-up", self._setup.swing_up.name, self._setup.swing_up)
        if refusal := controller.command("arm"):
            self._check_rig()
            raise UprightError(refusal)
        began = controller.record.tick
        while self.balanced_s < hold_s:
            yield
            if machine.mode is Mode.ARMED:
                self.balanced_s = machine.age * period_s
                self.swing_s = (controller.record.tick - began - machine.age) * period_s
            elif not (machine.mode in LIVE or machine.arming or machine.recovering):
                self._check_rig()
                self.failure = self._cause()
                yield from self._until(lambda: False, BRAKE_S)
                return

    def _let_down(self) -> Iterator[None]:
        controller, machine = self._controller, self._machine
        # The filter keeps this policy from doing more than tip the pole.
        controller.command("load", "lowering", self._lowering)
        yield from self._until(lambda: self._tipped(TIPPED_RAD), TIPPING_S)
        yield from self._until(lambda: self._tipped(TIPPED_RAD / 2), 2 * TIPPING_S)
        self._check_rig()
        controller.command("disarm")
        controller.command("reset")
        yield from self._until(lambda: False, FIRST_SAMPLES_S)
        yield from self._until(lambda: math.cos(controller.state[2]) < 0, FALLING_S)
        controller.command("swing-up", "lowering", self._lowering)
        if math.cos(controller.state[2]) < 0 and not controller.command("arm"):
            yield from self._until(lambda: self._calm() or bool(machine.fault), LOWERING_S)
        if machine.fault:
            yield from self._until(lambda: False, BRAKE_S)
        self._check_rig()

    def _until(self, done: Callable[[], bool], most_s: float) -> Iterator[None]:
        for _ in range(round(most_s / self._header.period_s)):
            if done():
                return
            yield

    def _tipped(self, angle_rad: float) -> bool:
        return self._machine.mode is not Mode.ARMED or abs(self._controller.state[2]) > angle_rad

    def _calm(self) -> bool:
        _, _, theta, omega = self._controller.state
        swing_rad = math.hypot(math.pi - abs(theta), omega / self._setup.profile.fall_rate_hz)
        return swing_rad < CALM_RAD

    def _check_rig(self) -> None:
        sample = self._controller.sample
        if sample and sample.fault == "estop":
            raise UprightError("the emergency stop is open; release it")
        if sample and sample.fault == "switch":
            raise UprightError("a limit switch has opened; check the switches and the track")
        if sample and not sample.homed:
            raise UprightError("the rig has rebooted; check its power supply")
        if self._machine.fault is Fault.ENCODER:
            raise UprightError(
                self._controller.fault_detail
                or "an encoder has frozen, jumped or slipped; check both, and the belt"
            )

    def _cause(self) -> str:
        controller, fault = self._controller, self._machine.fault
        if not fault:
            return f"the swing-up could not start: {controller.obstacle}"
        detail = ": ".join(filter(None, [fault.name.lower(), controller.fault_detail]))
        if fault in FAILURES:
            return f"the pole was lost after {self.balanced_s:.1f} s ({detail})"
        return f"the run ended in a fault ({detail})"


def lowering_policy(profile: CartPole) -> Policy:
    """Energy shaping, with the energy of a hanging pole as its goal."""
    actuator, limits, rate_hz = actuator_of(profile), profile.limits, profile.fall_rate_hz
    inertia_n_s_m = actuator.mass_kg * rate_hz
    impedance_n_s_m = math.hypot(inertia_n_s_m, actuator.drag_n_s_m)
    speed_m_s = LOWERING_SHARE * limits.travel_m * rate_hz
    push_n = min(0.7 * limits.force_n, impedance_n_s_m * speed_m_s)
    # Against drag a force gives a speed, and only the speed's changes move the pole.
    lead_s = -min(0.8, actuator.drag_n_s_m / inertia_n_s_m) / rate_hz
    gain, damping = LOWERING_GAIN, 0.0
    if profile.ramped:  # With no drag of its own, it would rock the pole up again.
        push_n = min(push_n, RAMPED_PUSH * profile.gravity_m_s2 * actuator.mass_kg)
        gain, damping, lead_s = RAMPED_GAIN, 1.0, -RAMPED_LAG / rate_hz
    stiffness_n_m = 0.4 * push_n / limits.travel_m
    damping_n_s_m = damping * math.sqrt(stiffness_n_m * actuator.mass_kg)
    weights = [rate_hz, push_n, gain, -2.0, lead_s, stiffness_n_m, damping_n_s_m, 0.0, 0.0]
    return Policy.build("energy", "energy", profile, weights)
