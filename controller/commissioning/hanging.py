"""The stages with the pole hanging and no model yet: the ramp, the first homing and the probe."""

import math
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from controller.commissioning.probing import Probe
from controller.commissioning.readings import driven_s, save_log, seconds_of
from controller.commissioning.station import Answer, Station
from hil.homing import Findings, Homing
from hil.homing_checks import SCALE_TOLERANCE, reversed_sign, scale_ratio
from hil.packets import Opcode, Reading
from hil.ramp import SPREAD, FirstHoming, Ramp, in_volts, with_length
from hil.units import Units, Zero
from plant_sim.errors import UprightError
from plant_sim.profile import ENVELOPE_N, STRONG_N, CartPole

# Of the envelope, the rest is for the error of the motor's measured strength.
MOST_FORCE_N = 7.5
STRONG_SHARE = 0.5  # of the supply: the most that a strong motor's rounded pulses reach
# A pole that falls by more than this in a period gets a shorter one, in its own time constants.
MOST_FALL_PER_PERIOD, SHORT_PERIOD_S = 0.14, 0.01


class Homed(NamedTuple):
    rough: CartPole  # its signs, scales and track are final, and its force limit is `safe_v`
    zero: Zero


def safe_v(draft: CartPole) -> float:
    """What keeps the strongest motor that the rig may have within the envelope."""
    return min(draft.motor.supply_v, draft.motor.volts(ENVELOPE_N / SPREAD))


class HangingStages:
    def __init__(self, station: Station, draft: CartPole, folder: Path) -> None:
        self._station, self._draft, self._folder = station, draft, folder
        self.driven_s = self.probed_s = 0.0

    def ramp(self) -> tuple[CartPole, int | None]:
        """A profile to home by, and the pole's count as it hangs. A stepper needs no pulses."""
        draft, motor = self._draft, self._draft.motor
        if motor.stepper:
            return draft, None
        if draft.ramped:
            blind = in_volts(draft, STRONG_SHARE * motor.supply_v)
            ramp = Ramp(blind, motor, motor.volts(min(MOST_FORCE_N, draft.limits.force_n)))
        else:
            blind = in_volts(draft, safe_v(draft))
            ramp = Ramp(blind, None, motor.supply_v)
        units = Units(blind)

        def answer(reading: Reading) -> tuple[Opcode, int] | None:
            volts = ramp.step(reading)
            return None if ramp.ended else units.jog(volts)

        self._conduct("ramp.log", blind, None, answer)
        rough = ramp.rough_profile()
        # Homing and the probe count on a motor that is no stronger than SPREAD allows.
        unforeseen = ramp.least_n > max(STRONG_N, SPREAD * motor.most_n)
        if unforeseen and not draft.ramped and motor.command == "auto":
            raise UprightError(
                f"the motor seems to pull with {ramp.least_n:.0f} N or more, too much to measure "
                "safely, or else the belt is slack; tighten that, or give the motor's constants "
                'in a draft with --plant. If it has them already, set motor.command to "voltage"'
            )
        return rough, ramp.hanging_count

    def home(self, rough: CartPole, hanging_count: int | None) -> Homed:
        homing = Homing(rough) if hanging_count is None else FirstHoming(rough, hanging_count)
        units = Units(rough)

        def answer(reading: Reading) -> tuple[Opcode, int] | None:
            force_n = homing.step(reading)
            return None if homing.findings else units.jog(force_n)

        self._conduct("homing.log", rough, None, answer)
        assert homing.findings
        if hanging_count is None:
            hanging_count = homing.findings.zero.pole + units.counts(0, math.pi)[1]
        measured = self._measured(rough, homing.findings)
        return Homed(measured, Units(measured).hanging_at(homing.findings.zero.cart, hanging_count))

    def probe(self, homed: Homed, seed: int) -> list[Reading]:
        log = "probe-ramped.log" if self.probed_s else "probe.log"
        seen = self._conduct(log, *homed, Probe(*homed, seed).answer)
        self.probed_s += seconds_of(seen)
        return seen

    def _measured(self, rough: CartPole, findings: Findings) -> CartPole:
        """`rough` with the scale that the ruler gives, which the pole's swing must bear out."""
        track_m, counts = 2 * rough.cart.end_stop_m, rough.sensors.pole_counts_per_turn
        stretch = track_m / findings.track_m
        ratio = scale_ratio(findings, rough) / stretch
        sensors, motor, period_s = rough.sensors, rough.motor, rough.period_s
        if reversed_sign(findings) and motor.stepper:
            sensors = replace(sensors, pole_sign=-sensors.pole_sign)
        elif reversed_sign(findings):
            raise UprightError("an encoder has changed its direction; check its wires")
        if not 1 / SCALE_TOLERANCE <= ratio <= SCALE_TOLERANCE:
            raise UprightError(
                f"by the pole's swing the cart travels {ratio * track_m:.2g} m, not {track_m:g} m, "
                f"or else the angle encoder has about {ratio * counts:.0f} counts to a turn, not "
                f"{counts}; clear the track, and check --track-m and --pole-counts (4 to a line)"
            )
        if findings.swing.rate_hz * period_s > MOST_FALL_PER_PERIOD:
            period_s = min(period_s, SHORT_PERIOD_S)
        if rough.ramped:
            motor = replace(
                motor,
                back_emf_v_s_rad=motor.back_emf_v_s_rad / stretch,
                # It keeps the step rate that the rig has agreed to.
                top_speed_m_s=round(motor.top_speed_m_s * min(1.0, stretch), 3),
            )
            force_n = min(MOST_FORCE_N, self._draft.limits.force_n)
        else:
            motor = replace(motor, torque_n_m_a=motor.torque_n_m_a * stretch)
            force_n = min(ENVELOPE_N, motor.force_n(safe_v(self._draft)))
        scale = float(f"{rough.sensors.cart_m_per_count * stretch:.5g}")
        return replace(
            with_length(rough, rough.gravity_m_s2 / findings.swing.rate_hz**2),
            period_s=period_s,
            motor=motor,
            sensors=replace(sensors, cart_m_per_count=scale),
            limits=replace(self._draft.limits, force_n=force_n),
        )

    def _conduct(
        self, log: str, profile: CartPole, zero: Zero | None, answer: Answer
    ) -> list[Reading]:
        seen: list[Reading] = []
        try:
            self._station.conduct(profile, zero, answer, seen)
        finally:
            self.driven_s += driven_s(seen)
            if len(seen) > 1:
                zero = zero or Units(profile).hanging_at(seen[0].cart, seen[0].pole)
                save_log(self._folder / log, seen, profile, zero)
        return seen
