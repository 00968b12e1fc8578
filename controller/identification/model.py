"""What a fit adjusts, and the motion that follows from it under a recording's commands."""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from controller.recordings.recording import Recording, volts_of
from plant_sim.actuator import actuator_of
from plant_sim.cartpole import Model, advance, effective_delay, model_of
from plant_sim.flaws import Flaws, Shaft, advance_flawed
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import Matrix, Vector, kernel


class Parameters(NamedTuple):
    """A rig, in the newtons of its base profile's motor."""

    cart_kg: float  # a ramped rig's acceleration is the base profile's, times its cart_kg over this
    length: float  # the pole's size, as a multiple of the base profile's
    viscous_n_s_m: float  # back-EMF included
    dry_friction_n: float
    pivot_n_m_s: float
    delay_s: float  # the current's lag included
    offset_rad: float  # what the angle reads with the pole upright
    constant_force_n: float  # with the cart at the centre
    dead_band_v: float  # the whole of it, and not what the base profile leaves
    friction_bias: float
    pole_kg: float  # the base profile's, unless that is plainly in other newtons than the cart
    # No profile holds the rest. They are fitted so that they do not bend the others.
    play_m: float = 0.0
    stretch_m_n: float = 0.0
    stiction: float = 0.0
    cable_n_m: float = 0.0
    pivot_n_m: float = 0.0

    @property
    def flaws(self) -> Flaws:
        return Flaws(self.play_m, self.stretch_m_n, self.stiction, self.cable_n_m, self.pivot_n_m)

    @property
    def rigid(self) -> "Parameters":
        """What a profile holds of these."""
        return self._replace(**self._field_defaults)


def parameters_of(profile: CartPole) -> Parameters:
    model = model_of(profile)
    return Parameters(
        profile.cart.mass_kg,
        1.0,
        model.viscous_n_s_m,
        model.dry_friction_n,
        model.pivot_friction_n_m_s,
        profile.motor.delay_s,
        0.0,
        profile.cart.constant_force_n,
        profile.motor.dead_band_v,
        profile.cart.friction_bias,
        profile.pole.mass_kg,
    )


def _model(base: CartPole, values: Parameters) -> Model:
    model, weight = model_of(base), values.pole_kg / base.pole.mass_kg
    back_emf_n_s_m = min(model.back_emf_n_s_m, values.viscous_n_s_m)
    heavier = values.cart_kg / base.cart.mass_kg
    return model._replace(
        mass_kg=model.mass_kg * heavier if base.ramped else values.cart_kg + values.pole_kg,
        top_speed_m_s=model.top_speed_m_s / heavier,
        cart_kg=values.cart_kg,
        moment_kg_m=model.moment_kg_m * weight * values.length,
        inertia_kg_m2=model.inertia_kg_m2 * weight * values.length**2,
        viscous_n_s_m=values.viscous_n_s_m,
        back_emf_n_s_m=back_emf_n_s_m,
        dry_friction_n=values.dry_friction_n,
        pivot_friction_n_m_s=values.pivot_n_m_s,
        constant_force_n=values.constant_force_n,
        drag_bias_n_s_m=values.friction_bias * (values.viscous_n_s_m - back_emf_n_s_m),
        grip_bias_n=values.friction_bias * values.dry_friction_n,
    )


def predict(
    base: CartPole,
    values: Parameters,
    recording: Recording,
    times: Matrix,
    starts: Matrix,
    pushes_n: Matrix | None = None,
) -> Matrix:
    """For each row of `times`, the states at the encoders that follow from one at its first time.

    `pushes_n` has, for each time, a force that adds to the motor's since the time before.
    """
    offset = np.array([0, 0, values.offset_rad, 0])
    motor = replace(base.motor, dead_band_v=values.dead_band_v)
    lag_s = actuator_of(base).delay_s - base.motor.delay_s
    states = np.empty((times.size, 4))
    _follow(
        _model(base, values),
        values.flaws,
        np.ascontiguousarray(recording["t"]),
        values.delay_s + lag_s + recording["latency_s"],
        motor.force_n(volts_of(recording, base.motor)),
        np.ascontiguousarray(times),
        starts - offset,
        np.zeros(times.shape) if pushes_n is None else pushes_n,
        states,
    )
    return states.reshape(*times.shape, 4) + offset


@kernel
def _follow(
    model: Model,
    flaws: Flaws,
    t: Vector,
    delays_s: Vector,
    forces: Vector,
    times: Matrix,
    starts: Matrix,
    pushes_n: Matrix,
    states: Matrix,
) -> None:
    """`forces[i]` acts from `delays_s[i]` after `t[i]`. The windows are in order of time."""
    acting, size, flawed = 0, times.shape[1], max(flaws) > 0
    for window in range(len(times)):
        now_s = times[window, 0]
        while acting > 0 and t[acting] + effective_delay(model, delays_s[acting]) > now_s:
            acting -= 1
        while (
            acting + 1 < len(t)
            and t[acting + 1] + effective_delay(model, delays_s[acting + 1]) <= now_s
        ):
            acting += 1
        x, v, theta, omega = starts[window]
        # The belt starts taut, the way that the motor pulls.
        shaft = Shaft(x, v, 0.0)
        state = x - math.copysign(flaws.play_m / 2, forces[acting]), v, theta, omega
        for column in range(size):
            while now_s < times[window, column]:
                until_s = times[window, column]
                if acting + 1 < len(t):
                    switch_s = t[acting + 1] + effective_delay(model, delays_s[acting + 1])
                    if switch_s <= now_s:
                        acting += 1
                        continue
                    until_s = min(until_s, switch_s)
                force_n, span_s = forces[acting] + pushes_n[window, column], until_s - now_s
                if flawed:
                    state, shaft = advance_flawed(model, flaws, state, shaft, force_n, span_s)
                else:
                    state = advance(model, state, force_n, span_s)
                    shaft = Shaft(state[0], state[1], force_n)
                now_s = until_s
            at = window * size + column
            states[at, 0], states[at, 1] = shaft.x_m, shaft.v_m_s
            states[at, 2], states[at, 3] = state[2], state[3]
