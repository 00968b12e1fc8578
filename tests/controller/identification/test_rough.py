import numpy as np

from controller.identification.rough import rough_fit
from controller.recordings.recording import FIELDS


def recording(forward, rebound):
    """A cart that follows its command at once, and moves against it 80 ms later."""
    rows = np.zeros(3000, FIELDS)
    rows["row"], rows["t"] = np.arange(3000), 0.02 * np.arange(3000)
    rows["force"] = np.random.default_rng(0).normal(size=3000)
    acceleration = forward * np.roll(rows["force"], 1) - rebound * np.roll(rows["force"], 5)
    rows["x"] = 0.02**2 * acceleration.cumsum().cumsum()
    return rows


def test_a_loop_that_rings_is_not_taken_for_a_reversed_motor():
    ringing, reversed_motor = recording(0.9, 1.0), recording(0.0, 1.0)
    assert rough_fit(ringing, 0.02).push < 0 < rough_fit(ringing, 0.02, signed=True).push
    assert rough_fit(reversed_motor, 0.02, signed=True).push < 0
