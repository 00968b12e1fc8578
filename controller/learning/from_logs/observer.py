"""Transitions between the states that a policy would have seen of a recording.

The daemon's Kalman filter is run again on the raw measurements. That serves imported logs, a
profile that has been corrected since, and the removal of an angle offset, all alike.
"""

from typing import NamedTuple

import numpy as np

from controller.estimation import offline
from controller.estimation.kalman import force_history
from controller.learning.lstd.critic import Transitions
from controller.recordings.recording import Mask, Recording, cuts
from plant_sim.actuator import actuator_of
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import Matrix

# A step that is further than this share from the period is no transition of the served loop.
STEP_TOLERANCE = 0.25
# Beyond this multiple of the angle limit, a quadratic critic means nothing.
ANGLE_REACH = 1.5


class Observed(NamedTuple):
    transitions: Transitions
    failed: Mask  # the next state is outside the envelope


def observe(recording: Recording, profile: CartPole, wanted: Mask, offset_rad: float) -> Observed:
    """The transitions out of the `wanted` rows. The filter has a long memory, so sees no others."""
    recording = recording[wanted]
    states = estimate(recording, profile, offset_rad)
    fresh, at = cuts(recording), np.arange(len(recording))
    # At first the filter knows neither the velocities nor the forces that are on their way.
    age = at - np.maximum.accumulate(at * fresh)
    settled = age >= len(force_history(profile.period_s, actuator_of(profile).delay_s))
    if not actuator_of(profile).delay_s:
        settled |= recording["exact"]
    usable = (settled & ~recording["missed"])[:-1] & ~fresh[1:]
    usable &= np.abs(np.diff(recording["t"]) / profile.period_s - 1) <= STEP_TOLERANCE
    usable &= np.abs(states[:-1, 2]) <= ANGLE_REACH * profile.limits.angle_rad
    data = Transitions(states[:-1], recording["force"][:-1], states[1:], fresh[:-1])
    return Observed(data.only(usable), recording["failed"][1:][usable])


def estimate(recording: Recording, profile: CartPole, offset_rad: float) -> Matrix:
    states = np.column_stack([recording[name] for name in profile.channels])
    states[:, 2] -= offset_rad
    steps_s = np.diff(recording["t"], prepend=0.0)
    driven = recording["force"], recording["latency_s"]
    return offline.estimate(
        profile, states, steps_s, *driven, cuts(recording), recording["exact"]
    ).seen


def usual_latency_s(recording: Recording) -> float:
    return float(np.median(recording["latency_s"]))
