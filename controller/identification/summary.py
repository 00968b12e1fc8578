"""What a fit found and what it had to assume, for people and for programs."""

import math
from typing import NamedTuple

from controller.identification.shooting import RANGE_ERRORS, RANGE_HOLDS, Fit
from controller.identification.stretches import LeftOut
from controller.recordings.columns import NOMINAL_SUPPLY_V
from controller.recordings.recording import SERVO_COMMANDS
from plant_sim.actuator import acceleration_m_s2

MOST_SPANS_SHOWN = 5


class Estimate(NamedTuple):
    value: float
    error: float  # one standard error, the model's misfit included
    low: float  # the truth is from `low` to `high` in RANGE_HOLDS of all fits
    high: float


def _estimate(value: float, error: float, least: float = -math.inf) -> Estimate:
    reach = RANGE_ERRORS * error
    return Estimate(value, error, max(least, value - reach), value + reach)


def estimates(fit: Fit) -> dict[str, Estimate]:
    base, values, errors = fit.base, fit.values, fit.errors
    length_m = base.gravity_m_s2 / base.fall_rate_hz**2
    offset_deg = base.sensors.angle_offset_deg + math.degrees(values.offset_rad)
    found = {
        "cart_mass_kg": _estimate(values.cart_kg, errors.cart_kg, 0.0),
        "pendulum_length_m": _estimate(length_m * values.length, length_m * errors.length, 0.0),
        "drag_n_s_m": _estimate(values.viscous_n_s_m, errors.viscous_n_s_m, 0.0),
        "dry_friction_n": _estimate(values.dry_friction_n, errors.dry_friction_n, 0.0),
        "friction_bias": _estimate(values.friction_bias, errors.friction_bias),
        "constant_force_n": _estimate(values.constant_force_n, errors.constant_force_n),
        "dead_band_v": _estimate(values.dead_band_v, errors.dead_band_v, 0.0),
        "pivot_friction_n_m_s": _estimate(values.pivot_n_m_s, errors.pivot_n_m_s, 0.0),
        "delay_s": _estimate(values.delay_s, errors.delay_s),
        "angle_offset_deg": _estimate(offset_deg, math.degrees(errors.offset_rad)),
    }
    if errors.pole_kg:
        found["pole_mass_kg"] = _estimate(values.pole_kg, errors.pole_kg, 0.0)
    if any(values.flaws):
        found["belt_play_m"] = _estimate(values.play_m, errors.play_m, 0.0)
    if base.ramped:
        kept = "pendulum_length_m", "pivot_friction_n_m_s", "delay_s", "angle_offset_deg"
        found = {name: found[name] for name in kept}
        full = acceleration_m_s2(base) * base.cart.mass_kg / values.cart_kg
        found["acceleration_m_s2"] = _estimate(full, full * errors.cart_kg / values.cart_kg)
    if base.integrator == "euler":
        del found["delay_s"]
    return found


def assumptions(fit: Fit, known: bool, command: str, track_known: bool) -> list[str]:
    """`known` says whether the fit began from the rig's own profile."""
    base = fit.base
    notes = []
    if base.ramped:
        notes.append("a ramp hides every force, so masses and friction are the profile's")
    elif known:
        pole = "" if fit.errors.pole_kg else "the pole's mass, "
        notes.append(f"{pole}the motor, the encoders and the limits are the profile's")
        notes.append(
            "masses and forces scale with the profile's motor constant, here "
            f"{base.motor.force_n_v:.3g} N/V: if the cart weighs otherwise, that constant is off "
            "by the same factor, which does control no harm"
        )
    else:
        notes.append("the pole is taken for a light uniform rod: motion hardly shows its mass")
    if command in SERVO_COMMANDS:
        notes.append(
            f"the command is the cart's {command}, so the profile is of a cart of about 1 kg that "
            "takes 1 N for each m/s²: it shows the pendulum's length, "
            "but must not drive the rig, as upright sends only forces"
        )
    if command == "duty" and not known:
        notes.append(f"full duty is taken for {NOMINAL_SUPPLY_V:g} V")
    if command in ("volts", "duty") and not known:
        notes.append(
            f"with no motor data, {base.motor.supply_v:.3g} V is taken to give 10 N: masses and "
            "forces are right only relative to that, which is all that control needs"
        )
    if not known and command not in SERVO_COMMANDS:
        track = "" if track_known else f" and the end stops (±{base.cart.end_stop_m:.3g} m)"
        notes.append(
            f"the supply (the largest command){track} can only be guessed: before this profile "
            "drives a rig, check that and the signs, or fit again with the rig's own as --plant"
        )
    if fit.values.delay_s < -2 * fit.errors.delay_s:
        notes.append("the command was logged a little after it acted, so the delay is set to 0")
    return notes


def describe(found: dict[str, Estimate], misfit: dict[str, float], notes: list[str]) -> str:
    lines = [f"{'':<22}{'fitted':>11}   range that holds in {RANGE_HOLDS:.0%} of fits"]
    for name, (value, _, low, high) in found.items():
        lines.append(f"{name:<22}{value:>11.4g}   {low:.4g} to {high:.4g}")
    left = "unexplained: {force_n:.2f} N, {x_mm:.2f} mm and {theta_deg:.2f}° RMS".format(**misfit)
    return "\n".join([*lines, left, *(f"note: {note}" for note in notes)])


def omissions(left_out: list[LeftOut]) -> list[str]:
    """A line for each cause."""
    lines = []
    for cause in dict.fromkeys(each.cause for each in left_out):
        spans = [
            f"{each.from_s:.2f} to {each.to_s:.2f} s" for each in left_out if each.cause == cause
        ]
        if len(spans) > MOST_SPANS_SHOWN:
            spans[MOST_SPANS_SHOWN:] = [f"and {len(spans) - MOST_SPANS_SHOWN:,} more"]
        lines.append(f"left out {', '.join(spans)}: {cause}")
    return lines


def misfit_of(fit: Fit) -> dict[str, float]:
    force_n, x_m, theta_rad = fit.misfit
    return {"force_n": force_n, "x_mm": 1e3 * x_m, "theta_deg": math.degrees(theta_rad)}


def scores(errors: dict[str, float], baseline: dict[str, float], where: str) -> str:
    ours, inert = (f"{e['x_mm']:.2f} mm and {e['theta_deg']:.2f}°" for e in (errors, baseline))
    return f"100 ms ahead, on {where}: {ours} RMS, against {inert} at constant velocity"
