"""A fit becomes a profile only if it is sharp enough, and would balance the rig that it shows."""

from msgspec.structs import replace

from controller.identification.profiles import fitted_profile
from controller.identification.shooting import RANGE_ERRORS, Fit
from controller.policies.builtin import pid
from controller.safety.predictive_filter import RELEASE_DEG, RELEASE_RAD, filter_of, recoverable
from controller.simulation.adversaries import varied
from controller.simulation.margins import margins_for
from controller.simulation.rollout import Loop, loop_of, roll_out, with_plant
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole

# The widest ranges that are of any use, as shares of the value, either way.
WIDEST_LENGTH, WIDEST_MASS = 0.25, 0.5
TRIAL = 120.0  # in the pole's time constants
START_SHARE = 0.15  # of the travel: how far off centre a hand lets go
ADVICE = (
    "record a minute with `upright excite` or, for larger motion still, the pole swinging as the "
    "cart is driven to and fro, which `upright commission` does"
)


def vetted_profile(fit: Fit, drives: bool = True) -> CartPole:
    """The fit's profile, or a refusal that says what to record instead.

    One that never `drives` its rig need not balance it.
    """
    for name, share, widest in (
        ("pendulum's length", fit.errors.length / fit.values.length, WIDEST_LENGTH),
        ("cart's mass", fit.errors.cart_kg / fit.values.cart_kg, WIDEST_MASS),
    ):
        if RANGE_ERRORS * share > widest:
            raise UprightError(
                f"not written, as the motion is too small beside what the model cannot explain: "
                f"the {name} is known only to ±{RANGE_ERRORS * share:.0%}; {ADVICE}"
            )
    profile = fitted_profile(fit)
    if drives:
        _check_balances(fit, profile)
    return profile


def _check_balances(fit: Fit, profile: CartPole) -> None:
    """The built-in pid, behind the filter that the daemon would derive from `profile`."""
    play = f"the belt's play ({1e3 * fit.values.play_m:.1f} mm) and " if fit.values.play_m else ""
    remedy = (
        f"{ADVICE}. If that changes nothing, the rig is the cause: check {play}the friction "
        f"({profile.cart.dry_friction_n / profile.limits.force_n:.0%} of full force), the delay "
        f"({1e3 * profile.motor.delay_s:.0f} ms) and the length of the track"
    )
    exact = profile.sensors.exact
    try:
        margins = margins_for(profile, "sim" if exact else "emulator")
    except UprightError:
        raise UprightError(
            f"not written, as the safety filter could not hold the fitted rig; {remedy}"
        ) from None
    assert margins
    loop, policy = loop_of(profile, filter_of(profile, margins)), pid(profile)
    steps = round(TRIAL / (profile.fall_rate_hz * profile.period_s))
    start = START_SHARE * loop.travel_m, 0.0, RELEASE_RAD, 0.0
    if not all(
        recoverable(loop.safety, (side * start[0], 0.0, side * start[2], 0.0)) for side in (-1, 1)
    ):
        raise UprightError(
            f"not written, as the safety filter would not arm at a lean of {RELEASE_DEG:g}° with "
            f"a fit this uncertain; {remedy}"
        )
    for seed, trial in enumerate(_on_likely_rigs(loop, fit, profile)):
        if roll_out(trial, policy, start, steps, seed=seed).fell:
            raise UprightError(
                "not written, as the built-in pid would drop the pole on a rig that explains "
                f"these logs; {remedy}"
            )


def _on_likely_rigs(loop: Loop, fit: Fit, profile: CartPole) -> list[Loop]:
    """The best estimate; then a livelier rig and a more sluggish one, each one error from it."""
    values, errors, motor = fit.values, fit.errors, profile.motor
    loops = []
    for side in (0.0, -1.0, 1.0):
        truth = varied(profile, side, -side, side, side)
        delay_s = max(0.0, motor.delay_s + abs(side) * errors.delay_s)
        flaws = values.flaws._replace(play_m=values.play_m + abs(side) * errors.play_m)
        trial = with_plant(loop, replace(truth, motor=replace(motor, delay_s=delay_s)), flaws)
        dead_band_n = max(-motor.dead_band_v, side * errors.dead_band_v) * motor.force_n_v
        loops.append(trial._replace(model=trial.model._replace(dead_band_n=dead_band_n)))
    return loops
