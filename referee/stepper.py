"""A stepper's field, which MuJoCo follows with a stiff spring of limited force."""

import math

import mujoco

from referee.rigs import Rig

FULL_STEP_M = 0.0002
DAMPING_RATIO = 0.25
# A stalled rotor takes up its field again once that is slower than this.
PULL_IN_M_S = 0.08


def spring_of(rig: Rig) -> tuple[float, float]:
    """The stiffness, which reaches the pull-out force at one full step, and the damping."""
    stiffness_n_m = rig.pull_out_n / FULL_STEP_M
    rotor_kg = rig.cart_kg * rig.rotor_share
    return stiffness_n_m, 2 * DAMPING_RATIO * math.sqrt(stiffness_n_m * rotor_kg)


class Field:
    """MuJoCo's first activation is where the field pulls the rotor to; its control, how fast."""

    def __init__(self, rig: Rig, data: mujoco.MjData, joint: int) -> None:
        self.counted_m = self.speed_m_s = 0.0
        self._data, self._joint, self._stalled = data, joint, False
        stiffness_n_m, damping_n_s_m = spring_of(rig)
        self._trail_s = damping_n_s_m / stiffness_n_m

    def place(self, x: float) -> None:
        self.counted_m = self._data.act[0] = x
        self._stalled = False

    def turn(self, duration_s: float) -> None:
        """Prepare the next steps of the physics. A rotor two full steps behind has stalled."""
        data = self._data
        x, v = data.qpos.item(self._joint), data.qvel.item(self._joint)
        if abs(data.act.item(0) - x - self._trail_s * v) > 2 * FULL_STEP_M:
            self._stalled, data.act[0] = True, x
        self._stalled &= abs(self.speed_m_s - v) > PULL_IN_M_S
        data.ctrl[0] = 0.0 if self._stalled else self.speed_m_s
        self.counted_m += self.speed_m_s * duration_s
