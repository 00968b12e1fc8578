"""A plant's physics as a function of time, with the person who picks it up after a fall."""

import math
from abc import ABC, abstractmethod
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from plant_sim import stepper
from plant_sim.actuator import actuator_of
from plant_sim.cartpole import FINE_STEP_S, Model, model_of, past_dead_band, substep, substeps
from plant_sim.errors import UprightError
from plant_sim.flaws import NO_FLAWS, ROTOR_SHARE, Flaws, Shaft, flawed_substep
from plant_sim.profile import CartPole, Profile, Truck
from plant_sim.runtime.jit import State, clip, direct, inner, kernel
from plant_sim.truck import geometry_of, reverse, yard_starts

# After the motor stops, the plant is left alone for REST_S and then carried to a new start.
REST_S = 1.0
CARRY_S = 0.5
# The most that a pole left to itself still swings by.
SWAY_RAD, SWAY_RAD_S = 0.03, 0.1
# A poll this much of a period early, by the plant's grid of whole steps, still gets the step.
EARLY_SHARE = 0.25
_SLACK = Shaft(0.0, 0.0, 0.0)


class Physics(ABC):
    """Commands take effect at their own times, whenever `advance` comes to compute them."""

    state: State

    def __init__(self, grid_s: float, delay_s: float, seed: int) -> None:
        self.t_s = 0.0
        self.action: float | None = None  # None while the motor is shorted
        self.coasting = False  # the motor is open, in place of shorted
        self.held = True
        self._grid_s, self._delay_s = grid_s, delay_s
        self._pending: deque[tuple[float, float | None, bool]] = deque()
        self._rng = np.random.default_rng(seed)

    def drive(self, now_us: int, value: float) -> None:
        self.held = False
        self._pending.append((max(now_us / 1e6, self.t_s) + self._delay_s, value, False))

    def short(self, now_us: int) -> None:
        self._pending.append((max(now_us / 1e6, self.t_s) + self._delay_s, None, False))

    def advance(self, now_us: int) -> None:
        if self.held:
            self.t_s = max(self.t_s, now_us / 1e6)
            return
        until_s = self._on_grid(now_us / 1e6, EARLY_SHARE)
        while self._pending and self._pending[0][0] < until_s - 1e-9:
            at_s, action, coasting = self._pending.popleft()
            self._move_to(self._on_grid(at_s, 1e-6))
            self.action, self.coasting = action, coasting
        self._move_to(until_s)

    def _on_grid(self, t_s: float, slack: float) -> float:
        if not self._grid_s:
            return t_s
        return self.t_s + math.floor((t_s - self.t_s) / self._grid_s + slack) * self._grid_s

    def _move_to(self, t_s: float) -> None:
        if t_s > self.t_s:
            self._move(t_s - self.t_s)
            self.t_s = t_s

    @abstractmethod
    def _move(self, duration_s: float) -> None: ...


class Track(NamedTuple):
    end_stop_m: float
    brake_drag_n_s_m: float
    brake_limit_n: float


class Field(NamedTuple):
    """A stepper's, in terms of the track."""

    ahead_m: float  # of the shaft
    v_m_s: float
    pull_out_n: float


