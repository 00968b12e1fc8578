"""The rig's port, held from the first check to the last run, and the two ways to stop the work."""

import gc
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from hil.calibration import readings
from hil.packets import Opcode, Reading, Status
from hil.port import Port, PortError
from hil.preflight import judge_rates, open_and_examine, urgency
from hil.rig import Rig
from hil.stopping import stoppable
from hil.units import Units, Zero
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole
from plant_sim.runtime.signals import StopSignal

WATCH_S = 0.02

Answer = Callable[[Reading], tuple[Opcode, int] | None]
"""The command for a reading, or None when the routine has ended."""


class Stopped(UprightError):
    """The operator has ended the work."""


class Station:
    """With `virtual`, the port leads to a simulated board, whose time passes only when asked."""

    def __init__(self, port: Port, virtual: bool, stack: ExitStack) -> None:
        self.virtual = virtual
        self._signal = stack.enter_context(closing(StopSignal()))
        self._stoppable = stack.enter_context(stoppable(port, "commissioning"))
        self._stoppable.on_stop = self._note_stop
        self._told_to_stop = False
        self.port: Port = self._stoppable
        self._bare_port, self._rig = port, Rig(self.port)
        stack.callback(port.close)

    def open(self, profile: CartPole) -> list[str]:
        """Check the link as `doctor` does, with no force. Returns the warnings."""
        warnings = []
        with self.driving():
            for finding in open_and_examine(profile, self.port):
                self.check()
                text = f"{finding.detail}; {finding.remedy}"
                if finding.verdict == "failed":
                    raise UprightError(text)
                if finding.verdict == "warning":
                    warnings.append(text)
        return warnings

    def check_rates(self, profile: CartPole) -> None:
        """Again, once the draft's guesses at the scale and the top speed have been measured."""
        with self.driving():
            for finding in judge_rates(profile, self._rig.rates()):
                if finding.verdict == "failed":
                    raise UprightError(f"{finding.detail}; {finding.remedy}")

    def check(self) -> None:
        if self._told_to_stop:
            raise Stopped("stopped by `upright ctl stop`; run it again when the rig is clear")
        if self._signal.raised:
            raise Stopped("interrupted; run it again when the rig is clear")

    def conduct(
        self, profile: CartPole, zero: Zero | None, answer: Answer, seen: list[Reading]
    ) -> None:
        """Run a routine within the profile's limits. `seen` gets the readings, however it ends."""
        with self.driving():
            if not self._rig.greet().status & Status.CONFIGURED:
                raise UprightError("the rig has rebooted; check its power supply")
            self._rig.insist(Units(profile).config(zero))
            for reading in readings(profile, self._rig):
                self.check()
                seen.append(reading)
                if not (command := answer(reading)):
                    break
                self._rig.command(reading.seq, *command)

    @contextmanager
    def driving(self) -> Iterator[None]:
        """Keep time within, and short the motor afterwards."""
        self.check()
        with ExitStack() as stack:
            if not self.virtual:
                stack.enter_context(urgency())
                gc.disable()
                stack.callback(gc.enable)
            try:
                yield
            finally:
                with suppress(PortError):
                    Rig(self._bare_port).command(0, Opcode.STOP)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Around slow work with the motor off. A thread answers `ctl stop` meanwhile."""
        self.check()
        ended = threading.Event()
        watcher = threading.Thread(target=self._watch, args=[ended])
        watcher.start()
        try:
            with self._signal.starting():
                yield
        finally:
            ended.set()
            watcher.join()
            self.check()

    def _watch(self, ended: threading.Event) -> None:
        while not ended.wait(WATCH_S):
            self._stoppable.attend()

    def _note_stop(self) -> None:
        self._told_to_stop = True
        if threading.current_thread() is threading.main_thread():
            self.check()
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
