"""From all that the rig has done so far to its profile, in true newtons."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from controller.commissioning.hanging import MOST_FORCE_N, SHORT_PERIOD_S, safe_v
from controller.commissioning.readings import recording_of
from controller.identification import shooting, summary
from controller.identification.identify import identify
from controller.identification.model import parameters_of
from controller.identification.profiles import LEAST_UNCERTAINTY, fitted_profile
from hil.packets import Reading
from hil.ramp import FIRST_DELAY_S, LEAST_LAG_S, SPARE_DUTY, by_force
from hil.units import Zero
from plant_sim.errors import UprightError
from plant_sim.profile import ENVELOPE_N, MOST_HOMING_SHARE, Cart, CartPole

Spells = Sequence[Sequence[Reading]]

# Homing gets this many times the force that keeps the cart moving, for stiction and tight spots.
HOMING_RESERVE = 3.5
# The pole's shape, which is only assumed, may make the cart seem this many times heavier.
HIDDEN_FACTOR = 1.15
STRONG_HOMING_SHARE = 0.4  # for a gearbox, whose friction passes for the driver's dead band
# A fit's standard errors allow for a balancing loop's feedback. Pulses have none, and on the
# referee's tuning rigs the true error of the friction is about this share of its own.
FRICTION_DOUBT = 0.42
# The envelope must hold if the mass is this many standard errors off.
SAFE_ERRORS = 3.5


class Fitted(NamedTuple):
    profile: CartPole
    parameters: dict[str, summary.Estimate]
    misfit: dict[str, float]


def first_guess(probe: Sequence[Reading], rough: CartPole, zero: Zero, draft: CartPole) -> CartPole:
    """The pole's mass is not yet in the newtons of `rough`, so this wants a second fit."""
    fit = identify(recording_of([probe], rough, zero), rough.period_s, rough, imported=False)
    return _weighed(fitted_profile(fit), draft)


def as_ramped(guess: CartPole, draft: CartPole) -> CartPole | None:
    """`guess` as a ramped rig, if its motor has turned out to need that."""
    cart, motor = guess.cart, guess.motor
    if guess.ramped or draft.motor.command == "voltage" or not cart.viscous_n_s_m:
        return None
    idle_v = round(motor.volts(max(cart.dry_friction_n, 1e-6)), 2)
    motor = by_force(motor, motor.force_n_v, cart.viscous_n_s_m, idle_v)
    ramped = replace(
        guess,
        period_s=min(guess.period_s, SHORT_PERIOD_S),
        cart=Cart(cart.mass_kg, cart.end_stop_m),
        motor=replace(motor, command="auto", delay_s=max(motor.delay_s, FIRST_DELAY_S)),
        limits=replace(guess.limits, force_n=min(MOST_FORCE_N, draft.limits.force_n, motor.most_n)),
    )
    return ramped if ramped.ramped else None


def fit_rig(spells: Spells, base: CartPole, zero: Zero, draft: CartPole) -> Fitted:
    """Motion shows only force over mass, so the cart's weight is what measures the motor."""
    recording = recording_of(spells, base, zero)
    fit = shooting.fit(base, recording, base.period_s, parameters_of(base))
    cart_kg = base.cart.mass_kg  # as given, unless an earlier fit has found more
    if not base.ramped:
        freed = shooting.with_pole_weighed(fit, recording, base.period_s)
        if moving_kg := _hidden_mass_kg(freed, cart_kg):
            fit, cart_kg = freed, moving_kg
            logging.getLogger("upright").warning(
                f"by the pole's pull on it the cart has {cart_kg:.2g} kg, so the motor's rotor "
                "must make up the rest; going on with that, and with less voltage"
            )
    draft = replace(draft, cart=replace(draft.cart, mass_kg=cart_kg))
    profile = _weighed(fitted_profile(fit), draft)
    parameters = summary.estimates(fit)
    if base.ramped:
        return Fitted(profile, parameters, summary.misfit_of(fit))
    parameters.pop("pole_mass_kg", None)
    mass = parameters.pop("cart_mass_kg")
    scale = draft.cart.mass_kg / mass.value
    for name in ("drag_n_s_m", "dry_friction_n", "constant_force_n"):
        parameters[name] = summary.Estimate(*(scale * each for each in parameters[name]))
    strength = summary.Estimate(*(profile.motor.force_n_v * each / mass.value for each in mass))
    return Fitted(profile, {"motor_n_v": strength} | parameters, summary.misfit_of(fit))


