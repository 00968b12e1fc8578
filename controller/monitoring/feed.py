"""A subscription to a daemon's telemetry. It may start before the daemon, and outlive it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import zmq

from plant_sim.messages import MALFORMED
from plant_sim.runtime.transport import Context, connect, new_socket

MAX_BYTES = 1 << 18
QUEUE_MESSAGES = 1000
MOST_DRAINED = 5 * QUEUE_MESSAGES


class Feed:
    def __init__(self, context: Context, address: str, keys: Path | None = None) -> None:
        self._socket = new_socket(context, zmq.SUB, MAX_BYTES, QUEUE_MESSAGES)
        self._socket.immediate = 0  # Or else the last messages of a run would go with its daemon.
        self._socket.subscribe(b"")
        connect(self._socket, address, keys)
        self._decode = msgspec.msgpack.Decoder(dict[str, Any]).decode

    def take(self, wait_ms: int) -> Iterator[dict[str, Any]]:
        """The messages that have arrived, oldest first, after waiting at most `wait_ms` for one."""
        for count in range(QUEUE_MESSAGES):
            if not self._socket.poll(0 if count else wait_ms):
                return
            try:
                yield self._decode(self._socket.recv())
            except MALFORMED:
                continue

    def drain(self) -> list[dict[str, Any]]:
        """All that is waiting. After a pause the oldest come first, and would pass for news."""
        messages: list[dict[str, Any]] = []
        while len(messages) < MOST_DRAINED:
            batch = list(self.take(0))
            messages += batch
            if len(batch) < QUEUE_MESSAGES:
                break
        return messages
