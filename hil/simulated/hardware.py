"""What a simulated board is wired to: motor, encoders and contacts on the cart-pole's physics."""

import math

from hil.packets import FULL_SCALE
from hil.simulated import usual_flaws
from hil.simulated.faults import Injection
from hil.units import Duty, Units
from plant_sim.cartpole import encoders_of
from plant_sim.physics import CartPolePhysics
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import State, direct
from plant_sim.sensing import read_encoders

# An ATmega328P resets this long after its loop has stopped, and then takes this long to start.
CHIP_WATCHDOG_US = 16_000
RESTART_US = 65_000
# From here both counters wrap each time they pass their zero, and the clock wraps after 2 s.
WRAP_COUNT = 2**31 - 1
WRAP_CLOCK_US = 2**32 - 2_000_000
# A stepper cannot feel the ends of its track, so it always has switches, this far from them.
SWITCH_M = 0.005
# A firmware does not trust this much of either end of a potentiometer's track.
TRACK_END_DEG = 5.3


class Encoder:
    """An encoder that can be frozen or made to count backward."""

    def __init__(self) -> None:
        self._origin, self._gain = 0, 1

    def count(self, true: int) -> int:
        return self._origin + self._gain * true

    def set_gain(self, true: int, gain: int) -> None:
        """Move by `gain` for each true count from here on."""
        self._origin, self._gain = self.count(true) - gain * true, gain


class Hardware:
    def __init__(self, profile: CartPole, seed: int, hanging: bool) -> None:
        self.physics = CartPolePhysics(profile, seed, hanging, bare=True)
        self.stepper = profile.motor.stepper
        self._duty = None if self.stepper else Duty(profile.motor)
        self.angle_readable = True
        self.estop_open = False
        self._profile, self._units, self._seed = profile, Units(profile), seed
        self._encoders, self._read = encoders_of(profile), direct(read_encoders)
        self._cart, self._pole = Encoder(), Encoder()
        self._motor_sign = 1
        self._value: float | None = None
        # What a miswired driver gives, as shares of the supply.
        self._stray = self._stray_at_zero = 0.0
        self._end_stop_m = profile.cart.end_stop_m
        self._switch_m = self._end_stop_m - SWITCH_M if self.stepper else math.inf
        self._switch_broken = False
        self._multiples: dict[str, float] = {}  # of the usual flaws
        # The angle's zero is off by `_crept_rad + _creep_rad_s × time`.
        self._crept_rad = self._creep_rad_s = 0.0

    @property
    def switch_open(self) -> bool:
        return self._switch_broken or abs(self.physics.state[0]) >= self._switch_m

    @property
    def in_dead_arc(self) -> bool:
        sensors = self._profile.sensors
        if sensors.pole_sensor != "potentiometer":
            return False
        from_middle_deg = math.degrees(self.physics.state[2]) - sensors.dead_arc_at_deg
        return abs(math.remainder(from_middle_deg, 360)) < sensors.dead_arc_deg / 2 + TRACK_END_DEG

    def drive(self, now_us: int, value: float) -> None:
        """A DC motor's duty. To a stepper it is a standstill under power."""
        self._value = value
        if self._duty is None:
            self.step(now_us, 0.0)
            return
        if self._stray:  # It takes the direction pins for its inputs, and never sees the PWM.
            value = self._stray * math.copysign(FULL_SCALE, value)
        elif not value:
            value = self._stray_at_zero * FULL_SCALE
        self.physics.drive(now_us, self._motor_sign * self._duty.force(value))

    def step(self, now_us: int, steps_per_s: float) -> None:
        sensors = self._profile.sensors
        step_m = self._motor_sign * sensors.cart_sign * sensors.cart_m_per_count
        self.physics.drive(now_us, steps_per_s * step_m)

    def short(self, now_us: int) -> None:
        if self._stray:
            self.drive(now_us, 0)
        else:
            self.physics.short(now_us)
        self._value = None

    def counts(self, reading: int, ahead_s: float = 0.0) -> tuple[int, int]:
        """The counts from centre and upright, `ahead_s` from now. Each `reading` has its noise."""
        state = self._sensed(ahead_s)
        cart, pole = self._units.counts(*self._read(self._encoders, state, self._seed, reading))
        if self.stepper:  # Steps are counted as they are made, whichever way the motor turns.
            cart *= self._motor_sign
        return self._cart.count(cart), self._pole.count(pole)

    def suffer(self, fault: Injection) -> None:
        physics, on = self.physics, bool(fault.value)
        physics.advance(fault.at_us)
        match fault.name.split("-"):
            case ["reverse", "motor"]:
                self._motor_sign = -1 if on else 1
            case ["miswired"]:
                self._stray = fault.value
                if self._value is None:
                    self.short(fault.at_us)
            case ["miswired", "zero"]:
                self._stray_at_zero = fault.value
            case [("freeze" | "reverse") as how, which]:
                cart, pole = self._units.counts(*self._sensed()[::2])
                encoder, true = (self._cart, cart) if which == "cart" else (self._pole, pole)
                broken = 0 if how == "freeze" else -1
                encoder.set_gain(true, broken if on else 1)
            case ["push"]:
                physics.push(fault.value)
            case ["jam"]:
                physics.jam(on)
            case ["lift"] if on:
                physics.lift(fault.at_us)
            case ["sensor"]:
                self.angle_readable = not on
            case ["estop"]:
                self.estop_open = on
            case ["open", "switch"]:
                self._switch_broken = on
            case ["switches"]:
                self._switch_m = self._end_stop_m - fault.value if on else math.inf
            case ["creep"]:
                rate_rad_s = fault.value * usual_flaws.CREEP_RAD_S
                self._crept_rad += (self._creep_rad_s - rate_rad_s) * physics.t_s
                self._creep_rad_s = rate_rad_s
            case _ if fault.name in (usual_flaws.ALL, *usual_flaws.NAMES):
                self._multiples[fault.name] = fault.value
                physics.set_flaws(*usual_flaws.with_flaws(self._profile, self._multiples, True))

    def _sensed(self, ahead_s: float = 0.0) -> State:
        x, v, theta, omega = self.physics.sensed
        theta += self._crept_rad + self._creep_rad_s * self.physics.t_s
        return x + ahead_s * v, v, theta + ahead_s * omega, omega
