"""Whether an encoder has frozen, jumped or reversed. A cart that only sticks must not look so.

A stepper's count cannot freeze, but runs on when it loses steps. Only the pole then tells.
"""

import math
from typing import NamedTuple

from controller.estimation.kalman import Belief, Kalman, Reading
from plant_sim.actuator import actuator_of
from plant_sim.cartpole import Model, wrap
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import State, clip, inner

# An encoder is broken when it is this far from the model: as shares of the limits.
CART_DOUBT, CART_DOUBT_MOST_M = 0.15, 0.05
POLE_DOUBT = 0.5
DRIFT_SHARE = 0.6  # of the cart's doubt, for its corrections summed over one time constant
# No cart sticks under this many times its dry friction and this share of the force limit.
BREAKAWAY, BREAKAWAY_SHARE = 2.0, 0.15
# On a cart that sticks, an upright pole rests or falls. One that turns back this often is balanced.
BALANCED_TURNS = 4
# Left to the model, even a pole that is truly at rest on one count soon falls. So a ghost starts
# afresh after this many of the pole's time constants.
GHOST_LIFE = 2.5
# Friction in the pivot, or a zero that is not yet learned, lets a pole rest at this lean.
HELD_RAD = math.radians(0.5)
# A stepper has lost steps when the pole has not felt this much of the counted speed, as a share of
# the speed √(g × length). No blow that the pole survives counts for as much.
UNFELT_SHARE = 0.23
# A belt's play can add this much to the cart's move between two samples.
BLUR_M = 0.001


class Tolerance(NamedTuple):
    cart_m: float
    pole_rad: float
    noise_rad: float
    breakaway_n: float
    ghost_life_s: float
    unfelt_s: float  # the drift that a stepper's unfelt speed counts as; 0 on any other motor
    blur_m: float  # of the cart's move between two samples
    most_m_s2: float


Slide = tuple[float, float]  # a distance and a speed


class Evidence(NamedTuple):
    last: State  # the reading before
    drift_m: float  # the cart's recent corrections, summed
    # Since the cart's count last changed: how far the force should have moved it, on the profile's
    # friction and on the most that any rail has; and how often the pole has turned back.
    expected: Slide
    least: Slide
    turns: int
    turn_rad: float  # the pole's last change
    # Since the pole's count last changed: where the cart's motion would have taken the pole.
    ghost_rad: float
    ghost_rad_s: float
    ghost_age_s: float


def tolerance_of(profile: CartPole) -> Tolerance:
    limits, sensors = profile.limits, profile.sensors
    cart_m = min(CART_DOUBT * limits.travel_m, CART_DOUBT_MOST_M) + 8 * sensors.cart_noise_m
    unfelt_m_s = UNFELT_SHARE * profile.gravity_m_s2 / profile.fall_rate_hz
    return Tolerance(
        cart_m,
        POLE_DOUBT * limits.angle_rad + 8 * math.radians(sensors.pole_noise_deg),
        4 * math.radians(sensors.pole_noise_deg),
        BREAKAWAY * actuator_of(profile).cart.dry_friction_n + BREAKAWAY_SHARE * limits.force_n,
        GHOST_LIFE / profile.fall_rate_hz,
        profile.motor.stepper * DRIFT_SHARE * cart_m / unfelt_m_s,
        BLUR_M + 2 * sensors.cart_m_per_count + 8 * sensors.cart_noise_m,
        limits.force_n / profile.cart.mass_kg,
    )


def no_evidence(state: State) -> Evidence:
    return Evidence(state, 0.0, (0.0, 0.0), (0.0, 0.0), 0, 0.0, state[2], state[3], 0.0)


@inner
def _slide(model: Model, slide: Slide, force_n: float, friction_n: float, dt_s: float) -> Slide:
    x_m, v_m_s = slide
    momentum = model.mass_kg * v_m_s + (force_n - clip(force_n, friction_n)) * dt_s
    v_m_s = momentum / (model.mass_kg + model.viscous_n_s_m * dt_s)
    return x_m + v_m_s * dt_s, v_m_s


