"""The one brake that is certain: the shorted motor, or a ramped rig's own ramp to rest.

Under a drag b, the momentum p of cart and pole carries them to x + p / b, whatever the pole does,
and a force F moves that resting point at F / b. If the link dies, the rig holds its last force
until its watchdog fires. So a force is allowed only if the resting point would then still be short
of the end stop. Dry friction is left out: a swinging pole shakes the cart free of it.
"""

import math
from typing import NamedTuple

from plant_sim.actuator import actuator_of
from plant_sim.cartpole import model_of, recoil_kg_m
from plant_sim.profile import ENVELOPE_N, CartPole
from plant_sim.runtime.jit import State, clip, inner, kernel

# For the error of the estimated speed, and for what homing and a belt leave of the position.
GLIDE_RESERVE = 1.1
TRACK_RESERVE = 0.02
# A pole that falls from upright passes the bottom at twice its fall rate, or more if thrown.
SWING_RATES = 2.5
LEAST_DRAG_N_S_M = 1e-6
# A motor that cannot pass the envelope at rest, give or take rounding, gets its whole supply.
WEAK_N = 1.05 * ENVELOPE_N


class Brake(NamedTuple):
    mass_kg: float
    lever_m: float  # how far a level pole shifts the centre of mass of cart and pole
    driven_n_s_m: float  # the drag while the motor is driven
    shorted_n_s_m: float
    full_speed_m_s: float  # beyond this, the brake's own drag has reached the force limit
    force_n: float
    hold_s: float  # how long the rig holds a force that nothing follows
    felt_n_s_m: float  # the back-EMF that adds to a force against the motion; 0 on a weak motor
    room_m: float  # from the centre, for the resting point


def brake_of(profile: CartPole) -> Brake:
    """The brake of the heaviest and freest plant within the profile's uncertainty."""
    model, doubt, force_n = model_of(profile), profile.uncertainty, profile.limits.force_n
    mass_kg = model.mass_kg * (1 + doubt.mass)
    lever_m = recoil_kg_m(model) / model.mass_kg
    weakest = (1 - doubt.friction) / GLIDE_RESERVE
    own_n_s_m = actuator_of(profile).brake_drag_n_s_m
    driven_n_s_m = weakest * model.viscous_n_s_m
    shorted_n_s_m = max(driven_n_s_m + weakest * own_n_s_m, LEAST_DRAG_N_S_M)
    # The dropped pole rocks the cart about its resting point: the less, the more drag holds it.
    freedom = SWING_RATES * profile.fall_rate_hz * mass_kg / shorted_n_s_m
    rocking_m = lever_m * (1 + doubt.mass + doubt.length) * min(freedom, 1.5)
    blur_m = TRACK_RESERVE * profile.cart.end_stop_m + 3 * profile.sensors.cart_noise_m
    # A profile that gives no back-EMF may have it in its viscous friction.
    felt_n_s_m = model.back_emf_n_s_m or model.viscous_n_s_m
    return Brake(
        mass_kg,
        lever_m,
        driven_n_s_m,
        shorted_n_s_m,
        force_n / own_n_s_m if own_n_s_m else math.inf,
        force_n,
        # The watchdog waits a quarter of a period more for an answer that is due.
        hold_s=profile.timeout_s + profile.period_s / 4,
        felt_n_s_m=felt_n_s_m if profile.motor.most_n > WEAK_N else 0.0,
        room_m=profile.cart.end_stop_m - rocking_m - blur_m,
    )


@inner
def _glide_s(brake: Brake, fastest_m_s: float) -> float:
    """The shorted cart's stopping distance over its speed, for any speed up to `fastest_m_s`."""
    beyond_m_s = max(0.0, fastest_m_s - brake.full_speed_m_s)
    saturated_s = beyond_m_s * beyond_m_s / (2 * brake.force_n * fastest_m_s)
    return brake.mass_kg * (1 / brake.shorted_n_s_m + saturated_s)


@kernel
def resting_point(brake: Brake, state: State) -> tuple[float, float]:
    """Where the cart would come to rest if the link died now: at no force, and more per newton."""
    x, v, theta, omega = state
    speed_m_s = v + brake.lever_m * omega * math.cos(theta)
    gained_m_s_n = brake.hold_s / brake.mass_kg
    glide_s = _glide_s(brake, abs(speed_m_s) + gained_m_s_n * brake.force_n)
    # Drag that acts during the hold has already been counted in the glide.
    coast_s = brake.hold_s * max(0.0, 1 - glide_s * brake.driven_n_s_m / brake.mass_kg)
    return x + speed_m_s * (glide_s + coast_s), gained_m_s_n * (glide_s + 0.5 * coast_s)


@kernel
def stoppable_force(brake: Brake, state: State, force_n: float) -> float:
    """The force nearest to `force_n` after which the shorted motor still stops the cart in time.

    Against the cart's motion back-EMF adds to it, and the two together stay within the envelope.
    """
    rest_m, per_newton_m = resting_point(brake, state)
    ends_m = rest_m + per_newton_m * force_n
    if not abs(ends_m) <= brake.room_m:
        force_n = clip((math.copysign(brake.room_m, ends_m) - rest_m) / per_newton_m, brake.force_n)
    if brake.felt_n_s_m and force_n * state[1] < 0:
        return clip(force_n, max(0.0, ENVELOPE_N - brake.felt_n_s_m * abs(state[1])))
    return force_n