class CartPolePhysics(Physics):
    """Starts held near upright; or `hanging` somewhere on the track, with nobody to pick it up.

    A `bare` one is what a board is wired to: a command is a DC motor's force at rest, or the speed
    of a stepper's field.
    """

    def __init__(
        self, profile: CartPole, seed: int, hanging: bool = False, bare: bool = False
    ) -> None:
        self._model, actuator = model_of(profile, bare), actuator_of(profile, bare)
        super().__init__(profile.period_s * self._model.euler, actuator.delay_s, seed)
        self._limits = limits = profile.limits
        self._track = Track(profile.cart.end_stop_m, actuator.brake_drag_n_s_m, limits.force_n)
        self._friction_n_s_m = actuator.cart.viscous_n_s_m
        self._pull_out_n = profile.motor.pull_out_n if bare else 0.0
        self._field_m = 0.0  # a stepper's, ahead of its shaft: whole cycles of it are lost steps
        self._roam, self._roam_flawed = direct(_roam), direct(_roam_flawed)
        self._flaws: Flaws | None = None
        self._lead = _SLACK  # the shaft's over the cart, so that it follows a cart that is placed
        self._jammed = False
        self._attended = not hanging
        self._lift_s = math.inf
        self._carried: tuple[float, State, State] | None = None
        self.farthest_m = 0.0
        self.state = self._start()
        if hanging:
            self.held = False
            self.state = (self._rng.uniform(-0.7, 0.7) * limits.travel_m, 0.0, math.pi, 0.0)

    @property
    def sensed(self) -> State:
        """The state at the encoders. The cart's is on the motor's side of the belt."""
        x, v, theta, omega = self.state
        if self._pull_out_n:
            speed_m_s = v if self.held else self.action or 0.0
            return x + self._lead.x_m + self._field_m, speed_m_s, theta, omega
        if self._flaws is None:
            return self.state
        return x + self._lead.x_m, v + self._lead.v_m_s, theta, omega

    def set_flaws(self, model: Model, flaws: Flaws) -> None:
        """Move as this model with these flaws from now on."""
        self._model = model
        if flaws == NO_FLAWS:
            self._flaws, self._lead = None, _SLACK
        else:
            self._flaws = flaws

    def drive(self, now_us: int, value: float) -> None:
        self._lift_s, self._carried = math.inf, None
        super().drive(now_us, value)

    def short(self, now_us: int) -> None:
        if self._attended:
            self._lift_s = now_us / 1e6 + REST_S
        super().short(now_us)

    def coast(self, now_us: int) -> None:
        """Open the motor's circuit: no force, and none of the drag that its current makes."""
        self.short(now_us)
        self._pending[-1] = self._pending[-1][0], None, True

    def lift(self, now_us: int) -> None:
        """Carry the plant to a start near upright, and hold it until the motor is driven."""
        self._lift_s = now_us / 1e6

    def sway(self) -> None:
        """Give a hanging pole a slight swing."""
        lean, spin = self._rng.uniform(-1, 1, 2).tolist()
        self.state = (self.state[0], 0.0, math.pi + lean * SWAY_RAD, spin * SWAY_RAD_S)

    def push(self, spin_rad_s: float) -> None:
        if not self.held and not self._jammed:
            x, v, theta, omega = self.state
            self.state = (x, v, theta, omega + spin_rad_s)

    def jam(self, stuck: bool) -> None:
        """Clamp the pole upright on the cart, or free it."""
        self._jammed = stuck
        if stuck:
            x, v, theta, _ = self.state
            self.state = (x, v, math.tau * round(theta / math.tau), 0.0)

    def advance(self, now_us: int) -> None:
        if now_us / 1e6 >= self._lift_s:
            super().advance(round(self._lift_s * 1e6))
            x, _, lean, _ = self._start()
            upright = math.tau * round(self.state[2] / math.tau)
            self._carried = (self.t_s, self.state, (x, 0.0, upright + lean, 0.0))
            self._lift_s, self.held, self.action = math.inf, True, None
            self._lead, self._field_m = _SLACK, 0.0
            self._pending.clear()
        super().advance(now_us)
        if self._carried:
            began_s, (x0, _, theta0, _), (x1, _, theta1, _) = self._carried
            done = min(1.0, (self.t_s - began_s) / CARRY_S)
            rate = (done < 1) / CARRY_S
            dx, dtheta = x1 - x0, theta1 - theta0
            self.state = (x0 + done * dx, rate * dx, theta0 + done * dtheta, rate * dtheta)

    def _start(self) -> State:
        x, lean = self._rng.uniform(-0.15, 0.15, 2).tolist()
        return x * self._limits.travel_m, 0.0, lean * self._limits.angle_rad, 0.0

    def _move(self, duration_s: float) -> None:
        model = self._model._replace(moment_kg_m=0.0) if self._jammed else self._model
        if model.euler and not self._attended and math.cos(self.state[2]) < 0:
            # Euler's steps would pump a hanging pole's swing up until it went over the top.
            model = model._replace(euler=False, step_s=FINE_STEP_S)
        if self.coasting:
            model = model._replace(viscous_n_s_m=self._friction_n_s_m, back_emf_n_s_m=0.0)
        track, force_n = self._track, self.action or 0.0
        shorted = self.action is None and not self.coasting
        if self._pull_out_n:
            field = Field(self._field_m, self.action or 0.0, self._pull_out_n)
            self.state, self._lead, self._field_m, farthest_m = direct(_roam_stepped)(
                model, self._flaws or NO_FLAWS, track, self.state, self._lead, field, duration_s
            )
        elif self._flaws is None:
            self.state, farthest_m = self._roam(
                model, track, self.state, force_n, shorted, duration_s
            )
        else:
            self.state, lead, farthest_m = self._roam_flawed(
                model, self._flaws, track, self.state, self._lead, force_n, shorted, duration_s
            )
            self._lead = lead
        self.farthest_m = max(self.farthest_m, farthest_m)


