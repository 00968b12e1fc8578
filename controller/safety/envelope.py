"""When a cart-pole has left its envelope, when it is fit to arm, and how its cart is braked."""

from controller.safety.brake import brake_of, resting_point, stoppable_force
from controller.safety.guard import clamp
from controller.safety.states import Fault
from plant_sim.actuator import actuator_of
from plant_sim.cartpole import model_of
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import State, direct

# The share of the cart's speed that braking removes in one trip round the loop.
BRAKE_SHARE = 0.36
BRAKE_S = 1.0
# As shares of the profile's scale.
STOPPED = 0.02
SLOW_CART = 0.3
SLOW_POLE = 0.15

_NONE = Fault.NONE


class Envelope:
    def __init__(self, profile: CartPole) -> None:
        model = model_of(profile)
        self._travel_m, speed_m_s, self._angle_rad, spin_rad_s = profile.scale
        self._end_stop_m, self._force_n = profile.cart.end_stop_m, profile.limits.force_n
        self._slow_m_s, self._slow_rad_s = SLOW_CART * speed_m_s, SLOW_POLE * spin_rad_s
        self._stopped_m_s = STOPPED * speed_m_s
        loop_s = max(profile.period_s, 0.01) + 2 * actuator_of(profile).delay_s
        self._gain_n_s_m = BRAKE_SHARE * model.mass_kg / loop_s
        self._shorted = brake_of(profile)
        self._resting_point, self._stoppable = direct(resting_point), direct(stoppable_force)
        self._brake_ticks = round(BRAKE_S / profile.period_s)
        self._ticks_left = 0
        self._slowest_m_s = 0.0

    def breach(self, state: State) -> Fault:
        return self.cart_breach(state) if abs(state[2]) <= self._angle_rad else Fault.ANGLE

    def cart_breach(self, state: State) -> Fault:
        if not abs(state[0]) <= self._travel_m:
            return Fault.TRAVEL
        return Fault.OVERRUN if self.overruns(state) else _NONE

    def overruns(self, state: State) -> bool:
        return not abs(self._resting_point(self._shorted, state)[0]) <= self._end_stop_m

    def obstacle(self, state: State) -> str:
        """What stands in the way of arming, if anything."""
        _, v, _, omega = state
        if self.breach(state):
            return "lift the pole upright, with the cart near the centre"
        if abs(v) > self._slow_m_s or abs(omega) > self._slow_rad_s:
            return "hold the pole still"
        return ""

    def start_braking(self, state: State) -> None:
        self._ticks_left, self._slowest_m_s = self._brake_ticks, abs(state[1])

    def stop_braking(self) -> None:
        self._ticks_left = 0

    def brake(self, state: State) -> float | None:
        """The braking force; None once the shorted motor is to take over.

        A cart that gains speed under the brake has a sign wrong, so that ends active braking too.
        """
        speed_m_s = abs(state[1])
        if not self._stopped_m_s < speed_m_s <= self._slowest_m_s + self._stopped_m_s:
            self.stop_braking()
        if not self._ticks_left:
            return None
        self._ticks_left -= 1
        self._slowest_m_s = min(self._slowest_m_s, speed_m_s)
        force_n = clamp(-self._gain_n_s_m * state[1], self._force_n)
        # The link may die during this force too. What is left of it may only be less.
        allowed_n = self._stoppable(self._shorted, state, force_n)
        return clamp(allowed_n, abs(force_n)) if allowed_n * force_n > 0 else 0.0
