"""Trials and spells of exploration, one at a time, for the operator or for a learner.

They act on the controller only through its logged commands, so replay needs none of this.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from controller.logs.blocks import Event
from controller.logs.record import Record
from controller.loop.core import Controller
from controller.loop.trial import RISK, Report, Trial
from controller.policies.policy import Policy
from controller.safety.states import FAILURES, Fault, Mode
from plant_sim.cost import prices_of, stage_cost
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole
from plant_sim.profile_file import cart_pole

# A trial waits through falls and swing-ups, until it has taken this many times its own length.
DEADLINE = 2
# The faults that a candidate may have caused. Any other only pauses its trial.
_BLAMED = FAILURES | {Fault.ENCODER, Fault.PLANT}
_ENDINGS = {
    "load": "another policy was loaded",
    "demote": "the backup took over",
    "disarm": "the rig was disarmed",
    "stop": "the rig was stopped",
    "plant": "the plant was replaced",
    "refit": "the profile was replaced",
}


class Order(msgspec.Struct, frozen=True, omit_defaults=True):
    """From the learner. All but a `look` hold only for the incumbent that `policy_id` names."""

    verb: Literal["look", "explore", "try", "promote"]
    policy_id: int = 0
    seconds: Annotated[float, Meta(ge=0, le=3600)] = 0.0
    noise_n: Annotated[float, Meta(ge=0, le=100)] = 0.0
    risk: Annotated[float, Meta(gt=0, le=RISK)] = RISK
    name: str = ""
    policy: bytes = b""


class View(msgspec.Struct, frozen=True):
    """The answer to any order."""

    tick: int
    profile: CartPole
    policy_id: int
    policy: bytes
    report: Report | None  # of the learner's last trial


class Experiments:
    def __init__(self, controller: Controller) -> None:
        self.running = False
        self.promotions = 0
        self.asked: Trial | None = None  # the operator's last trial
        self._ordered: Trial | None = None  # the learner's
        self._trial: Trial | None = None  # the one under way
        self._winner: Policy | None = None
        self._controller, self._last_tick, self._force_n = controller, 0, 0.0

    @property
    def vacant(self) -> bool:
        """Whether the incumbent is balancing, and nothing else is going on."""
        controller = self._controller
        serving = controller.policy is not None and not controller.demoted
        return serving and controller.machine.mode is Mode.ARMED and not self.running

    @property
    def trying(self) -> bool:
        return bool(self._trial and self._trial.trying)

    def status(self) -> dict[str, object]:
        spells, doing = self._controller.spells, ""
        if self._trial and spells.candidate:
            doing = f"trying {spells.candidate.name}"
        elif self.running:
            doing = "exploring" if spells.noise_n else "resting"
        return {
            "experiment": doing,
            "vacant": self.vacant,
            "trial": self.asked and self.asked.report(),
            "promotions": self.promotions,
        }

    def try_policy(self, candidate: Policy) -> None:
        """For the operator, who goes ahead of the learner."""
        self._check(candidate)
        if self._trial and self._trial is self.asked:
            raise UprightError("another trial is under way; wait for it, or `ctl try off`")
        self.end("the operator began a trial")
        self.asked = self._begin(candidate, RISK)

    def obey(self, order: Order) -> View:
        controller = self._controller
        profile = cart_pole(controller.profile, "a learner")
        if order.verb != "look" and not (self.vacant and order.policy_id == controller.policy_id):
            raise UprightError("the rig is busy, or has another policy by now")
        if order.verb == "explore":
            self._start(round(order.seconds / profile.period_s))
            self._explore(order.noise_n, self._last_tick)
        elif order.verb == "try":
            candidate = Policy.from_bytes(order.policy, order.name)
            self._check(candidate)
            self._ordered, self._winner = self._begin(candidate, order.risk), None
        elif order.verb == "promote":
            if not self._winner:
                raise UprightError("no candidate has beaten this policy")
            controller.command("load", self._winner.name, self._winner)
            self._winner, self.promotions = None, self.promotions + 1
        policy = controller.policy.to_bytes() if controller.policy else b""
        report = self._ordered.report() if self._ordered else None
        return View(controller.record.tick, profile, controller.policy_id, policy, report)

    def observe(self, record: Record) -> None:
        """After each tick while `running`."""
        if trial := self._trial:
            self._score(trial, record)
        if record.tick >= self._last_tick:
            self.end("the rig did not balance for long enough")

    def note(self, event: Event) -> None:
        if event.name == "load":
            self._winner = None
        if self.running and event.name in _ENDINGS:
            self.end(_ENDINGS[event.name])

    def drop(self, reason: str) -> None:
        """End a trial by the candidate's own fault."""
        if self._trial:
            self._trial.end("dropped", reason)
        self.end(reason)

    def abandon(self) -> None:
        """The learner has gone."""
        if self._trial is None or self._trial is self._ordered:
            self.end("the learner has ended")

    def end(self, reason: str) -> None:
        """Go back to the incumbent. `reason` is for a trial that has no outcome yet."""
        controller, trial = self._controller, self._trial
        spells, tick = controller.spells, controller.record.tick
        self.running, self._trial = False, None
        if spells.explored_until > tick:
            self._explore(0.0, tick)
        if trial:
            if trial.outcome == "running":
                trial.end("interrupted", reason)
            if trial.outcome == "better" and trial is self._ordered:
                self._winner = spells.candidate
            controller.command("candidate")
            controller.events.append(Event(tick, "trial", trial.report().describe()))

    def _check(self, candidate: Policy) -> None:
        controller = self._controller
        cart_pole(controller.profile, "a trial")
        candidate.check_fits(controller.profile)
        if candidate.swings:
            raise UprightError("a swing-up policy cannot be tried against one that balances")
        if not controller.policy or controller.demoted:
            raise UprightError("no policy is in control to compare with; `ctl load` one first")
        if controller.machine.mode is not Mode.ARMED:
            raise UprightError("the rig is not balancing; run `upright ctl arm` first")

    def _start(self, steps: int) -> None:
        self.running, self._last_tick = True, self._controller.record.tick + steps

    def _explore(self, noise_n: float, last_tick: int, unit: str = "N") -> None:
        noise_n = max(noise_n, self._controller.explore)
        self._controller.command("explore", f"{noise_n!r} {unit} until tick {last_tick}")

    def _begin(self, candidate: Policy, risk: float) -> Trial:
        profile = cart_pole(self._controller.profile, "a trial")
        self._prices = prices_of(profile)
        self._trial = trial = Trial(profile, candidate.name, risk)
        self._start(DEADLINE * trial.most_steps)
        self._controller.command("candidate", candidate.name, candidate)
        return trial

    def _score(self, trial: Trial, record: Record) -> None:
        controller = self._controller
        if trial.trying and record.fault in _BLAMED:
            trial.end("dropped", f"it ended in a fault ({Fault(record.fault).name.lower()})")
        elif trial.trying and record.backup:
            trial.end("dropped", "it returned a non-finite action")
        elif record.mode != Mode.ARMED:
            if trial.trying:
                controller.command("spell", f"until tick {record.tick}")
            trial.pause()
        else:
            cost = stage_cost(self._prices, controller.seen, record.sent, self._force_n)
            trial.add(cost, 1 + record.skipped)
            self._force_n = record.sent
        if trial.outcome != "running":
            self.end("")
        elif record.mode == Mode.ARMED and not trial.step:
            self._explore(trial.stir_n, record.tick + trial.stir_steps, "N flat")
            if trial.trying:
                controller.command("spell", f"until tick {record.tick + trial.spell_steps}")
