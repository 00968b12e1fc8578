"""The bridge's even beat, on a clock that moves by a microsecond whenever it is read."""

import numpy as np

from hil.beat import MOST_WAIT, WINDOW, OnTheBeat
from plant_sim.messages import Action, Drive, hello_of
from plant_sim.profile_file import load_profile

PERIOD_US = 20_000


class Line:
    hello = hello_of(load_profile("bench"), False, False, False)
    sample = idle = close = None

    def __init__(self):
        self.now_us, self.seq = 0, 0
        self.beat = OnTheBeat(self, self.clock_us)

    def clock_us(self):
        self.now_us += 1
        return self.now_us

    def act(self, action, now_us):
        self.sent_us = self.now_us

    def leaves_us(self, ready_us, mode=Drive.DRIVE):
        """Both times are from the start of the tick."""
        self.seq += 1
        self.now_us = self.seq * PERIOD_US + ready_us
        self.beat.act(Action(1, self.seq, mode, 1.0), 0)
        return self.sent_us - self.seq * PERIOD_US


def test_commands_that_are_ready_at_uneven_times_leave_at_an_even_one():
    line, ready_us = Line(), np.random.default_rng(0).integers(4000, 4300, 400)
    left_us = np.array([line.leaves_us(int(each)) for each in ready_us])
    assert (left_us >= ready_us).all() and left_us.max() < 4310
    assert np.ptp(left_us[100:]) < np.ptp(ready_us) / 3


def test_a_stall_does_not_move_the_beat():
    line = Line()
    for ready_us in [4000] * 20 + [15_000]:
        line.leaves_us(ready_us)
    assert line.leaves_us(4000) < 4005


def test_no_command_waits_for_long_and_the_beat_follows_a_link_that_has_become_faster():
    line = Line()
    for _ in range(WINDOW):
        line.leaves_us(9000)
    left_us = [line.leaves_us(4000) for _ in range(WINDOW)]
    assert 4300 < max(left_us) < 4005 + MOST_WAIT * PERIOD_US and left_us[-1] < 4005


def test_a_stop_never_waits():
    line = Line()
    for _ in range(20):
        line.leaves_us(4300)
    assert line.leaves_us(4000, Drive.STOP) == 4000
