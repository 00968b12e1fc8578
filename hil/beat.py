"""Commands on an even beat: one that is ready early waits for the usual moment of a late one."""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Callable

from plant_sim.messages import Action, Drive
from plant_sim.runtime.realtime import now_us
from plant_sim.server import Device

# The beat is at this quantile of when the last commands were ready.
QUANTILE, WINDOW = 0.75, 1000
# No command waits for longer than this share of a period.
MOST_WAIT = 0.02
_DRIVE = Drive.DRIVE


class OnTheBeat:
    """A bridge whose forces leave at a steady time in each period. A stop never waits."""

    def __init__(self, bridge: Device, clock_us: Callable[[], int] = now_us) -> None:
        self.hello, self.sample = bridge.hello, bridge.sample
        self.idle, self.close = bridge.idle, bridge.close
        self._bridge, self._clock_us = bridge, clock_us
        self._period_us = bridge.hello.period_s * 1e6
        # Each phase is a time less its tick's periods, so all of one run's are nearly the same.
        self._phases_us: deque[float] = deque()
        self._sorted_us: list[float] = []

    def act(self, action: Action, now_us: int) -> None:
        if action.mode is not _DRIVE:
            self._phases_us.clear()
            self._sorted_us.clear()
            self._bridge.act(action, now_us)
            return
        clock_us, sorted_us = self._clock_us, self._sorted_us
        ready_us, tick_us = clock_us(), action.seq * self._period_us
        if sorted_us:
            beat_us = tick_us + sorted_us[int(QUANTILE * (len(sorted_us) - 1))]
            until_us = min(beat_us, ready_us + MOST_WAIT * self._period_us)
            while clock_us() < until_us:
                pass
        self._bridge.act(action, now_us)
        self._remember(ready_us - tick_us)

    def _remember(self, phase_us: float) -> None:
        self._phases_us.append(phase_us)
        insort(self._sorted_us, phase_us)
        if len(self._phases_us) > WINDOW:
            del self._sorted_us[bisect_left(self._sorted_us, self._phases_us.popleft())]
