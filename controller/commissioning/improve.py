"""The learner of `run --improve`: explore, learn candidates, try each, and promote a winner."""

from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from controller.commissioning.improve_candidates import STEPS, Model, Step, stepped
from controller.commissioning.improve_progress import Progress
from controller.logs.blocks import Header
from controller.logs.reader import Rows
from controller.logs.writer import write_log
from controller.loop.experiments import Order, View
from controller.policies.builtin import pid
from controller.policies.policy import Policy
from plant_sim.errors import UprightError

EXPLORE_S = 40.0
# The end of a spell of exploration may not be on disk yet, and is left out.
UNWRITTEN_S = 1.0
# A trial takes minutes, so it is only for what the model expects to cost under this multiple of the
# incumbent. Steps are there to find what the model misses, and it only spares the rig the worst.
MOST_EXPECTED, MOST_EXPECTED_OF_A_STEP = 0.9, 1.5
# Once many trials in a row have failed, the rig rests between rounds: this long for each of them.
REST_S, MOST_REST_S = 60.0, 3600.0
EXPLORED_LOG = "explored.log"


class Interrupted(Exception):
    """The rig did not take an order, or has another policy by now."""


class Rig(Protocol):
    logged: bool

    def wait(self) -> View:
        """Let time pass until the incumbent is balancing and no experiment is under way."""

    def order(self, order: Order) -> View:
        """Raises Interrupted if it is refused."""

    def rows(self, first_tick: int, last_tick: int) -> tuple[Header, Rows]:
        """That part of the run's log. Raises Interrupted if it is not to be had."""


class Learner:
    def __init__(self, rig: Rig, folder: Path, seed: int = 0) -> None:
        self._rig, self._folder, self._seed = rig, folder, seed
        self.progress = Progress(folder)

    def run(self) -> None:
        """Never returns. After an operator's `load` it starts afresh, from the policy loaded."""
        while True:
            with suppress(Interrupted):
                self._view = self._rig.wait()
                self.progress.begin(self._incumbent())
                self._round()

    def _round(self) -> None:
        trials = self.progress.trials
        model = self._explore() if self._rig.logged else None
        if not model:
            self._try_built_in()
        elif self._learned_wins(model):
            return  # A log of the winner teaches more than steps would.
        for step in STEPS:
            self._follow(step, model)
        vain = self.progress.failures
        if vain >= len(STEPS) or self.progress.trials == trials:
            self._do(Order("explore", seconds=min(REST_S * (1 + vain), MOST_REST_S)))

    def _learned_wins(self, model: Model) -> bool:
        """Up to the first that wins, since the others of one model are seldom much better."""
        for candidate in model.candidates():
            promising = model.ratio(candidate, self._incumbent()) < MOST_EXPECTED
            if promising and self._wins(candidate, "model"):
                return True
        return False

    def _try_built_in(self) -> None:
        """With no model, steps alone would take long to mend a policy that is far off."""
        built_in = pid(self._view.profile)
        if built_in.stored.weights != self._incumbent().stored.weights:
            self._wins(built_in, "profile")

    def _follow(self, step: Step, model: Model | None) -> None:
        """Take a step from the incumbent for as long as that wins."""
        while candidate := stepped(self._incumbent(), step, self._view.profile):
            if model and model.ratio(candidate, self._incumbent()) > MOST_EXPECTED_OF_A_STEP:
                return
            if not self._wins(candidate, step.name):
                return

    def _explore(self) -> Model | None:
        profile, incumbent = self._view.profile, self._incumbent()
        first_tick = self._do(Order("explore", seconds=EXPLORE_S, noise_n=profile.exploration)) + 1
        last_tick = first_tick + round((EXPLORE_S - UNWRITTEN_S) / profile.period_s)
        if self._view.tick < last_tick + round(UNWRITTEN_S / profile.period_s) - 1:
            raise Interrupted
        header, rows = self._rig.rows(first_tick, last_tick)
        rows = rows[rows["sigma"] > 0]
        rows["policy_id"] = 0  # As a log of its own, it has only the policy in its header.
        header = replace(header, profile=profile, policy=incumbent.to_bytes())
        write_log(self._folder / EXPLORED_LOG, header, rows, overwrite=True)
        try:
            return Model(self._folder / EXPLORED_LOG, profile, self._seed + self.progress.trials)
        except UprightError:
            return None  # That is no failure here: measured costs are left to go by.

    def _wins(self, candidate: Policy, source: str) -> bool:
        progress, name = self.progress, self.progress.next_name
        self._do(Order("try", risk=progress.stake(), name=name, policy=candidate.to_bytes()))
        view = self._view
        assert view.report
        progress.add(view.report, source, view.tick * view.profile.period_s, candidate)
        if view.report.outcome == "interrupted":
            raise Interrupted
        if view.report.outcome == "better":
            self._view = self._rig.order(Order("promote", view.policy_id))
        return view.report.outcome == "better"

    def _do(self, order: Order) -> int:
        """Run an experiment on the incumbent to its end. Returns the tick at which it began."""
        policy_id = self._view.policy_id
        self._rig.wait()
        began = self._rig.order(replace(order, policy_id=policy_id)).tick
        self._view = self._rig.wait()
        if self._view.policy_id != policy_id:
            raise Interrupted
        return began

    def _incumbent(self) -> Policy:
        return Policy.from_bytes(self._view.policy, "the incumbent")
