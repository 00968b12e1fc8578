"""docs/plant-protocol.md on virtual time: dicts in and dicts out, with no socket."""

import math
from typing import Any

from referee.rigs import Profile, Rig, profile_of
from referee.world import World

HOMING_SHARE = 0.2  # of the force limit, unless the profile says otherwise

Message = dict[str, Any]


class Plant:
    """As a bridge does, it takes its limits and its volts per newton from the daemon's `profile`.

    That is the owner's profile unless another is given. A plant that is not `simulated` must be
    armed by hand; one that starts `hanging` is never picked up.
    """

    def __init__(
        self,
        rig: Rig,
        profile: Profile | None = None,
        seed: int = 0,
        *,
        simulated: bool = True,
        hanging: bool = False,
        step_s: float | None = None,
    ) -> None:
        profile = profile or profile_of(rig)
        motor, limits = profile["motor"], profile["limits"]
        self.world = World(rig, seed, hanging, step_s)
        self.hello: Message = {
            "type": "hello",
            "version": 1,
            "plant": profile["name"],
            "period_s": profile["period_s"],
            "channels": ["x", "theta"],
            "simulated": simulated,
            "clock": "virtual",
            "jogs": True,
        }
        self.fault = ""
        self._limit_n, self._travel_m = limits["force_n"], limits["travel_m"]
        self._jog_limit_n = limits["force_n"] * limits.get("homing_share", HOMING_SHARE)
        force_n_v = motor.get("force_per_volt_n") or motor["torque_n_m_a"] / (
            motor["resistance_ohm"] * motor["pulley_radius_m"]
        )
        self._duty_per_n = 1 / (force_n_v * motor["supply_v"])
        self._dead_duty = motor.get("dead_band_v", 0.0) / motor["supply_v"]
        self._period_us = round(profile["period_s"] * 1e6)
        self._timeout_us = max(3 * self._period_us, 30_000)
        self._now_us = self._accepted_us = self._sampled_us = 0
        self._sampled: tuple[int, int] | None = None  # the last poll's run and seq
        self._answered = self._jogging = False
        self._applied_n, self._applied_seq = 0.0, -1
        self._values = self._read()

    def handle(self, message: Message) -> Message | None:
        """The reply to a message from the daemon, if it has one."""
        if message["type"] == "poll":
            return self._sample(message["run"], message["seq"])
        if message["type"] == "action":
            self._act(message["run"], message["seq"], message["mode"], message["value"])
        return None

    def wait(self, periods: int) -> None:
        """Let time pass with no word from the daemon."""
        for _ in range(periods):
            self._now_us += self._period_us
            if self.world.driving and self._now_us > (expiry_us := self._expiry_us()):
                self.world.advance(expiry_us / 1e6)
                self._stop(expiry_us, "watchdog")
            self.world.advance(self._now_us / 1e6)
            self._values = self._read()
            if self.world.driving and not self._jogging and abs(self._values[0]) > self._travel_m:
                self._stop(self._now_us, "travel")

    def _sample(self, run: int, seq: int) -> Message:
        if self._sampled and self._sampled[0] == run:
            due_us = self._sampled_us + (seq - self._sampled[1]) * self._period_us
            self.wait((due_us - self._now_us) // self._period_us)
        else:
            self._applied_seq = -1
        self._sampled, self._sampled_us, self._answered = (run, seq), self._now_us, False
        return {
            "type": "sample",
            "run": run,
            "seq": seq,
            "t": self._now_us / 1e6,
            "values": self._values,
            "applied": self._applied_n,
            "applied_seq": self._applied_seq,
            "fault": self.fault,
        }

    def _act(self, run: int, seq: int, mode: str, value: float) -> None:
        timely = (run, seq) == self._sampled and self._awaited(self._now_us)
        if mode not in ("drive", "jog"):
            self._stop(self._now_us)
            if timely and mode == "idle":
                self.fault = ""
        elif not timely or self.fault or math.isnan(value):
            return
        else:
            self._jogging = mode == "jog"
            limit_n = self._jog_limit_n if self._jogging else self._limit_n
            self._applied_n = force_n = max(-limit_n, min(limit_n, float(value)))
            duty = min(1.0, abs(force_n) * self._duty_per_n + self._dead_duty) if force_n else 0.0
            self.world.drive(self._now_us / 1e6, math.copysign(duty, force_n))
        if timely:
            self._answered, self._applied_seq, self._accepted_us = True, seq, self._now_us

    def _awaited(self, at_us: int) -> bool:
        return not self._answered and at_us - self._sampled_us < self._period_us

    def _expiry_us(self) -> int:
        expiry_us = self._accepted_us + self._timeout_us
        return expiry_us + self._awaited(expiry_us) * self._period_us // 4

    def _stop(self, at_us: int, fault: str = "") -> None:
        if self.world.driving:
            self.world.stop(at_us / 1e6)
        self._applied_n, self.fault = 0.0, self.fault or fault

    def _read(self) -> tuple[float, float]:
        rig = self.world.rig
        x, _, theta, _ = self.world.sensed
        count_m, count_rad = rig.cart_m_per_count, math.tau / rig.pole_counts_per_turn
        return round(x / count_m) * count_m, round(theta / count_rad) * count_rad
