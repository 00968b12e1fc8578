"""When ticks happen: on absolute deadlines of the wall clock, or back to back in lockstep."""

import time
from collections.abc import Callable, Iterator, Sequence

# Sleep ends this long before a deadline and the rest is spun, which absorbs the wake-up's delay.
SPIN_NS = 700_000
SPIN_SHARE = 0.2
# At this period or less, a core that wakes from its sleep can miss a tick.
SLEEPLESS_PERIOD_S = 0.005
# What a rehearsal may take with cold caches: of the link, and of the decision logic.
LINK_NS, LOGIC_NS = 500_000, 200_000
# After an action for a serial port the daemon sleeps for this share of a period. A terminal's bytes
# may need a kernel worker of ordinary priority, which the daemon's bookkeeping would hold up.
NAP_SHARE = 0.05

Beat = tuple[int, int, int, int]
"""The tick's number, its deadline, its start, and how many ticks were skipped just before it."""


def wall_clock(
    period_s: float,
    rehearsals: Sequence[tuple[int, Callable[[], None]]] = (),
    clock_ns: Callable[[], int] = time.monotonic_ns,
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[Beat]:
    """A tick that is a whole period late is skipped, never made up for.

    Each rehearsal is called during the spin, if the nanoseconds that it needs are left.
    """
    period_ns = round(period_s * 1e9)
    spin_ns = min(SPIN_NS, round(SPIN_SHARE * period_ns))
    tick, deadline_ns = 0, clock_ns() + spin_ns
    while True:
        nap_ns = deadline_ns - spin_ns - clock_ns()
        if nap_ns > 0:
            sleep(nap_ns / 1e9)
        for needs_ns, rehearse in rehearsals:
            if deadline_ns - clock_ns() > needs_ns:
                rehearse()
        while (now_ns := clock_ns()) < deadline_ns:
            pass
        skipped = (now_ns - deadline_ns) // period_ns
        tick, deadline_ns = tick + skipped, deadline_ns + skipped * period_ns
        yield tick, deadline_ns, now_ns, skipped
        tick, deadline_ns = tick + 1, deadline_ns + period_ns


def lockstep() -> Iterator[Beat]:
    tick = 0
    while True:
        now_ns = time.monotonic_ns()
        yield tick, now_ns, now_ns, 0
        tick += 1