def _hidden_mass_kg(freed: shooting.Fit, cart_kg: float) -> float:
    """The mass that the weighed pole shows to move, if it is plainly too much for `cart_kg`.

    No scale weighs a rotor's inertia. Left out, it makes the motor seem weaker by the same factor.
    """
    values, pole_kg = freed.values, freed.base.pole.mass_kg
    moving_kg = values.cart_kg * pole_kg / values.pole_kg
    least_kg = values.cart_kg * pole_kg / (values.pole_kg + freed.errors.pole_kg)
    plain = least_kg > cart_kg and moving_kg > HIDDEN_FACTOR * cart_kg
    return _short(moving_kg) if plain else 0.0


def _weighed(fitted: CartPole, draft: CartPole) -> CartPole:
    """The same motion, with the masses that were weighed, and limits that suit it."""
    if fitted.ramped:
        # Its masses are still the draft's. Only the acceleration that they allow has changed.
        limits = replace(fitted.limits, acceleration_m_s2=0.0)
        if not fitted.motor.stepper:
            limits = replace(limits, homing_share=max(limits.homing_share, STRONG_HOMING_SHARE))
        return replace(fitted, limits=limits)
    cart, pole, scale = fitted.cart, fitted.pole, draft.cart.mass_kg / fitted.cart.mass_kg
    cart = replace(
        cart,
        mass_kg=draft.cart.mass_kg,
        viscous_n_s_m=_short(scale * cart.viscous_n_s_m),
        dry_friction_n=_short(scale * cart.dry_friction_n),
        constant_force_n=_short(scale * cart.constant_force_n),
    )
    weight = draft.pole.mass_kg / pole.mass_kg
    pole = replace(
        pole,
        mass_kg=draft.pole.mass_kg,
        inertia_kg_m2=_short(weight * pole.inertia_kg_m2),
        viscous_n_m_s=_short(weight * pole.viscous_n_m_s),
    )
    motor = by_force(
        fitted.motor, _short(scale * fitted.motor.force_n_v), 0.0, fitted.motor.dead_band_v
    )
    most_n = math.floor(100 * motor.most_n) / 100
    # A light cart under much drag hardly shows its mass, and so the motor's strength is in doubt.
    # The lags of the current and the belt pass for mass too, and no standard error shows that.
    lagging = LEAST_LAG_S * cart.viscous_n_s_m / cart.mass_kg
    certain_n = ENVELOPE_N * (1 - max(SAFE_ERRORS * fitted.uncertainty.mass, lagging))
    certain_n = round(max(certain_n, motor.force_n(safe_v(draft))), 2)
    # The draft's motor is a second scale, which owes nothing to the cart's mass.
    drafted_n = round(ENVELOPE_N * motor.force_n_v / draft.motor.force_n_v, 2)
    force_n = min(MOST_FORCE_N, certain_n, drafted_n, draft.limits.force_n, most_n)
    sliding_n = cart.dry_friction_n + abs(cart.constant_force_n)
    # Friction can pass for the dead band, so the duty that the first homing had spare is kept too.
    spare_n = max(HOMING_RESERVE * sliding_n, SPARE_DUTY * motor.supply_v * motor.force_n_v)
    share = min(MOST_HOMING_SHARE, max(draft.limits.homing_share, spare_n / force_n))
    limits = replace(draft.limits, force_n=force_n, homing_share=round(share, 2))
    doubt = fitted.uncertainty
    doubt = replace(doubt, friction=_short(max(LEAST_UNCERTAINTY, FRICTION_DOUBT * doubt.friction)))
    try:
        return replace(fitted, cart=cart, pole=pole, motor=motor, limits=limits, uncertainty=doubt)
    except ValueError as error:
        raise UprightError(
            f"the motion and the given masses make no possible rig ({error}); check --pole-kg, "
            "and that --cart-kg includes the rotor's inertia"
        ) from None


def _short(value: float) -> float:
    return float(f"{value:.4g}")
