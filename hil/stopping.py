"""What the holder of a rig's port does about `ctl stop`: brake, confirm it, and stay stopped."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from msgspec.structs import replace

from hil.packets import Opcode, Status
from hil.port import Port, PortError, WrappedPort
from hil.rig import RETRY_US, Rig
from plant_sim.errors import UprightError
from plant_sim.messages import STOPPED, Action, Drive, Lost, Poll, Sample
from plant_sim.runtime.stop_socket import OFF, StopSocket
from plant_sim.server import Device

CONFIRM_TRIES = 5
_CONFIRM_SEQ = 0x8000
_LIVE = Status.DRIVING | Status.SLOWING
_IDLE, _STOP = Drive.IDLE, Drive.STOP


class StoppablePort(WrappedPort):
    """A port that looks for a stop before each write. The stop ends the job that was using it."""

    def __init__(self, port: Port, stops: StopSocket) -> None:
        super().__init__(port)
        self.write, self._stops = self._write, stops
        self.on_stop = self._end_job

    def _write(self, data: bytes) -> None:
        if not self.attend():
            self._port.write(data)

    def attend(self) -> bool:
        """Obey a stop if one is waiting, and say whether one was."""
        if not self._stops.asked():
            return False
        self._stops.answer(self._brake())
        self.on_stop()
        return True

    def _brake(self) -> str:
        rig = Rig(self._port)
        try:
            for seq in range(_CONFIRM_SEQ, _CONFIRM_SEQ + CONFIRM_TRIES):
                rig.command(seq, Opcode.STOP)
                sample = rig.poll(seq, RETRY_US)
                if sample and not sample.applied and not sample.status & _LIVE:
                    return OFF
                if sample and sample.status & Status.SLOWING:
                    rig.pause(RETRY_US)
        except PortError as error:
            return str(error)
        return "the rig still drives its motor" if sample else "the rig does not answer"

    def _end_job(self) -> None:
        raise UprightError("stopped by `upright ctl stop`; run it again when the rig is clear")


@contextmanager
def stoppable(port: Port, role: str) -> Iterator[StoppablePort]:
    with closing(StopSocket(role, port.name)) as stops:
        yield StoppablePort(port, stops)


class StopLatch:
    """A bridge that outlives a stop, and passes on no force until its daemon has been reset."""

    def __init__(self, bridge: Device, port: StoppablePort) -> None:
        self.hello = bridge.hello
        self._bridge, self._port = bridge, port
        self._latched = False
        self._told_run: int | None = None
        self._stopped_run: int | None = None
        port.on_stop = self._latch

    def sample(self, poll: Poll, now_us: int) -> Sample | Lost:
        self._port.attend()
        sample = self._bridge.sample(poll, now_us)
        if self._latched and isinstance(sample, Sample):
            self._told_run = poll.run
            return replace(sample, fault=STOPPED)
        return sample

    def act(self, action: Action, now_us: int) -> None:
        # A disarmed daemon idles all the time. Only idling after its own stop means a reset.
        if self._latched and action.mode is _IDLE and action.run == self._stopped_run:
            self._latched = False
        if self._latched:
            if action.mode is _STOP:
                self._stopped_run = self._told_run
            action = replace(action, mode=_STOP, value=0.0)
        self._bridge.act(action, now_us)

    def idle(self, now_us: int) -> None:
        self._port.attend()
        self._bridge.idle(now_us)

    def close(self) -> None:
        self._port.attend()
        self._bridge.close()

    def _latch(self) -> None:
        self._latched, self._told_run, self._stopped_run = True, None, None
