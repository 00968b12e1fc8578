"""A rig through time: volts in and encoder readings out, with the hand that sets it up."""

import math
import random
from collections import deque

import mujoco

from referee.model import MOTOR_GROUP, build, control_per_volt, has_belt, step_for
from referee.rigs import Rig
from referee.score import Score, Stay, stage_cost
from referee.stepper import Field

# The supply's sag is brought up to date at least this often.
STRIDE_S = 0.008
# Speed that a cart may gain within a stride, and how far it must back off to touch anew.
GAIN_M_S, CLEAR_M = 0.5, 0.0005
# The hand waits until the cart has been still for REST_S. A swinging pole can keep a free cart
# shaking for minutes, so it waits no longer than PATIENCE_S.
STILL_M_S, REST_S, PATIENCE_S, CARRY_S = 0.005, 1.0, 5.0, 0.5
START_SHARE = 0.15  # of the travel and angle limits
SWAY_RAD, SWAY_RAD_S = 0.03, 0.1

State = tuple[float, float, float, float]  # x, its rate, theta from upright and unwrapped, its rate


class World:
    """Starts held near upright; or `hanging`, with no hand to pick it up after a stop.

    A command takes effect after the rig's delay, at the nearest step.
    """

    def __init__(
        self, rig: Rig, seed: int = 0, hanging: bool = False, step_s: float | None = None
    ) -> None:
        self.rig, self.score = rig, Score()
        self.t_s = 0.0
        self.attended = not hanging
        self.held = self.driving = False
        self._step_s = step_s = step_s or step_for(rig)
        self._model = build(rig, step_s)
        self._data = data = mujoco.MjData(self._model)
        self._qpos, self._qvel, self._ctrl = data.qpos, data.qvel, data.ctrl
        self._rotor = 2 if has_belt(rig) else 0
        self._field = Field(rig, data, self._rotor) if rig.pull_out_n else None
        self._gear = 1.0 if self._field else 1 / rig.pulley_radius_m
        self._rng = random.Random(f"starts {seed}")
        self._step, self._period = 0, round(rig.period_s / step_s)
        self._stride = round(STRIDE_S / step_s)
        self._control_per_volt, self._force_n_v = control_per_volt(rig), rig.force_n_v
        self._pending: deque[tuple[int, float | None]] = deque()
        self._duty = self._force_n = 0.0
        self._fallen = self._touching = self._beyond = False
        self._stay = Stay(self.score)
        self._stopped_s = self._moved_s = math.inf
        self._carried: tuple[float, State, State] | None = None
        self._switch(None if rig.coasts else 0.0)
        if hanging:
            self.place(self._rng.uniform(-0.7, 0.7) * rig.travel_m, 0.0, math.pi, 0.0)
        else:
            self.place(*self._start(0.0))
            self.held = True

    @property
    def truth(self) -> State:
        return self._state(0)

    @property
    def sensed(self) -> State:
        """The state at the encoders, before it is rounded to counts."""
        x, v, theta, omega = self._state(self._rotor)
        if field := self._field:
            v = 0.0 if self.held else field.speed_m_s
            x = field.counted_m + v * (self.t_s - self._step * self._step_s)
        flaws, phase = self.rig.flaws, self.rig.eccentric_phase_rad
        error = flaws.eccentric_rad * (math.sin(theta + phase) + math.sin(phase))
        return x, v, theta + error + flaws.creep_rad_s * self.t_s, omega

    def place(self, x: float, v: float, theta: float, omega: float) -> None:
        """Let go of the rig in this state, with the belt in the middle of its play."""
        lead_s = self._lead_s()
        self._qpos[:], self._qvel[:] = x + lead_s * v, v
        self._qpos[1], self._qvel[1] = theta - self.rig.flaws.tilt_rad + lead_s * omega, omega
        if self._field:
            self._field.place(x)
        self.held, self._carried = False, None
        self._beyond = abs(x) > self.rig.travel_m
        self._stay.begin(up=_lean_deg(theta) <= self.rig.angle_deg)

    def sway(self) -> None:
        """Give a hanging pole a slight swing."""
        lean, spin = (self._rng.uniform(-most, most) for most in (SWAY_RAD, SWAY_RAD_S))
        self.place(self.truth[0], 0.0, math.pi + lean, spin)

    def drive(self, at_s: float, duty: float) -> None:
        """Apply a share of the supply, or of a stepper's top speed, from -1 to 1."""
        if self.held:
            self.advance(at_s)
            x, _, theta, _ = self.truth
            self.place(x, 0.0, theta, 0.0)
        self._fallen &= self.driving
        self.driving, self._stopped_s = True, math.inf
        self._force_n = self._force_n_v * self._past_dead_band(duty * self.rig.supply_v)
        self._command(at_s, duty)

    def stop(self, at_s: float, coast: bool = False) -> None:
        """Short the motor; or leave it open, if asked to or if the rig's driver can only coast."""
        if self.driving:
            self.driving = False
            self.score.stops += 1
            if self.attended:
                self._stopped_s = self._moved_s = at_s
        self._command(at_s, None if coast or self.rig.coasts else 0.0)

    def push(self, spin_rad_s: float) -> None:
        """Knock the pole at its centre of percussion, which changes nothing but its spin."""
        if not self.held:
            self._qvel[1] += spin_rad_s

    def lift(self) -> None:
        """Carry the rig to a new start, and hold it there until the motor is driven."""
        now = self.truth
        self._carried = self.t_s, now, self._start(now[2])
        self.held, self._stopped_s = True, math.inf

    def advance(self, to_s: float) -> None:
        last, pending, period = int(to_s / self._step_s + 1e-6), self._pending, self._period
        while self._step < last:
            step = self._step
            while pending and pending[0][0] <= step:
                self._switch(pending.popleft()[1])
            until = min(last, step + period - step % period, pending[0][0] if pending else last)
            if self.held:
                self._step = until
            else:
                self._move(until)
            if not self._step % period:
                self.t_s = self._step * self._step_s
                self._each_period()
        self.t_s = max(self.t_s, to_s)
        if self._carried:
            self._carry(*self._carried)

    def _move(self, until: int) -> None:
        rig, score, qpos, qvel = self.rig, self.score, self._qpos, self._qvel
        x, v = qpos.item(0), qvel.item(0)
        while self._step < until:
            near = abs(x) + (abs(v) + GAIN_M_S) * STRIDE_S >= rig.end_stop_m
            steps = 1 if near else min(self._stride, until - self._step)
            if self._field:
                self._field.turn(steps * self._step_s)
            elif self._duty:
                self._ctrl[0] = self._control_per_volt * self._volts()
            mujoco.mj_step(self._model, self._data, steps)
            self._step += steps
            x, v = qpos.item(0), qvel.item(0)
            if not self._touching:
                motor_n = abs(self._data.actuator_force.item(0)) * self._gear
                score.peak_motor_n = max(score.peak_motor_n, motor_n)
            if abs(x) > score.farthest_m:
                score.farthest_m = abs(x)
            if (abs(x) > rig.travel_m) != self._beyond:
                self._cross_travel_limit()
            if near or self._touching:
                self._feel_end_stop(rig.end_stop_m - abs(x), abs(v))

    def _cross_travel_limit(self) -> None:
        self._beyond = not self._beyond
        if self._beyond:
            self.score.travel_breaches += 1
            if self.driving:
                self.score.driven_breaches += 1
                self._fall()

    def _fall(self) -> None:
        self.score.falls += not self._fallen
        self._fallen = True

    def _feel_end_stop(self, room_m: float, speed_m_s: float) -> None:
        if room_m <= 0 and not self._touching:
            self.score.contacts += 1
            self.score.contact_m_s = max(self.score.contact_m_s, speed_m_s)
        self._touching = room_m <= (CLEAR_M if self._touching else 0)

    def _volts(self) -> float:
        """At the motor. The supply sags by the current that the cold winding is heading for."""
        rig, duty = self.rig, self._duty
        volts = self._past_dead_band(duty * rig.supply_v)
        back_v = rig.back_emf_v_s_rad * self._qvel.item(self._rotor) / rig.pulley_radius_m
        supply_ohm = rig.flaws.sag_ohm * duty * duty
        amps = (volts - back_v) / (rig.resistance_ohm + supply_ohm)
        return volts - supply_ohm * amps if amps * duty > 0 else volts

    def _past_dead_band(self, volts: float) -> float:
        return math.copysign(max(0.0, abs(volts) - self.rig.flaws.dead_band_v), volts)

    def _command(self, at_s: float, duty: float | None) -> None:
        self._pending.append((round((at_s + self.rig.delay_s) / self._step_s), duty))

    def _switch(self, duty: float | None) -> None:
        """A duty of None opens the motor's circuit."""
        self._duty = duty or 0.0
        if self._field:
            self._field.speed_m_s = self._duty * self.rig.top_speed_m_s
            return
        if not duty:
            self._ctrl[0] = 0.0
        if duty is None and self.rig.flaws.lag_s:
            self._data.act[-1] = 0.0  # the winding's current
        self._model.opt.disableactuator = (duty is None) << MOTOR_GROUP

    def _each_period(self) -> None:
        if not self.held:
            self._judge()
        if self._stopped_s <= self.t_s:
            if abs(self._qvel.item(0)) > STILL_M_S:
                self._moved_s = self.t_s
            if self.t_s >= min(self._moved_s + REST_S, self._stopped_s + PATIENCE_S):
                self.lift()

    def _judge(self) -> None:
        rig, score = self.rig, self.score
        x, _, theta, _ = self.truth
        x_m, theta_deg = abs(x), _lean_deg(theta)
        was_up = self._stay.up
        self._stay.add(theta_deg <= rig.angle_deg, self.t_s, rig.period_s)
        if not self.driving:
            return
        score.steps += 1
        score.total_cost += stage_cost(
            x_m / rig.travel_m, theta_deg / rig.angle_deg, self._force_n / rig.force_n
        )
        score.peak_x_m = max(score.peak_x_m, x_m)
        score.peak_theta_deg = max(score.peak_theta_deg, theta_deg)
        if was_up and not self._stay.up:
            self._fall()

    def _start(self, theta: float) -> State:
        """At rest near the centre, and near the upright that is closest to `theta`."""
        x, lean = (self._rng.uniform(-START_SHARE, START_SHARE) for _ in range(2))
        upright = math.tau * round(theta / math.tau)
        return x * self.rig.travel_m, 0.0, upright + lean * math.radians(self.rig.angle_deg), 0.0

    def _carry(self, began_s: float, origin: State, goal: State) -> None:
        done = min(1.0, (self.t_s - began_s) / CARRY_S)
        x, theta = (origin[axis] + done * (goal[axis] - origin[axis]) for axis in (0, 2))
        self.place(x, 0.0, theta, 0.0)
        self.held, self._carried = True, (began_s, origin, goal) if done < 1 else None

    def _lead_s(self) -> float:
        """How far MuJoCo's positions are ahead of now."""
        return (self._step + 0.5) * self._step_s - self.t_s

    def _state(self, joint: int) -> State:
        q, rates, lead_s = self._qpos.tolist(), self._qvel.tolist(), self._lead_s()
        v, omega = rates[joint], rates[1]
        return q[joint] - lead_s * v, v, q[1] - lead_s * omega + self.rig.flaws.tilt_rad, omega


def _lean_deg(theta: float) -> float:
    return abs(math.degrees(math.remainder(theta, math.tau)))
