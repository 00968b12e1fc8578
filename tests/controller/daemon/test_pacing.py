import numpy as np
import pytest

from controller.daemon.pacing import SPIN_NS, wall_clock
from controller.loop.tick_stats import Histogram

PERIOD_NS = 20_000_000


class Clock:
    """Each reading takes a microsecond, and each sleep ends 100 µs late."""

    def __init__(self):
        self.now_ns = self.slept_ns = 0

    def read(self):
        self.now_ns += 1000
        return self.now_ns

    def sleep(self, seconds):
        self.now_ns += round(seconds * 1e9) + 100_000
        self.slept_ns += round(seconds * 1e9)


def beats(work_ns):
    clock, found = Clock(), []
    for beat, work in zip(wall_clock(0.02, (), clock.read, clock.sleep), work_ns, strict=False):
        found.append(beat)
        clock.now_ns += work
    return np.array(found).T, clock


def test_deadlines_do_not_drift_and_the_spin_hides_a_late_wake_up():
    (_, deadline, start, _), clock = beats([3_000_000, 7_000_000] * 50)
    assert set(np.diff(deadline)) == {PERIOD_NS} and max(start - deadline) < 1000
    assert clock.slept_ns > 99 * (15_000_000 - SPIN_NS)


def test_after_a_stall_ticks_are_skipped_and_counted_with_no_burst():
    (tick, deadline, start, skipped), _ = beats([0, 0, 1_005_000_000, 0, 0, 0])
    assert tick.tolist() == [0, 1, 2, 52, 53, 54] and skipped.tolist() == [0, 0, 0, 49, 0, 0]
    assert (deadline - deadline[0] == tick * PERIOD_NS).all() and min(np.diff(start)) > 14e6


def test_the_histogram_agrees_with_numpy():
    values, histogram = np.random.default_rng(0).lognormal(3, 2, 50_000), Histogram()
    for value in values.tolist():
        histogram.add(value)
    expected = np.quantile(values, [0.5, 0.99, 0.999, 1])
    assert list(histogram.summary().values()) == pytest.approx(expected, rel=0.004)
