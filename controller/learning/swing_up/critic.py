"""The critic: the time left until the catch, by value iteration on a grid over the whole state."""

import math
from typing import NamedTuple

import numpy as np

from controller.safety.cart_filter import catchable, filter_swing
from controller.safety.predictive_filter import PredictiveFilter
from plant_sim.cartpole import Model, advance, wrap
from plant_sim.runtime.jit import Matrix, State, Vector, inner, kernel

# Nodes along the angle, the pole's momentum, the cart's speed and its position. Each count is odd,
# so that the grid read backwards is its own mirror image.
NODES = (49, 65, 9, 9)
MOST_MOMENTUM = 3.2  # in fall rates
# In the pole's time constants: one step, and the time left where nothing better is known.
STEP, UNKNOWN = 0.3, 60.0
OVERRUN = 20.0  # the price of going one whole travel beyond the grid

Nodes = tuple[int, int, int, int]


class Critic(NamedTuple):
    model: Model
    step_s: float
    rate_hz: float
    force_n: float
    nodes: Nodes
    reach: State  # of the grid along each axis, on either side of 0
    most_n: Matrix  # what the cart's filter passes towards +x, by speed and position
    times: Vector  # at each node, in the pole's time constants


def critic_of(safety: PredictiveFilter, rate_hz: float, nodes: Nodes = NODES) -> Critic:
    """A critic that knows where the pole is caught, and nothing else yet."""
    model, force_n, travel_m = safety.model, safety.force_n, safety.travel_m
    speed_m_s = 1 / math.hypot(
        model.viscous_n_s_m / force_n / 1.1,
        math.sqrt(model.mass_kg / (2 * force_n * travel_m)),
        model.mass_kg * rate_hz / force_n / 5,
    )
    speed_m_s = min(speed_m_s, model.top_speed_m_s or speed_m_s)
    most_n = [
        [
            filter_swing(safety, (x, v, math.pi, 0.0), 0.0, force_n)
            for x in np.linspace(-travel_m, travel_m, nodes[3])
        ]
        for v in np.linspace(-speed_m_s, speed_m_s, nodes[2])
    ]
    # The grid is symmetric. The estimator and the feedback deal with what is not.
    even = model._replace(constant_force_n=0.0, drag_bias_n_s_m=0.0, grip_bias_n=0.0)
    critic = Critic(
        even._replace(euler=False, step_s=STEP / rate_hz / 2),
        STEP / rate_hz,
        rate_hz,
        force_n,
        nodes,
        (math.pi, MOST_MOMENTUM * rate_hz, speed_m_s, travel_m),
        np.array(most_n),
        np.full(math.prod(nodes), UNKNOWN),
    )
    _mark_catches(critic, safety)
    return critic


@inner
def _carried(model: Model, v: float, theta: float) -> float:
    """The spin plus this is the pole's momentum, which a push on the cart hardly changes."""
    return model.moment_kg_m / model.inertia_kg_m2 * v * math.cos(theta)


@inner
def _point(model: Model, state: State) -> State:
    """A state along the grid's axes."""
    x, v, theta, omega = state
    return theta, omega + _carried(model, v, theta), v, x


@inner
def _ends(model: Model, state: State, force_n: float, step_s: float) -> tuple[State, State, State]:
    """The points that a step reaches under full force to the left, none, and full to the right."""
    return (
        _point(model, advance(model, state, -force_n, step_s)),
        _point(model, advance(model, state, 0.0, step_s)),
        _point(model, advance(model, state, force_n, step_s)),
    )


@inner
def _between(ends: tuple[State, State, State], share: float, shift_m: float) -> State:
    """The point that this share of full force reaches, from further along the track."""
    left, idle, right = ends
    full, share = right if share > 0 else left, abs(share)
    return (
        idle[0] + share * (full[0] - idle[0]),
        idle[1] + share * (full[1] - idle[1]),
        idle[2] + share * (full[2] - idle[2]),
        idle[3] + share * (full[3] - idle[3]) + shift_m,
    )


@inner
def _along(critic: Critic, axis: int, node: int) -> float:
    return critic.reach[axis] * (2 * node / (critic.nodes[axis] - 1) - 1)


