"""The plant's end of the control socket, for the simulator and the serial bridge alike."""

import gc
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Protocol

import zmq

from plant_sim import messages
from plant_sim.errors import UprightError
from plant_sim.messages import Action, Hello, Lost, Poll, Sample, Wake
from plant_sim.runtime.realtime import now_us
from plant_sim.runtime.signals import StopSignal
from plant_sim.runtime.transport import NOW, Context, connect, new_socket, readable

QUIET_MS = 20
HELLO_US = 200_000


class Device(Protocol):
    hello: Hello

    def sample(self, poll: Poll, now_us: int) -> Sample | Lost: ...
    def act(self, action: Action, now_us: int) -> None: ...
    def idle(self, now_us: int) -> None: ...
    def close(self) -> None: ...


class Session:
    """Gives a device its time, and only the actions of the run that is polling it."""

    def __init__(self, device: Device, clock: Callable[[], int] = now_us) -> None:
        self._device, self._clock = device, clock
        self._virtual = device.hello.clock == "virtual"
        self._period_us = round(device.hello.period_s * 1e6)
        self._origin_us = clock()
        self._virtual_us = 0
        self._run, self._seq = -1, 0

    def handle(self, message: Poll | Action | Wake) -> Sample | Lost | Wake | None:
        if isinstance(message, Poll):
            if message.run == self._run:
                self._virtual_us += max(0, message.seq - self._seq) * self._period_us
            self._run, self._seq = message.run, message.seq
            return self._device.sample(message, self._now_us())
        if isinstance(message, Wake):
            self.idle()
            return message
        if message.run == self._run:
            self._device.act(message, self._now_us())
        return None

    def idle(self) -> None:
        if not self._virtual:
            self._device.idle(self._now_us())

    def _now_us(self) -> int:
        return self._virtual_us if self._virtual else self._clock() - self._origin_us


class Server:
    """Serves whichever daemon is at `address`."""

    def __init__(self, context: Context, address: str, keys: Path | None) -> None:
        socket = new_socket(context, zmq.DEALER, messages.MAX_BYTES, messages.QUEUE_MESSAGES)
        self._socket = connect(socket, address, keys)
        self._woken = False

    def wake(self) -> None:
        """Tell a daemon that has sent a `Wake` itself, and so shares this core, to get ready."""
        if self._woken:
            self._send(Wake())

    def serve(self, device: Device, stop: StopSignal) -> None:
        """Until stopped or refused."""
        socket, session = self._socket, Session(device)
        socket.rcvtimeo = max(QUIET_MS, round(2000 * device.hello.period_s))
        heard_us = greeted_us = -HELLO_US
        with closing(device):
            while not stop.raised:
                try:
                    message = messages.decode_from_daemon(socket.recv())
                except zmq.Again:
                    session.idle()
                    _free_cycles()
                    self._woken = False
                    if now_us() - max(heard_us, greeted_us) > HELLO_US and self._send(device.hello):
                        greeted_us = now_us()
                    continue
                except messages.MALFORMED:
                    _free_cycles()
                    continue
                if isinstance(message, messages.Refused):
                    raise UprightError(f"the daemon refused this plant: {message.reason}")
                if not isinstance(message, Action):
                    arrived_us = now_us()
                    if arrived_us - heard_us > HELLO_US and readable(socket):
                        continue  # A backlog from a stall: only its newest poll is still wanted.
                    heard_us = arrived_us
                    self._woken |= isinstance(message, Wake)
                if reply := session.handle(message):
                    self._send(reply)
                    if isinstance(reply, Lost):
                        _free_cycles()

    def _send(self, message: messages.Message) -> bool:
        try:
            self._socket.send(messages.encode(message), NOW)
        except zmq.Again:
            return False
        return True


def _free_cycles() -> None:
    """The collector is off, and errors may leave cycles. Only the few new objects are visited."""
    gc.collect(0)
