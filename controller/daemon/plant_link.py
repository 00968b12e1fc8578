"""The daemon's end of the control socket: one plant at a time, and nothing blocks for long."""

import os
import time
from collections.abc import Callable

import zmq

from plant_sim import messages
from plant_sim.messages import Action, Drive, Hello, Lost, Poll, Refused, Sample, encode
from plant_sim.profile import CartPole, Profile
from plant_sim.runtime.transport import NOW, Socket, receive_routed, send_routed

# The share of a period that the daemon waits for a sample.
PATIENCE = 0.95
# On virtual time the plant always answers; this only bounds the wait for one that has died.
LOCKSTEP_WAIT_MS = 10_000
# A plant that has said nothing for this long may be replaced.
SEAT_S = 1.0


class SocketLink:
    def __init__(self, socket: Socket, profile: Profile, run: int, lockstep: bool) -> None:
        self.arrived: Hello | None = None
        self.trouble = ""
        self.refused = 0
        self.peer = b""
        self.on_wake: Callable[[], None] = lambda: None  # when a bridge's sample is nearly in
        self._socket, self._profile, self._run, self._lockstep = socket, profile, run, lockstep
        self._wait_ms = (
            LOCKSTEP_WAIT_MS if lockstep else max(1, int(PATIENCE * profile.period_s * 1e3))
        )
        self._width = 0
        self.shares_core = os.sched_getscheduler(0) == os.SCHED_FIFO
        self.nap_s = 0.0  # after each action
        self._heard_s = 0.0
        socket.router_mandatory = 1
        socket.rcvtimeo = self._wait_ms

    def ask(self, seq: int) -> Sample | None:
        if not (self.peer and self._send(self.peer, encode(Poll(self._run, seq)))):
            self.trouble = "no plant is connected" if not self.peer else "the plant has stalled"
            self.listen(0)
            return None
        asked_s = time.monotonic()
        answer = self._receive(0)
        if not self._answers(answer, seq):
            answer = self._keep_waiting(seq, asked_s + self._wait_ms / 1e3)
        if isinstance(answer, Sample):
            return answer
        self.trouble = answer.reason[:200] if answer else "the plant did not answer in time"
        return None

    def act(self, seq: int, mode: Drive, value: float) -> None:
        if self.peer:
            self._send(self.peer, encode(Action(self._run, seq, mode, value)))

    def flush(self) -> None:
        """Let the I/O thread, which has this thread's priority and core, take the action away."""
        if self.nap_s:
            time.sleep(self.nap_s)
        elif self.shares_core:
            os.sched_yield()

    def rehearse(self) -> None:
        """Send a message along the tick's path and back, without waiting for it.

        After 20 ms of other work the caches are cold, and a round trip takes several times as long.
        All the threads on the path share this core, so each runs in turn when this one yields.
        """
        if self.peer and self._send(self.peer, encode(messages.Wake())):
            os.sched_yield()
            os.sched_yield()
            self._receive(NOW)

    def listen(self, wait_ms: int) -> None:
        """Look for a plant's hello."""
        for _ in range(32):
            if not self._socket.poll(wait_ms):
                return
            self._receive(NOW)
            wait_ms = 0

    def _keep_waiting(self, seq: int, until_s: float) -> Sample | Lost | None:
        while (left_s := until_s - time.monotonic()) > 0 and self.peer:
            # Never zero: the plant shares this core, and can answer only while this thread waits.
            if not self._socket.poll(max(1, int(left_s * 1e3))):
                break
            if self._answers(answer := self._receive(NOW), seq):
                return answer
        return None

    def _answers(self, answer: Sample | Lost | None, seq: int) -> bool:
        return answer is not None and answer.seq == seq and answer.run == self._run

    def _receive(self, flags: int) -> Sample | Lost | None:
        """One message, if it is an answer from the current plant."""
        try:
            peer, data = receive_routed(self._socket, flags)
            message = messages.decode_from_plant(data)
        except zmq.Again:
            return None
        except messages.MALFORMED as error:
            self.refused += 1
            self._send(peer, encode(Refused(f"malformed message: {error}"[:200])))
            return None
        if isinstance(message, Hello):
            self._greet(peer, message)
        elif isinstance(message, messages.Wake):
            self.refused += peer != self.peer
            if peer == self.peer and not flags:
                self.on_wake()
        elif peer == self.peer and (isinstance(message, Lost) or self._sound(message)):
            self._heard_s = time.monotonic()
            return message
        else:
            self.refused += 1
        return None

    def _sound(self, sample: Sample) -> bool:
        return len(sample.values) == self._width and sample.applied_seq < sample.seq

    def _greet(self, peer: bytes, hello: Hello) -> None:
        if peer == self.peer:
            return
        if reason := self._objection(hello):
            self.refused += 1
            self._send(peer, encode(Refused(reason[:400])))
        else:
            self.peer, self.arrived, self._width = peer, hello, len(hello.channels)
            self._heard_s = time.monotonic()

    def _objection(self, hello: Hello) -> str:
        profile = self._profile
        layouts: list[tuple[str, ...]] = [profile.channels]
        if isinstance(profile, CartPole):
            layouts.append(profile.channels[::2])
        if hello.version != messages.VERSION:
            return f"it speaks version {hello.version}, not {messages.VERSION}; upgrade one end"
        if self.peer and time.monotonic() < self._heard_s + SEAT_S:
            return "another plant is connected; stop that one first"
        if hello.plant != profile.name or not abs(hello.period_s - profile.period_s) < 1e-9:
            return (
                f"it is {hello.plant!r} at {hello.period_s:g} s, and the daemon runs "
                f"{profile.name!r} at {profile.period_s:g} s; give both the same --plant"
            )
        if hello.channels not in layouts:
            return f"its channels must be {' or '.join(map(str, map(list, layouts)))}"
        if hello.clock == ("wall" if self._lockstep else "virtual"):
            return "only one end is in lockstep; pass --lockstep to both or to neither"
        return ""

    def _send(self, peer: bytes, data: bytes) -> bool:
        try:
            send_routed(self._socket, peer, data)
        except zmq.ZMQError as error:
            if error.errno == zmq.EHOSTUNREACH and peer == self.peer:
                self.peer = b""
            return False
        return True
