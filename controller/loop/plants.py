"""What the decision logic must know about each kind of plant."""

import math
from typing import Any, NamedTuple, Protocol

from controller.estimation.estimator import Estimator
from controller.loop.set_point import SetPoint
from controller.loop.swinging import SwingUp
from controller.safety.brake import stoppable_force
from controller.safety.envelope import BRAKE_S, Envelope
from controller.safety.predictive_filter import (
    backup,
    check_room,
    filter_force,
    filter_of,
    recoverable,
    trust,
)
from controller.safety.states import FAILURES, Fault, Margins
from plant_sim.messages import Sample
from plant_sim.profile import CartPole, Profile, Truck
from plant_sim.runtime.jit import State, direct

# The estimator follows a creeping zero up to this share of the angle limit. From half of that on,
# it is named with any fault. A blow to the pole moves the estimate too, but by less.
MOST_ZERO_SHARE, NOTED_ZERO_SHARE = 0.25, 0.5
SECOND_SAMPLE = "waiting for a second sample"


class Learned(NamedTuple):
    """What the estimator learns slowly, as it is logged."""

    zero_rad: float = 0.0
    constant_n: float = 0.0
    misfit_n: float = 0.0


class Supervisor(Protocol):
    rest_s: float  # how long a simulated plant stays stopped after a fault
    innovation: tuple[float, float]
    learned: Learned
    set_point: SetPoint | None  # None for a plant that has one goal only
    swing_up: SwingUp | None

    def measure(self, sample: Sample) -> State:
        """The state while not armed."""

    def obstacle(self, state: State) -> str:
        """Why the plant is not fit to arm, if it is not."""

    def start(self, state: State) -> None: ...

    def track(self, sample: Sample, dt_s: float) -> tuple[State, Fault]:
        """The state while driven, and what is wrong with the sensors or ends the episode."""

    def rehearse(self, sample: Sample, state: State) -> None:
        """Do the work of an armed tick, and keep nothing."""

    def breach(self, state: State) -> Fault:
        """The limit that an armed plant has passed."""

    def catchable(self, state: State) -> bool:
        """Whether the backup could take over at once, though nothing holds the plant still."""

    def suspicion(self) -> str:
        """What the estimator has found that may be behind a fault."""

    @property
    def trust(self) -> float:
        """The share of its margins that the safety filter is using."""

    def filter(self, state: State, action: float) -> float: ...
    def backup(self, state: State) -> float: ...
    def stopping(self, state: State, fault: Fault) -> None: ...

    def brake(self, state: State) -> float | None:
        """The active braking action after `stopping`; None to short the motor."""


