"""A homed rig's measurements against its profile: the objections, and the profile corrected."""

import math

from msgspec.structs import replace

from hil.homing import Findings
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole

SCALE_TOLERANCE = 1.2
TRACK_TOLERANCE = 0.1
# A data sheet may give an encoder's lines, or its counts at two or four edges a line.
_EDGE_FACTORS = 1, 2, 4, 0.5, 0.25


def reversed_sign(findings: Findings) -> str:
    """The profile key whose sign is wrong, if any.

    Reversing all three only mirrors the rig, so two wrong signs show as the third.
    """
    pole_agrees = findings.swing.coupling_rad_m > 0
    if findings.motor_agrees:
        return "" if pole_agrees else "sensors.pole_sign"
    return "motor.sign" if pole_agrees else "sensors.cart_sign"


def scale_ratio(findings: Findings, profile: CartPole) -> float:
    """How much too large angles read, over how much too large distances do.

    Any pole's coupling is its rate squared over gravity, whatever its mass and length.
    """
    return abs(findings.swing.coupling_rad_m) * profile.gravity_m_s2 / findings.swing.rate_hz**2


def objection(findings: Findings, profile: CartPole) -> str:
    """Why the rig must not be armed with this profile, if there is a reason."""
    remedy = "or run `upright calibrate`"
    if key := reversed_sign(findings):
        part = {"motor.sign": "the motor", "sensors.cart_sign": "the cart's encoder"}
        return f"{part.get(key, 'the angle encoder')} is reversed; negate {key}, {remedy}"
    if not _near_one(ratio := scale_ratio(findings, profile)):
        return f"{_disagreement(ratio)}, {remedy}"
    stated_m = 2 * profile.cart.end_stop_m
    # An obstacle moves the centre, and must not use up the room in which the cart stops.
    shortest_m = max(
        stated_m * (1 - TRACK_TOLERANCE), profile.cart.end_stop_m + profile.limits.travel_m
    )
    if not shortest_m <= findings.track_m <= stated_m * (1 + TRACK_TOLERANCE):
        return (
            f"the track measures {findings.track_m:.3f} m, not twice cart.end_stop_m "
            f"({stated_m:.3f} m); clear the track, {remedy}"
        )
    return ""


def corrected(findings: Findings, profile: CartPole, track_m: float | None = None) -> CartPole:
    """`profile` with the signs, scales and track measured. `track_m` is from a tape measure."""
    motor, sensors, limits = profile.motor, profile.sensors, profile.limits
    match reversed_sign(findings).split("."):
        case ["motor", _]:
            motor = replace(motor, sign=-motor.sign)
        case ["sensors", key]:
            sensors = replace(sensors, **{key: -getattr(sensors, key)})

    stretch = track_m / findings.track_m if track_m else 1.0
    ratio = scale_ratio(findings, profile) / stretch
    # Without a tape measure, either scale could be the wrong one.
    factors = _EDGE_FACTORS if track_m and sensors.pole_sensor == "encoder" else (1,)
    factor = next((factor for factor in factors if _near_one(ratio / factor)), None)
    if factor is None:
        remedy = "and --track-m" if track_m else "or measure the cart's travel and give --track-m"
        raise UprightError(f"{_disagreement(ratio)}, {remedy}")
    sensors = replace(
        sensors,
        cart_m_per_count=float(f"{sensors.cart_m_per_count * stretch:.5g}"),
        pole_counts_per_turn=round(sensors.pole_counts_per_turn * factor),
    )

    end_stop_m = round(findings.track_m * stretch / 2, 4)
    # A shorter track keeps the room to stop in, for as long as that leaves half of it to use.
    room_m = profile.cart.end_stop_m - limits.travel_m
    travel_m = min(limits.travel_m, max(end_stop_m - room_m, end_stop_m / 2))
    return replace(
        profile,
        cart=replace(profile.cart, end_stop_m=end_stop_m),
        motor=motor,
        sensors=sensors,
        limits=replace(limits, travel_m=round(travel_m, 4)),
    )


def _near_one(ratio: float) -> bool:
    return abs(math.log(ratio)) <= math.log(SCALE_TOLERANCE)


def _disagreement(ratio: float) -> str:
    return (
        f"the pole swings {ratio:.2f} times as far as the cart's motion implies; "
        "check sensors.pole_counts_per_turn and sensors.cart_m_per_count"
    )
