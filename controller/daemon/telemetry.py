"""The telemetry socket: flat msgpack maps, one a message, dropped for whoever is slow."""

from collections.abc import Mapping

import msgspec
import zmq

from controller.logs.blocks import Event, Header
from controller.loop.history import History
from plant_sim.runtime.transport import NOW, Context, Socket, new_socket

QUEUE_MESSAGES = 1000
# Each status repeats this much of the past, for a monitor that came late or fell behind.
MOST_EVENTS, MOST_POLICY_BYTES = 50, 16 << 10
LAST_WORDS_MS = 200


def telemetry_socket(context: Context) -> Socket:
    return new_socket(context, zmq.PUB, 256, QUEUE_MESSAGES)


class Telemetry:
    def __init__(self, socket: Socket, header: Header) -> None:
        self._socket, self._send = socket, socket.send
        self._history = History(header, MOST_EVENTS)
        self._encode = msgspec.msgpack.Encoder().encode
        self._tick = msgspec.defstruct(
            "Tick", [name for name, _ in header.layout], tag_field="type", tag="tick", gc=False
        )

    def add(self, values: tuple[float, ...]) -> None:
        self._send(self._encode(self._tick(*values)), NOW)

    def note(self, event: Event) -> None:
        self._history.see(event)
        self._publish("event", {"tick": event.tick, "name": event.name, "detail": event.detail})

    def status(self, fields: Mapping[str, object], ended: bool = False) -> None:
        """The last status of a run says that it has `ended`, so that silence is not a hang."""
        history = self._history
        past = {
            "profile": history.profile,
            "simulated": history.simulated,
            "policy_file": history.policy if len(history.policy) <= MOST_POLICY_BYTES else b"",
            "last_trip": history.last_trip,
            "events": list(history.listed),
            "trials": list(history.trials),
            "ended": ended,
        }
        self._publish("status", {**past, **fields})
        if ended:
            self._socket.linger = LAST_WORDS_MS

    def _publish(self, kind: str, fields: Mapping[str, object]) -> None:
        self._send(self._encode({"type": kind, **fields}), NOW)