@inner
def denied_speed(
    tolerance: Tolerance, evidence: Evidence, before: Belief, after: Belief, reading: Reading
) -> float:
    """The speed that the cart's own encoder shows beyond the estimate's, and beyond all doubt.

    A failing angle encoder drags the estimated speed with it before it is found out, and the brake
    must not depend on that. A count that is slower than the estimate may be the one that fails.
    """
    dt_s = reading.dt_s
    if reading.exact or dt_s <= 0:
        return 0.0
    measured_m_s = (reading.values[0] - evidence.last[0]) / dt_s
    error_m_s = measured_m_s - (before.state[1] + after.state[1]) / 2
    if error_m_s * measured_m_s <= 0:
        return 0.0
    return error_m_s - clip(error_m_s, tolerance.blur_m / dt_s + tolerance.most_m_s2 * dt_s / 4)


@inner
def weigh(
    kalman: Kalman,
    tolerance: Tolerance,
    evidence: Evidence,
    before: Belief,
    after: Belief,
    reading: Reading,
    innovation: tuple[float, float],
) -> tuple[Evidence, bool]:
    """The evidence with one more sample, and whether an encoder is broken."""
    model, dt_s, values = kalman.model, reading.dt_s, reading.values
    # A reversed encoder never jumps, but errs the same way tick after tick.
    corrected_m = innovation[0] - (values[0] - after.state[0])
    moved_m = values[0] - evidence.last[0]
    if moved_m * reading.applied_n > 0 and 0 < -corrected_m / moved_m < 1:
        corrected_m = 0.0  # It follows the force, only less than a profile's strong motor would.
    if tolerance.unfelt_s:
        length_m = model.inertia_kg_m2 / model.moment_kg_m
        # A blow comes all at once. Lost steps come no faster than the count accelerates.
        counted_m_s = abs(after.state[1] - before.state[1])
        unfelt_m_s = clip(length_m * kalman.pole_gain[3] * innovation[1], counted_m_s)
        corrected_m = tolerance.unfelt_s * unfelt_m_s
    drift_m = evidence.drift_m * math.exp(-dt_s * kalman.fall_rate_hz) + corrected_m

    expected = least = 0.0, 0.0
    turns, turn_rad, change_rad = 0, evidence.turn_rad, values[2] - evidence.last[2]
    if values[0] == evidence.last[0]:
        force_n = reading.applied_n + model.constant_force_n
        expected = _slide(model, evidence.expected, force_n, model.dry_friction_n, dt_s)
        least = _slide(model, evidence.least, force_n, tolerance.breakaway_n, dt_s)
        turns = evidence.turns if math.cos(values[2]) > 0.9 else 0
    if abs(change_rad) > tolerance.noise_rad:
        turns, turn_rad = turns + (change_rad * turn_rad < 0), change_rad
    owed_m = (expected if turns >= BALANCED_TURNS else least)[0]

    ghost_rad, ghost_rad_s, age_s = after.state[2], after.state[3], 0.0
    if values[2] == evidence.last[2] and evidence.ghost_age_s < tolerance.ghost_life_s:
        lean = math.sin(evidence.ghost_rad)
        fall_rad_s = dt_s * kalman.fall_rate_hz**2 * (lean - clip(lean, HELD_RAD))
        coupling = model.moment_kg_m * math.cos(evidence.ghost_rad) / model.inertia_kg_m2
        tip_rad_s = coupling * (after.state[1] - before.state[1])
        ghost_rad_s = evidence.ghost_rad_s + fall_rad_s - tip_rad_s
        ghost_rad, age_s = evidence.ghost_rad + dt_s * ghost_rad_s, evidence.ghost_age_s + dt_s

    broken = abs(drift_m) > DRIFT_SHARE * tolerance.cart_m or abs(owed_m) > tolerance.cart_m
    stray_rad = wrap(ghost_rad + after.zero_rad - values[2])
    broken |= max(abs(innovation[1]), abs(stray_rad)) > tolerance.pole_rad
    found = Evidence(
        values, drift_m, expected, least, turns, turn_rad, ghost_rad, ghost_rad_s, age_s
    )
    return found, broken
