"""The daemon: sockets, processes and the clock around the decision logic."""

import gc
import os
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

import zmq

from controller.agents.messages import MAX_BYTES as AGENT_MAX_BYTES
from controller.daemon import agent_server, operator_client, pacing
from controller.daemon.children import Child
from controller.daemon.default_log import DefaultLog
from controller.daemon.log_sender import LogSender
from controller.daemon.notices import Console, ServiceManager, say
from controller.daemon.operator_server import OperatorServer
from controller.daemon.plant_link import SocketLink
from controller.daemon.settings import Settings
from controller.daemon.status import NO_LOG, STATUS_S, status_of
from controller.daemon.telemetry import Telemetry, telemetry_socket
from controller.logs.blocks import MAX_PAYLOAD_BYTES, Header
from controller.logs.journal import QUEUE_BLOCKS
from controller.logs.record import layout_of
from controller.loop.core import Controller
from controller.loop.cycle import Cycle, Sink
from controller.policies.builtin import policy_for
from controller.policies.law import NAMES, find_law
from controller.safety.states import LIVE, Fault, Mode
from controller.simulation.margins import margins_for
from controller.simulation.swing_policies import swing_policy_for
from plant_sim import messages
from plant_sim.errors import UprightError
from plant_sim.profile import Profile
from plant_sim.runtime.endpoints import endpoint, identity, recorder_folder
from plant_sim.runtime.realtime import (
    DAEMON_PRIORITY,
    cores_awake,
    go_realtime,
    privilege_notice,
    share_core,
)
from plant_sim.runtime.signals import StopSignal
from plant_sim.runtime.text import printable
from plant_sim.runtime.transport import Authenticator, Socket, connect, new_context, new_socket