class TruckPhysics(Physics):
    """Reverses one stride a period while it is steered, and starts afresh when it is stopped."""

    def __init__(self, profile: Truck, seed: int) -> None:
        super().__init__(profile.period_s, 0.0, seed)
        self._truck = geometry_of(profile)
        self.short(0)

    def short(self, now_us: int) -> None:
        start: Any = tuple(yard_starts(self._rng, 1)[0].tolist())
        self.state, self.held, self.action = start, True, None
        self._pending.clear()

    def _move(self, duration_s: float) -> None:
        for _ in range(round(duration_s / self._grid_s)):
            self.state = reverse(self._truck, self.state, self.action or 0.0)


def physics_of(profile: Profile, seed: int, hanging: bool = False) -> Physics:
    if isinstance(profile, Truck):
        if hanging:
            raise UprightError("a truck has no pole to hang; choose a cart-pole with --plant")
        return TruckPhysics(profile, seed)
    physics = CartPolePhysics(profile, seed, hanging)
    if hanging:
        physics.sway()
    return physics


@inner
def _between_stops(model: Model, track: Track, state: State) -> State:
    """An end stop takes all of the cart's speed, and the pole swings on."""
    x, v, theta, omega = state
    if abs(x) >= track.end_stop_m and x * v > 0:
        omega += model.moment_kg_m * math.cos(theta) * v / model.inertia_kg_m2
        v = 0.0
    return clip(x, track.end_stop_m), v, theta, omega


@kernel
def _roam(
    model: Model, track: Track, state: State, force_n: float, shorted: bool, duration_s: float
) -> tuple[State, float]:
    """The dynamics with end stops and the shorted motor's drag; also the farthest |x| reached."""
    farthest_m = 0.0
    force_n = past_dead_band(force_n, model.dead_band_n)
    count, step_s = substeps(model, duration_s)
    for _ in range(count):
        if shorted:
            force_n = clip(-track.brake_drag_n_s_m * state[1], track.brake_limit_n)
        state = _between_stops(model, track, substep(model, state, force_n, step_s))
        farthest_m = max(farthest_m, abs(state[0]))
    return state, farthest_m


@inner
def _flawed_step(
    model: Model,
    flaws: Flaws,
    track: Track,
    state: State,
    shaft: Shaft,
    force_n: float,
    step_s: float,
) -> tuple[State, Shaft]:
    state, shaft = flawed_substep(model, flaws, state, shaft, force_n, step_s)
    state = _between_stops(model, track, state)
    if not (flaws.play_m or flaws.stretch_m_n):  # With no belt, the end stops the shaft too.
        shaft = Shaft(state[0], state[1], shaft.force_n)
    return state, shaft


@kernel
def _roam_stepped(
    model: Model,
    flaws: Flaws,
    track: Track,
    state: State,
    lead: Shaft,
    field: Field,
    duration_s: float,
) -> tuple[State, Shaft, float, float]:
    """As `_roam_flawed`, pulled by a stepper. It also gives the field's new lead."""
    farthest_m = 0.0
    shaft = Shaft(state[0] + lead.x_m, state[1] + lead.v_m_s, lead.force_n)
    field_m = shaft.x_m + field.ahead_m
    rotor_kg = model.cart_kg * (ROTOR_SHARE if flaws.play_m or flaws.stretch_m_n else 1.0)
    count = max(1, math.ceil(duration_s / stepper.STEP_S - 1e-6))
    for _ in range(count):
        force_n = stepper.pull_n(
            field.pull_out_n, rotor_kg, field_m - shaft.x_m, field.v_m_s - shaft.v_m_s
        )
        state, shaft = _flawed_step(model, flaws, track, state, shaft, force_n, duration_s / count)
        field_m += field.v_m_s * duration_s / count
        farthest_m = max(farthest_m, abs(state[0]))
    lead = Shaft(shaft.x_m - state[0], shaft.v_m_s - state[1], shaft.force_n)
    return state, lead, field_m - shaft.x_m, farthest_m


@kernel
def _roam_flawed(
    model: Model,
    flaws: Flaws,
    track: Track,
    state: State,
    lead: Shaft,
    force_n: float,
    shorted: bool,
    duration_s: float,
) -> tuple[State, Shaft, float]:
    """As `_roam`, in fine steps on any plant. `lead` is the shaft as seen from the cart."""
    farthest_m = 0.0
    force_n = past_dead_band(force_n, model.dead_band_n)
    shaft = Shaft(state[0] + lead.x_m, state[1] + lead.v_m_s, lead.force_n)
    count = math.ceil(duration_s / FINE_STEP_S - 1e-6)
    for _ in range(count):
        if shorted:
            force_n = clip(-track.brake_drag_n_s_m * shaft.v_m_s, track.brake_limit_n)
        state, shaft = _flawed_step(model, flaws, track, state, shaft, force_n, duration_s / count)
        farthest_m = max(farthest_m, abs(state[0]))
    return state, Shaft(shaft.x_m - state[0], shaft.v_m_s - state[1], shaft.force_n), farthest_m
