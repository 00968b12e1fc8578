"""The decision logic: samples and commands in, actions and records out. No sockets, no clock.

The daemon, replay and the tests all run this. One tick is `sense`, `decide`, `protect` and,
once the action is out, `finish`.
"""

import math

import msgspec
from msgspec.structs import replace

from controller.logs.blocks import Event
from controller.logs.record import Record
from controller.loop.plants import SECOND_SAMPLE, supervisor_of
from controller.loop.refit import Refit, extra_dead_band_n, objection
from controller.loop.spell import SPELL_COMMANDS, Spells
from controller.policies.law import GAIN_D, GAIN_P, SIGMA
from controller.policies.policy import Policy
from controller.safety.allowance import Allowance
from controller.safety.guard import Guard, clamp, plausible
from controller.safety.machine import ATTEMPTS, SWING_S, Machine
from controller.safety.states import FAILURES, LIVE, Fault, Margins, Mode
from plant_sim.messages import Drive, Sample
from plant_sim.noise import gaussian
from plant_sim.profile import CartPole, Profile
from plant_sim.runtime.jit import State, direct

# Looking up an enum member costs more than some whole stages of the tick.
_ARMED, _SWINGING, _DRIVE = Mode.ARMED, Mode.SWINGING, Drive.DRIVE
_UNPOWERED = {Mode.DISARMED: Drive.IDLE, Mode.HOMING: Drive.HOME, Mode.FAULT: Drive.STOP}
# The events that are inputs, and that replay must therefore repeat.
COMMANDS = frozenset(
    {"plant", "arm", "home", "disarm", "stop", "reset", "finish"}
    | {"load", "shadow", "demote", "target", "swing-up", "jogs", "revoke"}
    | SPELL_COMMANDS
)