class Daemon:
    """Construction does all that is slow, and `run` then touches neither disk nor compiler."""

    def __init__(
        self,
        settings: Settings,
        profile: Profile,
        folder: Path,
        plant_side: list[Child],
        recorder: Child | None,
        learner: Child | None,
        default_log: Path | None,
        stop: StopSignal,
        stack: ExitStack,
    ) -> None:
        self._settings, self._profile, self._folder, self._stop = settings, profile, folder, stop
        self._plant_side, self._recorder = plant_side, recorder
        self._learner, self._learner_failure = learner, ""
        self._first_obstacle = ""
        outside = settings.policy == agent_server.AGENT
        policy = None if outside else policy_for(settings.policy, profile)
        if policy and policy.swings:
            raise UprightError(f"policy {policy.name} swings the pole up; pass it as --swing-up")
        if policy:
            policy.name = printable(policy.name)  # Messages are UTF-8, and file names need not be.
        for name in NAMES:
            find_law(name)  # The operator may load any of them between two ticks.
        margins = margins_for(profile, settings.link) if settings.filter else None
        swing = swing_policy_for(settings.swing_up, profile) if settings.swing_up else None
        explore = profile.exploration if settings.explore == "auto" else settings.explore
        self._controller = Controller(profile, policy, margins, explore, settings.seed)
        self._header = Header(
            run=secrets.randbits(31),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            plant=profile.name,
            period_s=profile.period_s,
            layout=layout_of(profile),
            link=printable(settings.link),
            profile=profile,
            lockstep=settings.lockstep,
            seed=settings.seed,
            explore=explore,
            margins=margins,
            policy_name=printable(settings.policy),
            policy=policy.to_bytes() if policy else b"",
        )
        self._manager = stack.enter_context(closing(ServiceManager()))
        self._missing: list[str] = []
        self._open_sockets(stack, outside, default_log)
        if swing:
            swing.name = printable(swing.name)
            self._controller.command("swing-up", swing.name, swing)
        if outside:
            self._controller.command("demote", agent_server.WAITING)

    def run(self, must_drive: bool = False) -> tuple[dict[str, object], str]:
        """Control until the time is up or a signal comes. Returns the totals, and any failure.

        With `must_drive` it is a failure if even a real rig never arms, or is left stopped.
        """
        settings, cycle, log_sender = self._settings, self._cycle, self._log_sender
        self._manager.notify("READY=1")
        if settings.link == "external":
            say(f"waiting for a plant at {settings.control or endpoint(self._folder, 'control')}")
        if not self._wait_until(
            lambda: (not log_sender or log_sender.connected()) and self._attended()
        ):
            return self._totals(), self._cut_short()
        if settings.lockstep and self._plant_side:
            share_core([os.getpid(), self._plant_side[0].process.pid], settings.cpu)
        if self._missing:
            say(privilege_notice(self._missing))
        failure, machine = "", self._controller.machine
        try:
            failure = self._loop(must_drive) or self._cut_short() or self._undone(must_drive)
        finally:
            live = machine.mode in LIVE and not machine.simulated
            braked = cycle.close()
            if log_sender and self._logging():
                failure = log_sender.close() or failure
            self._telemetry.status(self.status() | {"motor_off": braked}, ended=True)
        if not braked and not failure:
            doubt = "the plant did not confirm the brake; stopping is left to its own watchdog"
            if live:
                failure = doubt
            else:
                say(doubt)
        return self._totals() | self._log_status(), failure or self._learner_failure

    def status(self) -> dict[str, object]:
        guards = self._link, self._operator, self._agent, *self._authenticators
        trouble = self._link.trouble or "no plant is connected"
        resting = self._controller.machine.mode in (Mode.DISARMED, Mode.FAULT)
        return {
            **self._cycle.stats.counts(),
            **status_of(self._controller, self._header),
            **self._cycle.experiments.status(),
            "learning": bool(self._learner),
            "homed": self._cycle.homed,
            # Virtual time may stand still, and then no sample comes and nothing moves.
            "motor_off": self._cycle.motor_off or (self._settings.lockstep and resting),
            "realtime": not self._settings.lockstep and not self._missing,
            "link_trouble": "" if self._controller.sample else trouble,
            "link_errors": self._link_errors,
            "refused": sum(guard.refused for guard in guards if guard),
            **self._log_status(),
        }

    def _totals(self) -> dict[str, object]:
        return self._cycle.stats.summary() | {"promotions": self._cycle.experiments.promotions}

    def _open_sockets(self, stack: ExitStack, outside: bool, default_log: Path | None) -> None:
        settings, profile = self._settings, self._profile
        # Two contexts, so two I/O threads: only the control path's is real-time, and a flood on
        # any other socket competes with ordinary processes instead of with the loop.
        ordinary, urgent = stack.enter_context(new_context()), stack.enter_context(new_context())
        self._authenticators = (
            Authenticator(ordinary, settings.keys_path),
            Authenticator(urgent, settings.keys_path),
        )
        operator = new_socket(ordinary, zmq.ROUTER, operator_client.MAX_BYTES, queue=4)
        self._bind(self._authenticators[0], operator, "operator")
        self._operator_address = endpoint(self._folder, "operator")
        self._operator_file = identity(self._operator_address)
        published = self._bind(self._authenticators[0], telemetry_socket(ordinary), "telemetry")
        self._telemetry = Telemetry(published, self._header)
        sinks: list[Sink] = [self._telemetry, Console(profile.period_s)]
        self._log_sender = self._default_log = None
        if self._recorder or settings.recorder:
            log = new_socket(ordinary, zmq.DEALER, MAX_PAYLOAD_BYTES, QUEUE_BLOCKS)
            log.tcp_maxrt = 0  # A stalled recorder keeps its connection, and so its queue.
            address = settings.recorder or endpoint(recorder_folder(self._folder), "log")
            connect(log, address, settings.keys_path)
            self._log_sender = LogSender(log, self._header, self._recorder)
            if default_log:
                self._default_log = DefaultLog(self._log_sender.journal, default_log)
            sinks.append(self._default_log or self._log_sender.journal)

        if not settings.lockstep:
            self._missing = go_realtime(DAEMON_PRIORITY, settings.cpu)
            if profile.period_s <= pacing.SLEEPLESS_PERIOD_S:
                stack.enter_context(cores_awake())
        control = new_socket(urgent, zmq.ROUTER, messages.MAX_BYTES, messages.QUEUE_MESSAGES)
        self._link = SocketLink(control, profile, self._header.run, settings.lockstep)
        self._bind(self._authenticators[1], control, "control")
        self._agent = None
        if outside:
            socket = new_socket(urgent, zmq.ROUTER, AGENT_MAX_BYTES, messages.QUEUE_MESSAGES)
            patient = self._still_wanted if settings.lockstep else None
            self._bind(self._authenticators[1], socket, "agent")
            self._agent = agent_server.AgentServer(socket, self._controller, patient)
        self._cycle = Cycle(self._controller, self._link, sinks, self._agent, not settings.lockstep)
        self._operator = OperatorServer(operator, self._cycle, self.status)
        self._status_s = 0.0
        self._link_errors = 0
        self._first_tick = 0  # of those that count towards `seconds`

    def _bind(self, authenticator: Authenticator, socket: Socket, name: str) -> Socket:
        authenticator.bind(socket, endpoint(self._folder, name))
        if address := getattr(self._settings, name):
            if not address.startswith("tcp://"):
                raise UprightError(f"--{name} takes tcp://HOST:PORT; ipc is set by --runtime-dir")
            authenticator.bind(socket, address)
        return socket

    def _loop(self, must_drive: bool) -> str:
        settings, period_s = self._settings, self._profile.period_s
        ticks = round(settings.seconds / period_s) if settings.seconds else float("inf")
        machine = self._controller.machine
        rehearsals = [(pacing.LOGIC_NS, self._controller.rehearse)]
        if settings.link != "external" and self._link.shares_core:
            rehearsals.insert(0, (pacing.LINK_NS, self._link.rehearse))
            self._link.on_wake = self._controller.rehearse
            self._link.nap_s = pacing.NAP_SHARE * period_s * (settings.link != "sim")
        beats = pacing.wall_clock(period_s, rehearsals)
        for beat in pacing.lockstep() if settings.lockstep else beats:
            self._cycle.tick(*beat)
            # A simulated pole that cannot be armed soon falls, which hides the reason.
            if not self._first_obstacle and any(self._controller.state[1::2]):
                self._first_obstacle = self._controller.obstacle
            # A run that is there to drive a real rig does not count its homing and lifting.
            if (
                must_drive
                and not (machine.simulated or machine.episode)
                and (machine.arming or machine.mode in LIVE)
            ):
                self._first_tick = beat[0] + 1
            over = beat[0] + 1 - self._first_tick >= ticks
            if (failure := self._serve()) or self._stop.raised or over:
                break
            # With nobody at the other end, virtual time would race on and fill the disk.
            if settings.lockstep and not self._wait_until(self._attended):
                break
        return failure

    def _cut_short(self) -> str:
        seconds, period_s = self._settings.seconds, self._profile.period_s
        ticks = self._controller.record.tick + 1 - self._first_tick
        if seconds and ticks < round(seconds / period_s):
            return f"interrupted after {ticks * period_s:.2f} s of {seconds:g} s"
        return ""

    def _undone(self, must_drive: bool) -> str:
        """Why a run that ended in good order has not done its job, if it has not."""
        controller, machine = self._controller, self._controller.machine
        fault = ": ".join(filter(None, [machine.fault.name.lower(), controller.fault_detail]))
        if machine.episode:
            stuck = machine.fault and (not machine.simulated or machine.fault is Fault.STOP)
            return f"the run was cut short by a fault ({fault})" if must_drive and stuck else ""
        if machine.fault:
            cause = f"a fault is latched ({fault})"
        elif machine.simulated:
            cause = self._first_obstacle or controller.obstacle or "it was disarmed"
        else:
            cause = controller.obstacle or "run `upright ctl arm`, and hold the pole upright"
        idle = f"the plant never armed: {cause}"
        if machine.simulated or must_drive:
            return idle
        say(idle)
        return ""

    def _attended(self) -> bool:
        """Whether the plant is there, and in lockstep any agent or learner whose turn it is."""
        if self._learner and self._settings.lockstep and self._cycle.experiments.vacant:
            return False
        awaited = self._agent if self._settings.lockstep and not self._controller.policy else None
        return bool(self._link.peer and (not awaited or awaited.peer))

    def _wait_until(self, ready: Callable[[], bool]) -> bool:
        """Serve everyone but the plant until `ready()`. False if a signal came first."""
        while not ready() and not self._stop.raised:
            self._link.listen(5)
            self._cycle.attend()
            if failure := self._serve():
                raise UprightError(failure)
        return not self._stop.raised

    def _serve(self) -> str:
        """Everything that comes after the action. Returns a failure that ends the run."""
        self._operator.serve()
        if self._agent:
            self._agent.serve()
            self._cycle.attend()
        if sample := self._controller.sample:
            self._link_errors = sample.link_errors
        return self._tend()

    def _tend(self) -> str:
        for authenticator in self._authenticators:
            authenticator.serve()
        if (now_s := time.monotonic()) < self._status_s:
            return ""
        self._status_s = now_s + STATUS_S
        self._telemetry.status(self.status())
        self._manager.notify("WATCHDOG=1")
        # The collector is off, and errors may leave cycles. Only the few new objects are visited.
        gc.collect(0)
        if self._learner and (failure := self._learner.failure()):
            self._learner, self._learner_failure = None, f"the learner has ended: {failure}"
            self._cycle.experiments.abandon()
            say(f"{self._learner_failure}; the policy in control stays")
        if identity(self._operator_address) != self._operator_file:
            return (
                f"the operator's socket has gone from {self._folder}, so the run was stopped; "
                "pass a --runtime-dir that nothing cleans"
            )
        return next(filter(None, (child.failure() for child in self._plant_side)), "")

    def _still_wanted(self) -> bool:
        """Lockstep waits for its agent until a signal comes or the operator gives an order."""
        self._tend()
        return not self._stop.raised and not self._operator.interrupted()

    def _logging(self) -> bool:
        return not self._default_log or self._default_log.begun

    def _log_status(self) -> dict[str, object]:
        return {
            "log": self._log_sender.status() if self._log_sender and self._logging() else NO_LOG
        }
