"""Warming the caches while a reading is still on the wire.

After a few milliseconds of other work, the path from a reading to its command takes up to ten times
as long as when it has just been run.
"""

from collections.abc import Callable

from hil import packets
from hil.packets import Command, Opcode, Poll, Reading
from hil.port import Port, WrappedPort
from hil.units import Units, Zero
from plant_sim.profile import CartPole

# How long before the reading is due. The bridge and the daemon both rehearse in this time.
LEAD_US = 450
_READING = packets.encode(Reading._make([1] * len(Reading._fields)))


class RehearsingPort(WrappedPort):
    """Shortly before an answer can be complete, it calls `wake` and translates a stand-in."""

    def __init__(self, port: Port, profile: CartPole, wake: Callable[[], None]) -> None:
        super().__init__(port)
        self.write, self.read = self._write, self._read
        self._wake, self._units, self._decoder = wake, Units(profile), packets.Decoder()
        wire_us = round(1e6 * packets.wire_time_s(profile.serial.baud, Poll, Reading))
        self._after_us = wire_us - LEAD_US
        self._due_us: int | None = None

    def _write(self, data: bytes) -> None:
        self._port.write(data)
        # On a fast line the daemon's own rehearsal, before the poll, is recent enough.
        self._due_us = self.now_us() + self._after_us if self._after_us > 0 else None

    def _read(self, until_us: int) -> bytes:
        if self._due_us is not None and self._due_us < until_us:
            if data := self._port.read(self._due_us):
                return data
            self._due_us = None
            self._rehearse()
        return self._port.read(until_us)

    def _rehearse(self) -> None:
        self._wake()
        self._decoder.packets(_READING)
        self._units.pose(1, 1, Zero(0, 0))
        packets.encode(Command(0, Opcode.DRIVE, self._units.command(self._units.force(1))))
