"""Carries a swinging pole through its potentiometer's dead arc, where the rig cannot see it.

Gravity and the cart's measured motion predict it. The state is the pole's momentum about its pivot
over its inertia, `spin + reach × cart's speed × cos(angle)`, whose change needs no acceleration of
the cart. The rig latches a fault if the pole stays unseen for long.
"""

import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from hil.packets import LONGEST_BLIND_US
from plant_sim.profile import CartPole

# The pole's spin is taken over this long: a converter's steps would drown it over one period.
SPAN_S = 0.05
LONGEST_S = LONGEST_BLIND_US / 1e6
STEP_S = 0.005


class Pose(NamedTuple):
    t_s: float
    x: float
    theta: float


class DeadArc:
    def __init__(self, profile: CartPole) -> None:
        self._gravity_rad_s2 = profile.fall_rate_hz**2
        self._reach_rad_m = self._gravity_rad_s2 / profile.gravity_m_s2
        self._poses: deque[Pose] = deque(maxlen=1 + math.ceil(SPAN_S / profile.period_s))
        self._seen_s = -math.inf
        self._momentum: float | None = None  # while the rig is blind

    def angle(self, t_s: float, x: float, theta: float, blind: bool) -> float:
        """`theta` itself, unless the rig is `blind` and so repeats its last one."""
        poses = self._poses
        if poses and not 0 < t_s - poses[-1].t_s < LONGEST_S:
            poses.clear()
        if not blind:
            self._seen_s, self._momentum = t_s, None
        elif len(poses) < 2 or t_s - self._seen_s > LONGEST_S:
            poses.clear()
            return theta
        else:
            momentum = self._last_momentum() if self._momentum is None else self._momentum
            theta, self._momentum = self._swing(poses[-1], momentum, t_s, x)
        poses.append(Pose(t_s, x, theta))
        return theta

    def _last_momentum(self) -> float:
        """The one that, swung back through the recent poses, leads to the first of them."""
        first, last = self._poses[0], self._poses[-1]
        momentum = 0.0
        for _ in range(3):
            theta, earlier = last.theta, momentum
            for after, before in pairwise(reversed(self._poses)):
                pose = after._replace(theta=theta)
                theta, earlier = self._swing(pose, earlier, before.t_s, before.x)
            momentum += (theta - first.theta) / (last.t_s - first.t_s)
        return momentum

    def _swing(self, pose: Pose, momentum: float, t_s: float, x: float) -> tuple[float, float]:
        """The angle and the momentum once the cart has gone evenly from `pose` to `x`."""
        duration_s, theta = t_s - pose.t_s, pose.theta
        carried = self._reach_rad_m * (x - pose.x) / duration_s
        steps = math.ceil(abs(duration_s) / STEP_S)
        step_s = duration_s / steps
        for _ in range(steps):
            spin = momentum - carried * math.cos(theta)
            theta += spin * step_s / 2
            momentum += (self._gravity_rad_s2 - carried * spin) * math.sin(theta) * step_s
            theta += (momentum - carried * math.cos(theta)) * step_s / 2
        return theta, momentum