@inner
def _centred_state(critic: Critic, angle: int, momentum: int, speed: int) -> State:
    theta, v = _along(critic, 0, angle), _along(critic, 2, speed)
    return 0.0, v, theta, _along(critic, 1, momentum) - _carried(critic.model, v, theta)


@kernel
def _mark_catches(critic: Critic, safety: PredictiveFilter) -> None:
    for at, (angle, momentum, speed, place) in enumerate(np.ndindex(critic.nodes)):
        if abs(_along(critic, 0, angle)) < safety.angle_rad:
            _, v, theta, omega = _centred_state(critic, angle, momentum, speed)
            if catchable(safety, (_along(critic, 3, place), v, theta, omega), 0.0):
                critic.times[at] = critic.times[-1 - at] = 0.0


@inner
def _cell(value: float, reach: float, nodes: int) -> tuple[int, float]:
    along = min(max((value / reach + 1) * 0.5 * (nodes - 1), 0.0), nodes - 1.000001)
    return int(along), along - int(along)


@inner
def _time_left(times: Vector, nodes: Nodes, reach: State, point: State) -> float:
    angle, a = _cell(wrap(point[0]), reach[0], nodes[0])
    momentum, b = _cell(point[1], reach[1], nodes[1])
    speed, c = _cell(point[2], reach[2], nodes[2])
    place, d = _cell(point[3], reach[3], nodes[3])
    total, u = 0.0, np.uint64  # Unsigned, which spares each read the check for a negative index.
    for i in range(2):
        for j in range(2):
            at = (((angle + i) * nodes[1] + momentum + j) * nodes[2] + speed) * nodes[3] + place
            slow = times[u(at)] + d * (times[u(at + 1)] - times[u(at)])
            at += nodes[3]
            fast = times[u(at)] + d * (times[u(at + 1)] - times[u(at)])
            total += (a if i else 1 - a) * (b if j else 1 - b) * (slow + c * (fast - slow))
    beyond = max(0.0, abs(point[3]) / reach[3] - 1) + max(0.0, abs(point[1]) / reach[1] - 1)
    return total + OVERRUN * beyond


@kernel
def sweep(critic: Critic) -> float:
    """One backup of every node, in place. Returns the mean change.

    It goes against the pole's motion, so one sweep carries news through half a swing.
    """
    model, times, nodes, reach = critic.model, critic.times, critic.nodes, critic.reach
    most_n, change = critic.most_n, 0.0
    angles, momenta, speeds, places = nodes
    for angle in range(angles - 1, -1, -1):
        for n in range(momenta // 2 + 1):
            momentum = momenta - 1 - n if angle > angles // 2 else momenta // 2 + n
            for speed in range(speeds):
                state = _centred_state(critic, angle, momentum, speed)
                # The motion does not depend on the position, so this serves every place.
                ends = _ends(model, state, critic.force_n, critic.step_s)
                for place in range(places):
                    at = ((angle * momenta + momentum) * speeds + speed) * places + place
                    if times[at] == 0:
                        continue
                    x, best = reach[3] * (2 * place / (places - 1) - 1), UNKNOWN
                    low_n, high_n = -most_n[-1 - speed, -1 - place], most_n[speed, place]
                    for force_n in (low_n, 0.5 * (low_n + high_n), high_n):
                        point = _between(ends, force_n / critic.force_n, x)
                        best = min(best, STEP + _time_left(times, nodes, reach, point))
                    change += abs(best - times[at])
                    times[at] = times[-1 - at] = best
    return 2 * change / len(times)


@kernel
def times_after(critic: Critic, states: Matrix, shares: Vector) -> Matrix:
    """The time left after a step from each state, at each of these shares of full force."""
    model, found = critic.model, np.empty((len(states), len(shares)))
    for row in range(len(states)):
        state = states[row, 0], states[row, 1], states[row, 2], states[row, 3]
        ends = _ends(model, state, critic.force_n, critic.step_s)
        for column, share in enumerate(shares):
            point = _between(ends, share, 0.0)
            found[row, column] = _time_left(critic.times, critic.nodes, critic.reach, point)
    return found