class Balancing:
    rest_s = BRAKE_S

    def __init__(self, profile: CartPole, margins: Margins | None) -> None:
        check_room(profile)
        self._estimator, self._envelope = Estimator(profile), Envelope(profile)
        self._safety = filter_of(profile, margins or Margins())
        self._most_zero_rad = MOST_ZERO_SHARE * profile.limits.angle_rad
        self._stepper = profile.motor.stepper
        self._filtering = margins is not None
        self._stoppable = direct(stoppable_force)
        self._filter, self._backup = direct(filter_force), direct(backup)
        self._recoverable = direct(recoverable)
        self.set_point: SetPoint | None = SetPoint(profile, self._safety.travel_m)
        self.swing_up: SwingUp | None = SwingUp(profile, self._safety, self._envelope)
        self.innovation = (0.0, 0.0)

    def measure(self, sample: Sample) -> State:
        self.innovation = (0.0, 0.0)
        return self._estimator.measure(sample)

    def obstacle(self, state: State) -> str:
        if not self._estimator.knows_speed:
            return SECOND_SAMPLE
        obstacle = self._envelope.obstacle(state)
        if not obstacle and not self._recoverable(self._safety, state):
            return "the backup could not recover from here; centre the cart and the pole"
        return obstacle

    def start(self, state: State) -> None:
        self._estimator.start(state)
        self.learned = Learned(misfit_n=self._safety.first_misfit_n)

    def track(self, sample: Sample, dt_s: float) -> tuple[State, Fault]:
        estimator = self._estimator
        state = estimator.track(sample, dt_s)
        self.innovation = estimator.innovation
        if estimator.broken or abs(estimator.belief.zero_rad) > self._most_zero_rad:
            return state, Fault.ENCODER
        return state, Fault.NONE

    def rehearse(self, sample: Sample, state: State) -> None:
        self._estimator.rehearse(sample)
        self.breach(state)
        self.filter(state, 0.0)

    def breach(self, state: State) -> Fault:
        return self._envelope.breach(state)

    def catchable(self, state: State) -> bool:
        return self._estimator.knows_speed and self._recoverable(self._safety, state)

    def suspicion(self) -> str:
        if self._stepper and self._estimator.broken:
            return (
                "the pole has not felt the motor's steps, so steps were lost unless it was struck; "
                "clear the track, check the driver's current, and home again"
            )
        zero_rad = self._estimator.belief.zero_rad
        if abs(zero_rad) < NOTED_ZERO_SHARE * self._most_zero_rad:
            return ""
        return (
            f"the angle's zero has crept by about {math.degrees(zero_rad):+.1f}°; check the "
            "encoder's coupling and wires, and home again"
        )

    @property
    def learned(self) -> Learned:
        belief = self._estimator.belief
        return Learned(belief.zero_rad, belief.constant_n, belief.misfit_n)

    @learned.setter
    def learned(self, values: Learned) -> None:
        self._estimator.belief = self._estimator.belief._replace(**values._asdict())

    @property
    def trust(self) -> float:
        return trust(self._safety, self._estimator.belief.misfit_n)

    def filter(self, state: State, action: float) -> float:
        if self._filtering:
            belief = self._estimator.belief
            return self._filter(self._safety, state, belief.constant_n, belief.misfit_n, action)
        return self._stoppable(self._safety.brake, state, action)

    def backup(self, state: State) -> float:
        return self._backup(self._safety, state, self._estimator.belief.constant_n)

    def stopping(self, state: State, fault: Fault) -> None:
        # After any other fault the encoders or the link cannot be trusted with a force.
        if fault in FAILURES:
            self._envelope.start_braking(state)
        else:
            self._envelope.stop_braking()

    def brake(self, state: State) -> float | None:
        return self._envelope.brake(state)


class Docking:
    """The truck is measured exactly and can come to no harm: its episodes just end."""

    rest_s = 0.0
    trust = 1.0
    learned = Learned()
    innovation = (0.0, 0.0)
    set_point: SetPoint | None = None
    swing_up: SwingUp | None = None

    def __init__(self, profile: Truck) -> None:
        self._max_steps = profile.max_steps
        self._steps = 0

    def measure(self, sample: Sample) -> State:
        state: Any = sample.values
        return state

    def obstacle(self, state: State) -> str:
        return "" if state[0] > 0 else "the truck is past the dock"

    def start(self, state: State) -> None:
        self._steps = 0

    def track(self, sample: Sample, dt_s: float) -> tuple[State, Fault]:
        state = self.measure(sample)
        self._steps += 1
        over = state[0] <= 0 or self._steps >= self._max_steps
        return state, Fault.FINISHED if over else Fault.NONE

    def rehearse(self, sample: Sample, state: State) -> None:
        pass

    def breach(self, state: State) -> Fault:
        return Fault.NONE

    def catchable(self, state: State) -> bool:
        return False

    def suspicion(self) -> str:
        return ""

    def filter(self, state: State, action: float) -> float:
        return action

    def backup(self, state: State) -> float:
        return 0.0

    def stopping(self, state: State, fault: Fault) -> None:
        pass

    def brake(self, state: State) -> float | None:
        return None


def supervisor_of(profile: Profile, margins: Margins | None) -> Supervisor:
    return Docking(profile) if isinstance(profile, Truck) else Balancing(profile, margins)
