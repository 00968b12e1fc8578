"""A bare ZeroMQ round trip at 50 Hz: `python -m benchmarks.peers.round_trip SECONDS`."""

import json
import multiprocessing
import os
import sys
import time
from itertools import islice

import numpy as np
import zmq

from controller.daemon.pacing import wall_clock
from plant_sim.runtime.realtime import DAEMON_PRIORITY, PLANT_SIDE_PRIORITY, go_realtime

PERIOD_S = 0.02
ADDRESS = f"ipc://{os.environ['UPRIGHT_RUNTIME_DIR']}/peer.sock"


def round_trip(ticks: int) -> list[float]:
    """A bare exchange of bytes, with the daemon's pacing, priorities and core."""

    def echo() -> None:
        go_realtime(PLANT_SIDE_PRIORITY)
        socket = zmq.Context().socket(zmq.PAIR)
        socket.connect(ADDRESS)
        while True:
            socket.send(socket.recv())

    multiprocessing.Process(target=echo, daemon=True).start()
    go_realtime(DAEMON_PRIORITY)
    socket = zmq.Context().socket(zmq.PAIR)
    socket.bind(ADDRESS)
    socket.send(b"ready")
    socket.recv()
    took_s = []
    for _, deadline_ns, _, _ in islice(wall_clock(PERIOD_S), ticks):
        socket.send(bytes(64))
        socket.recv()
        took_s.append((time.monotonic_ns() - deadline_ns) / 1e9)
    return took_s


if __name__ == "__main__":
    times_s = round_trip(round(float(sys.argv[1]) / PERIOD_S))
    p50, p99 = (np.quantile(times_s, [0.5, 0.99]) * 1e6).tolist()
    print(json.dumps({"p50": p50, "p99": p99}))
