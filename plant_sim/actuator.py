"""What a command does to the cart. All control is written against this, whatever the motor.

A command is always in newtons. A DC motor under voltage pushes with that force, less its back-EMF.
A *ramped* rig, which has a stepper or a strong gearmotor, changes its speed as if that force acted
on a fixed mass, whatever friction and the pole do. That mass is larger than the true one, so that
the motor's real force stays within the limit.
"""

import math
from typing import NamedTuple

from msgspec.structs import replace

from plant_sim.profile import Cart, CartPole

# A pole that swings right up pulls sideways by at most this many times m l and its fall rate².
SWING_PULL = 2.75
# However much friction and the pole take, this share of the force is left for acceleration.
LEAST_SPARE = 0.25
SHORTEST_RAMP_S = 0.02  # from rest to top speed
# A ramp to rest is a brake that has full force down to what it removes in this time.
LAST_BRAKING_S = 0.001
# Stepping over all of the dry friction would make a cart with less of it chatter.
STEPPED_FRICTION = 0.8


class Actuator(NamedTuple):
    mass_kg: float  # that a command accelerates
    cart: Cart  # with the friction that a command has to overcome
    back_emf_n_s_m: float
    brake_drag_n_s_m: float  # after a stop, beyond all other drag, and up to the force limit
    delay_s: float
    top_speed_m_s: float  # of a ramped rig; 0 where drag sets it

    @property
    def drag_n_s_m(self) -> float:
        return self.cart.viscous_n_s_m + self.back_emf_n_s_m


def actuator_of(profile: CartPole, bare: bool = False) -> Actuator:
    """A `bare` one has no firmware that ramps it: a command is the motor's force at rest."""
    cart, motor = profile.cart, profile.motor
    mass_kg = cart.mass_kg + profile.pole.mass_kg
    if bare or not profile.ramped:
        return Actuator(
            mass_kg, cart, motor.back_emf_n_s_m, motor.brake_drag_n_s_m, motor.delay_s, 0.0
        )
    # A DC motor's speed follows its voltage this late.
    lag_s = 0.0 if motor.stepper else mass_kg / (motor.back_emf_n_s_m + cart.viscous_n_s_m)
    mass_kg = profile.limits.force_n / acceleration_m_s2(profile)
    return Actuator(
        mass_kg,
        Cart(cart.mass_kg, cart.end_stop_m),
        0.0,
        mass_kg / LAST_BRAKING_S,
        motor.delay_s + lag_s,
        top_speed_m_s(profile),
    )


def idle_v(profile: CartPole) -> float:
    """What a ramped DC motor gets beyond its level, for the driver's dead band and friction."""
    motor = profile.motor
    return motor.dead_band_v + STEPPED_FRICTION * profile.cart.dry_friction_n / motor.force_n_v


def top_speed_m_s(profile: CartPole) -> float:
    motor = profile.motor
    if motor.stepper:
        step_m = profile.sensors.cart_m_per_count
        return max(1, math.floor(motor.top_speed_m_s / step_m + 1e-6)) * step_m
    drag_n_s_m = motor.back_emf_n_s_m + profile.cart.viscous_n_s_m
    return (motor.supply_v - idle_v(profile)) * motor.force_n_v / drag_n_s_m


def acceleration_m_s2(profile: CartPole) -> float:
    """A ramped rig's at full command: the most that keeps its motor within the force limit."""
    cart, pole, motor, limits = profile.cart, profile.pole, profile.motor, profile.limits
    top_m_s, acceleration = top_speed_m_s(profile), limits.acceleration_m_s2
    if not acceleration:
        friction_n = cart.dry_friction_n + cart.viscous_n_s_m * top_m_s
        friction_n *= 1 + abs(cart.friction_bias) + profile.uncertainty.friction
        pull_n = SWING_PULL * pole.mass_kg * pole.centre_of_mass_m * profile.fall_rate_hz**2
        spare_n = limits.force_n - friction_n - abs(cart.constant_force_n) - pull_n
        mass_kg = (cart.mass_kg + pole.mass_kg) * (1 + profile.uncertainty.mass)
        # The rig's own clamp takes the voltage that has yet to act for force.
        mass_kg += motor.back_emf_n_s_m * motor.delay_s
        acceleration = max(spare_n, LEAST_SPARE * limits.force_n) / mass_kg
    return min(acceleration, top_m_s / SHORTEST_RAMP_S)


def with_gain(profile: CartPole, gain: float) -> CartPole:
    """A ramped rig on which each command gives `gain` times the acceleration.

    It states its acceleration, so that a newton keeps its meaning when other values are refitted.
    """
    motor, cart = profile.motor, profile.cart
    limits = replace(profile.limits, acceleration_m_s2=gain * acceleration_m_s2(profile))
    motor = replace(
        motor,
        command="acceleration",
        back_emf_v_s_rad=motor.back_emf_v_s_rad / gain,
        drag_n_s_m=motor.drag_n_s_m / gain,
    )
    cart = replace(cart, viscous_n_s_m=cart.viscous_n_s_m / gain)
    return replace(profile, cart=cart, motor=motor, limits=limits)
