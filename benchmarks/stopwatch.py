"""An emulated rig that times its host, from the far end of the pty and on another core.

python -m benchmarks.stopwatch PROFILE PTY SECONDS
"""

import json
import os
import sys
from itertools import compress
from pathlib import Path

import numpy as np

from hil.packets import Command, Decoder, Opcode, Poll, Reading
from hil.simulated.boards import simulated_rig
from hil.simulated.terminal import Terminal
from plant_sim.profile_file import load_profile
from plant_sim.runtime.realtime import PLANT_SIDE_PRIORITY, go_realtime
from plant_sim.runtime.signals import StopSignal

SETTLE_S = 1.0
# The rig stays awake for this long before it sends, so that its own wake-up is not timed.
AWAKE_US = 150
# A rig that sends a reading later than usual by this much was stalled itself, as no board would be.
LATE_US = 100


class TimedCable:
    """Notes when bytes leave the rig and when they reach it."""

    def __init__(self, cable, seconds, stop):
        self._cable, self._stop, self._until_us = cable, stop, 1e6 * (SETTLE_S + seconds)
        self.plugged, self.opened, self.inject = cable.plugged, cable.opened, cable.inject
        self.sent, self.received = [], []
        self.now_us = self._began_us = None

    def read(self, now_us):
        if data := self._cable.read(now_us):
            self.sent.append((self.now_us(), data))
        return data

    def write(self, data, now_us):
        self.received.append((now_us, data))
        self._cable.write(data, now_us)
        if self._began_us is None and self._cable.board.motor is not None:
            self._began_us = now_us
        if self._began_us is not None and now_us - self._began_us > self._until_us:
            self._stop.raised = True

    def next_us(self, now_us):
        return self._cable.next_us(now_us) - AWAKE_US


def packets_in(chunks, kind):
    decoder = Decoder()
    return [(at, p) for at, data in chunks for p in decoder.packets(data) if isinstance(p, kind)]


def off_beat_us(arrivals, period_s):
    """How far each of these (time, seq) pairs is from an even beat."""
    offsets_us = [at - (seq - arrivals[0][1]) % 2**16 * period_s * 1e6 for at, seq in arrivals]
    return np.abs(offsets_us - np.median(offsets_us))


def figures(cable, period_s):
    """Quantiles, by name, of the ticks on which the motor was driven and the rig was on time."""
    sampled_us = {packet.seq: at for at, packet in packets_in(cable.sent, Reading)}
    polled_us = {packet.seq: at for at, packet in packets_in(cable.received, Poll)}
    commands = packets_in(cable.received, Command)
    driven = [(at, p.seq) for at, p in commands if p.opcode == Opcode.DRIVE and p.seq in sampled_us]
    driven = driven[round(SETTLE_S / period_s) :]
    if not driven:
        return {"commands": 0}
    took_us = np.array([sampled_us[seq] - polled_us[seq] for _, seq in driven])
    count, driven = len(driven), list(compress(driven, took_us < np.median(took_us) + LATE_US))
    times_us = {
        "answer": [at - sampled_us[seq] for at, seq in driven],
        "spread": off_beat_us(driven, period_s),
        "polls": off_beat_us([(polled_us[seq], seq) for _, seq in driven], period_s),
    }
    return {"commands": count, "late": 100 * (1 - len(driven) / count)} | {
        f"{name}_p{share}": np.percentile(values, share)
        for name, values in times_us.items()
        for share in (50, 90, 99)
    }


if __name__ == "__main__":
    profile, stop = load_profile(sys.argv[1]), StopSignal()
    cable = TimedCable(simulated_rig("emulator", profile), float(sys.argv[3]), stop)
    terminal = Terminal(cable, Path(sys.argv[2]), stop)
    cable.now_us = terminal.now_us
    go_realtime(PLANT_SIDE_PRIORITY, min(os.sched_getaffinity(0)))
    terminal.serve(lambda: print("ready", flush=True))
    print(json.dumps(figures(cable, profile.period_s)))
