"""The daemon's estimator, run again over recorded samples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from controller.estimation.kalman import (
    Kalman,
    Reading,
    begin,
    force_history,
    kalman_of,
    look_ahead,
    step,
)
from plant_sim.actuator import actuator_of
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import Matrix, Vector, kernel


class Estimates(NamedTuple):
    """One row for each sample."""

    now: Matrix  # the state at the sample
    seen: Matrix  # as a policy would have seen it: advanced past the delay
    innovations: Matrix  # position and angle, less their predictions


class _Samples(NamedTuple):
    steps_s: Vector
    forces_n: Vector
    latencies_s: Vector
    fresh: Vector
    exact: Vector


def estimate(
    profile: CartPole,
    values: Matrix,
    steps_s: ArrayLike,
    forces_n: ArrayLike,
    latencies_s: ArrayLike,
    fresh: ArrayLike,
    exact: ArrayLike,
) -> Estimates:
    """Filter the four channels in `values`. Each other argument is one value, or one a row.

    A row's step is the time since the row before, and its force and latency are those of its
    answer. The filter starts afresh at the first row and at each `fresh` one; elsewhere it reads
    velocities only if they are `exact`.
    """
    columns = steps_s, forces_n, latencies_s, fresh, exact
    samples = _Samples(*(np.full(len(values), column, float) for column in columns))
    found = Estimates(*(np.zeros((len(values), width)) for width in (4, 4, 2)))
    forces = force_history(profile.period_s, actuator_of(profile).delay_s)
    _filter(kalman_of(profile), forces, np.array(values, float, order="C"), samples, found)
    return found


@kernel
def _filter(
    kalman: Kalman, forces: Vector, values: Matrix, samples: _Samples, found: Estimates
) -> None:
    belief = begin(forces, (0.0, 0.0, 0.0, 0.0), 0.0)
    for n in range(len(values)):
        read = values[n, 0], values[n, 1], values[n, 2], values[n, 3]
        if n == 0 or samples.fresh[n]:
            belief = begin(forces, read, samples.latencies_s[n])
        else:
            force_n, latency_s = samples.forces_n[n - 1], samples.latencies_s[n - 1]
            reading = Reading(read, samples.exact[n] != 0, force_n, latency_s, samples.steps_s[n])
            belief, innovation = step(kalman, belief, forces, reading)
            found.innovations[n, 0], found.innovations[n, 1] = innovation
        seen = look_ahead(kalman, belief, forces)
        for channel in range(4):
            found.now[n, channel], found.seen[n, channel] = belief.state[channel], seen[channel]