class Controller:
    """With no `policy`, the caller passes an outside agent's action to `decide`.

    With no `margins`, the predictive filter is off.
    """

    def __init__(
        self,
        profile: Profile,
        policy: Policy | None,
        margins: Margins | None,
        explore: float = 0.0,
        seed: int = 0,
    ) -> None:
        self.profile, self.policy = profile, policy
        self.shadow: Policy | None = None
        self.swing_policy: Policy | None = None
        self.spells = Spells()
        self.margins, self._started_with = margins, profile
        self.revoked = ""  # why the rig no longer recovers unattended
        self._allowance = Allowance(profile.period_s, profile.action_limit)
        self._jogs = False  # whether the plant can bring back a cart from beyond its travel
        self._dead_band_n = 0.0  # of a refitted profile, beyond what the plant steps over
        self._applied = 0.0
        self.supervisor = supervisor_of(profile, margins)
        self.machine = Machine(profile.period_s, self.supervisor.rest_s)
        self.guard = Guard(profile.period_s, profile.timeout_s)
        self.events: list[Event] = []  # for the caller to take
        self.record = Record(-1)
        self.sample: Sample | None = None
        self.state: State = (0.0, 0.0, 0.0, 0.0)
        self.policy_id = 0
        self.demoted = ""  # why the backup has replaced the policy
        self.obstacle = "no plant is connected"
        self.fault_detail = ""
        self._limit, self.explore, self._seed = profile.action_limit, explore, seed
        self._gaussian = direct(gaussian)
        self._last: Sample | None = None
        self._unfit = self.obstacle  # an obstacle that waiting will not remove
        self._homing_from = 0
        self._stepper = isinstance(profile, CartPole) and profile.motor.stepper
        self._steps_lost = False
        self._shown = (Mode.DISARMED, Fault.NONE)

    def sense(self, tick: int, sample: Sample | None) -> None:
        """Estimate the state, and let the state machine judge it."""
        self.record = Record(tick)
        machine = self.machine
        if sample is None or plausible(sample):
            fault = self.guard.check(tick, sample)
        else:
            fault, sample = Fault.SAMPLE, None
        self.sample = sample
        if machine.mode is _ARMED or machine.mode is _SWINGING:
            self._drive(sample, fault)
        else:
            self._wait(tick, sample, fault)

    @property
    def wants_action(self) -> bool:
        return self.machine.mode is _ARMED and self.sample is not None

    @property
    def seen(self) -> State:
        """The state as policies get it: with the cart's position measured from its set-point."""
        x, v, theta, omega = self.state
        return x - self.record.target, v, theta, omega

    def decide(self, outside: float | None = None) -> None:
        """Ask the policy, and add exploration. Where there is no answer, the backup stands in."""
        sample = self.sample
        record, policy, mean = self.record, self.policy, outside
        if sample and self.machine.mode is _SWINGING and (swing := self.swing_policy):
            mean = swing.call(swing.weights, swing.memory, self.state, self._applied)
            record.mean = record.requested = clamp(mean, self._limit)
        if self.machine.mode is not _ARMED or sample is None:
            return
        spells = self.spells
        if record.tick <= spells.tried_until:
            policy = spells.candidate or policy
        if policy and not self.demoted:
            mean = policy.call(policy.weights, policy.memory, self.seen, self._applied)
        if mean is not None and not math.isfinite(mean):
            mean = None
            if policy is self.policy:
                self._demote("it returned a non-finite action")
        if mean is None or self.demoted:
            record.backup = True
            record.mean = record.requested = self.supervisor.backup(self.state)
            return
        record.mean = record.requested = clamp(mean, self._limit)
        in_spell = record.tick <= spells.explored_until
        if explore := spells.noise_n if in_spell else self.explore:
            flat = in_spell and spells.flat
            spread = clamp(float(policy.memory[SIGMA]), 10.0) if policy and not flat else 1.0
            record.sigma = explore * spread
            noise = record.sigma * self._gaussian(self._seed, record.tick)
            record.requested = clamp(record.mean + noise, self._limit)

    def protect(self) -> tuple[Drive, float]:
        """What to send to the plant."""
        record, mode, supervisor = self.record, self.machine.mode, self.supervisor
        drive, force = _DRIVE, 0.0
        if mode is _ARMED:
            if self.sample is not None:
                force = supervisor.filter(self.state, record.requested)
        elif mode is _SWINGING and supervisor.swing_up:
            if self.sample is not None:
                constant_n = supervisor.learned.constant_n
                drive, force = supervisor.swing_up.protect(self.state, constant_n, record.requested)
        elif mode is Mode.FAULT and (braking := self._brake()) is not None:
            force = braking
        else:
            return _UNPOWERED[mode], 0.0
        force = record.sent = clamp(force, self._limit)
        if self._dead_band_n and force:
            size = max(0.0, abs(force) + self._dead_band_n)
            force = clamp(math.copysign(size, force), self._started_with.action_limit)
        return drive, force

    def finish(self) -> Record:
        """The work that can wait until the action is out. The echo completes the record later."""
        record, sample, machine = self.record, self.sample, self.machine
        record.t = record.tick * self.profile.period_s
        record.state, record.policy_id = self.state, self.policy_id
        record.mode, record.fault, record.episode = machine.mode, machine.fault, machine.episode
        if sample:
            self._describe(record, sample)
        self._announce()
        return record

    def rehearse(self) -> None:
        """Run the last tick's kernels again and keep nothing, so that the next finds them warm."""
        if not (self.wants_action and (sample := self.sample)):
            return
        plausible(sample)
        self.supervisor.rehearse(sample, self.state)
        if (policy := self.policy) and not self.demoted:
            policy.call(policy.weights, policy.memory.copy(), self.seen, self._applied)

    def command(self, name: str, detail: str = "", policy: Policy | None = None) -> str:
        """Apply one of COMMANDS between two ticks. Returns the reason if it is refused."""
        refusal = self._obey(name, detail, policy)
        if not refusal:
            data = policy.to_bytes() if policy else b""
            self.events.append(Event(self.record.tick, name, detail, data))
            self._announce()
        return refusal

    def refit(self, name: str, refit: Refit) -> str:
        """Go on with another profile of the same rig. Returns the reason if it is refused."""
        started, old = self._started_with, self.supervisor
        if refusal := objection(started, refit.profile):
            return refusal
        if self.machine.mode in LIVE or self.machine.arming or self.machine.recovering:
            return "the motor must be off for that; run `upright ctl disarm` first"
        assert isinstance(started, CartPole) and old.set_point
        margins = refit.margins if self.margins else None
        self.supervisor = supervisor_of(refit.profile, margins)
        assert self.supervisor.set_point
        self.supervisor.set_point.aim(old.set_point.target_m)
        self.profile, self.margins, self._limit = refit.profile, margins, refit.profile.action_limit
        self._dead_band_n = extra_dead_band_n(started, refit.profile)
        data = msgspec.msgpack.encode(refit)
        self.events.append(Event(self.record.tick, "refit", name, refit=data))
        return ""

    def resume(self, tick: int, state: State, target_m: float, sample: Sample | None) -> None:
        """Go on from `state` at `tick`, whatever came before: for replay after a lost block."""
        self.state, self._last = state, sample or self._last
        self._start(tick, target_m)

    def _start(self, tick: int, target_m: float = 0.0) -> None:
        self.guard.restart(tick)
        self.supervisor.start(self.state)
        self._applied = 0.0
        if set_point := self.supervisor.set_point:
            set_point.restart(target_m)

    def _obey(self, name: str, detail: str, policy: Policy | None) -> str:
        machine = self.machine
        match name:
            case "plant":
                machine.meet(simulated=detail == "simulated")
                self._jogs = False
                self.fault_detail = self.fault_detail or "the plant was replaced"
                self.supervisor.stopping(self.state, Fault.PLANT)
            case "arm":
                waits = machine.simulated or machine.mode is not Mode.DISARMED
                if self._unfit and not waits:
                    return self._unfit
                self.revoked = ""
                return machine.arm(unattended=detail == "unattended")
            case "revoke":
                if machine.unattended:
                    self._say_revoked(detail)
                machine.revoke()
            case "jogs":
                self._jogs = True
            case "swing-up":
                if not self.supervisor.swing_up:
                    return "only a cart-pole swings up"
                self.swing_policy = policy
            case "home":
                if self.sample is None:
                    return "no sample is arriving; check the link"
                if refusal := machine.home():
                    return refusal
                self._homing_from, self._steps_lost = self.record.tick + 1, False
                self.guard.restart(self._homing_from)
            case "disarm" | "stop" | "reset":
                getattr(machine, name)()
                self.supervisor.stopping(self.state, Fault.STOP)
            case "finish":
                if not machine.simulated:
                    return "only a simulated plant can be restarted"
                self._trip(Fault.FINISHED, None)
            case "load":
                self.policy, self.demoted = policy, ""
                self.policy_id += 1
                self.spells.end()
            case "candidate" | "spell" | "explore":
                self.spells.obey(name, detail, policy)
            case "shadow":
                self.shadow = policy
            case "demote":
                self.demoted = detail
            case "target":
                set_point = self.supervisor.set_point
                return set_point.aim(float(detail)) if set_point else "only a cart-pole has one"
        if policy:
            policy.reset()
        return ""

    def _drive(self, sample: Sample | None, fault: Fault) -> None:
        """A tick that began swinging or armed."""
        machine, supervisor = self.machine, self.supervisor
        swing_up = supervisor.swing_up if machine.mode is _SWINGING else None
        if sample and self._last:
            if self._dead_band_n and sample.applied:
                size = max(0.0, abs(sample.applied) - self._dead_band_n)
                sample = replace(sample, applied=math.copysign(size, sample.applied))
            self._applied = sample.applied
            self.state, hazard = supervisor.track(sample, sample.t - self._last.t)
            hazard = hazard or (swing_up or supervisor).breach(self.state)
            # A fall that the plant noticed first is still a fall.
            fault = hazard or fault if fault is Fault.PLANT else fault or hazard
        if not swing_up and (set_point := supervisor.set_point):
            self.record.target = set_point.advance()
        if fault:
            self.record.failed = fault in FAILURES and not swing_up
            self._trip(fault, sample)
        elif swing_up:
            self._swing(bool(sample) and swing_up.caught(self.state, supervisor.learned.constant_n))
        else:
            machine.drive()

    def _swing(self, caught: bool) -> None:
        unattended = self.machine.unattended
        self.machine.drive(caught)
        if caught:
            self._begin_episode()
        elif self.machine.fault:
            self.fault_detail = f"the pole was not caught within {SWING_S:g} s"
            if unattended:
                self._say_revoked(self.fault_detail)

    def _wait(self, tick: int, sample: Sample | None, fault: Fault) -> None:
        """A tick that began disarmed, homing or in fault."""
        machine, supervisor = self.machine, self.supervisor
        homing, unattended = machine.mode is Mode.HOMING, machine.unattended
        catchable = swingable = False
        if sample is None:
            self._unfit = self.obstacle = "no sample is arriving; check the link"
        else:
            self.state = supervisor.measure(sample)
            self._unfit = sample.fault and f"the plant reports {sample.fault}; clear it first"
            if not sample.homed or self._steps_lost:
                self._unfit = self._unfit or "the rig is not homed; run `upright ctl home`"
            self.obstacle = self._unfit or supervisor.obstacle(self.state)
        fit = not self.obstacle
        if not self._unfit and self.obstacle != SECOND_SAMPLE:
            catchable = machine.recovering and supervisor.catchable(self.state)
            if self.swing_policy and supervisor.swing_up and not fit:
                asked = not (machine.recovering or machine.simulated)
                self.obstacle = supervisor.swing_up.obstacle(self.state, self._jogs, asked)
                swingable = not self.obstacle
        if fault or (sample and not sample.homed and not homing):
            self._trip(fault, sample)
        homed = bool(sample and sample.homed and sample.applied_seq >= self._homing_from)
        machine.wait(fit, homed, catchable, swingable)
        if unattended and not machine.unattended:
            self._say_revoked(self.obstacle or "the rig could not be armed again")
        if machine.mode is _ARMED:
            self._start(tick)
            self._begin_episode()
        elif machine.mode is _SWINGING and self.swing_policy and supervisor.swing_up:
            self._start(tick)
            self.swing_policy.reset()
            supervisor.swing_up.start(self.state, self._jogs)

    def _begin_episode(self) -> None:
        for policy in filter(None, (self.policy, self.shadow, self.spells.candidate)):
            policy.reset()

    def _trip(self, fault: Fault, sample: Sample | None) -> None:
        machine = self.machine
        if machine.mode not in LIVE:
            machine.trip(fault)
            return
        self._steps_lost |= self._stepper and fault is Fault.ENCODER
        details = [sample.fault if sample else ""]
        if fault in FAILURES or fault is Fault.ENCODER:
            # A plant that names the same fault adds nothing.
            details = [text for text in details if text != fault.name.lower()]
            details.append(self.supervisor.suspicion())
        self.supervisor.stopping(self.state, fault)
        unattended = machine.unattended
        machine.trip(fault)
        if fault is Fault.SWING:
            details.append("the pole spins too fast")
        elif machine.fault is Fault.SWING:
            details.insert(0, f"{ATTEMPTS} attempts have failed, the last by {fault.name.lower()}")
        self.fault_detail = "; ".join(filter(None, details))
        if unattended and not machine.unattended:
            self._say_revoked(f"a fault ({machine.fault.name.lower()}) needs an operator")
        elif machine.recovering and unattended and (why := self._allowance.spend(self.record.tick)):
            machine.revoke()
            self._say_revoked(why)

    def _brake(self) -> float | None:
        if self.sample is None or self.sample.fault:
            self.supervisor.stopping(self.state, Fault.PLANT)
        return self.supervisor.brake(self.state)

    def _say_revoked(self, reason: str) -> None:
        self.revoked = reason
        self.events.append(Event(self.record.tick, "revoked", reason))

    def _demote(self, reason: str) -> None:
        if not self.demoted:
            self.demoted = reason
            self.events.append(Event(self.record.tick, "demote", reason))

    def _describe(self, record: Record, sample: Sample) -> None:
        values, policy, shadow = sample.values, self.policy, self.shadow
        record.sampled, record.homed, record.plant_fault = True, sample.homed, bool(sample.fault)
        record.raw = values if len(values) == 4 else (values[0], math.nan, values[1], math.nan)
        record.t_plant, record.dt = sample.t, sample.t - (self._last or sample).t
        record.echo, record.echo_seq = sample.applied, sample.applied_seq
        record.echo_latency_us = round(sample.latency_s * 1e6)
        record.innovation = self.supervisor.innovation
        self._last = sample
        self._allowance.work(sample.applied)
        if record.mode is _ARMED or record.mode is _SWINGING:
            record.learned = self.supervisor.learned
            record.filtered = record.sent != record.requested
        if record.mode is not _ARMED:
            return
        if record.tick <= self.spells.tried_until:
            policy = self.spells.candidate or policy
        if policy and not record.backup:
            gains = policy.memory[GAIN_P : GAIN_D + 1].tolist()
            record.gains = tuple(clamp(gain, 1e30) for gain in gains)
        if shadow:
            mean = shadow.call(shadow.weights, shadow.memory, self.seen, self._applied)
            record.shadow = clamp(mean, self._limit) if math.isfinite(mean) else math.nan

    def _announce(self) -> None:
        machine = self.machine
        if self._shown == (machine.mode, machine.fault):
            return
        self._shown = machine.mode, machine.fault
        if machine.fault in (Fault.NONE, Fault.STOP):
            self.fault_detail = ""
        detail = ": ".join(filter(None, [machine.fault.name.lower(), self.fault_detail]))
        name = machine.mode.name.lower()
        self.events.append(Event(self.record.tick, name, detail if machine.fault else ""))
