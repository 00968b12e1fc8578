"""A first estimate by linear regression on smoothed signals, which also exposes wrong signs.

    ẍ = push·u − drag·ẋ − grip·sign ẋ        θ̈ = gravity·sin θ − reach·ẍ cos θ

u is the command beyond a dead band. It needs no starting guess, and is good to tens of percent.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from controller.recordings.recording import Recording, unbroken
from plant_sim.errors import UprightError
from plant_sim.runtime.jit import Vector

SMOOTHING_S, FINEST_STEP_S = 0.025, 0.005
LONGEST_DELAY_S = 0.1
LATEST_ROWS = 4
# Gravity and the cart's acceleration each give the pole's length. They may differ by this factor.
LENGTHS_DIFFER = 4.0
LEAST_EXPLAINED = 0.25
# A command counts as logged late only if that explains this much more of the cart's acceleration.
LATE_EXPLAINS = 0.01
# A loop that rings fits about as well half a cycle later, with the command reversed.
REVERSED_EXPLAINS = 0.2
# Dead bands are tried that swallow these shares of the commands. One counts if it explains this
# much more of the cart's acceleration; a smaller one is left to the fit proper.
SWALLOWED, BAND_EXPLAINS = np.linspace(0.1, 0.9, 9), 0.1


class Rough(NamedTuple):
    push: float
    drag: float
    grip: float
    delay_s: float
    dead_band: float  # in the unit of the recording's force
    gravity: float
    reach: float
    explained: float  # the share of the cart's acceleration
    hanging: bool  # for most of the time


class Mismatch(UprightError):
    """The recording would make sense with another sign, upright angle, unit or lag."""


class Signals:
    """A recording on an even grid, with its derivatives."""

    def __init__(self, recording: Recording, period_s: float) -> None:
        self.step_s = max(period_s, FINEST_STEP_S)
        self._width = max(1.0, SMOOTHING_S / self.step_s)
        margin = round(3 * self._width * self.step_s / period_s)
        inside = np.zeros(len(recording))
        inside[unbroken(recording, margin, margin)] = 1.0
        # A sample of a long log is mostly gaps, which need no room on the grid.
        self.t = np.cumsum(np.minimum(np.diff(recording["t"], prepend=recording["t"][0]), 1.0))
        self.grid = np.arange(self.t[0], self.t[-1], self.step_s)
        self.kept = np.interp(self.grid, self.t, inside) == 1.0
        if self.kept.sum() < 50:
            raise UprightError(
                "the stretches between gaps and falls are too short; record longer ones"
            )
        self.x = np.interp(self.grid, self.t, recording["x"])
        self.theta = np.interp(self.grid, self.t, np.unwrap(recording["theta"]))
        self.v, self.a = np.gradient(self.x, self.step_s), self.bend(self.x)
        self.command, self._switch_s = recording["force"][:-1], self.t + recording["latency_s"]

    def smooth(self, values: Vector) -> Vector:
        return gaussian_filter1d(values, self._width, truncate=3)

    def bend(self, values: Vector) -> Vector:
        return np.diff(values, 2, prepend=values[0], append=values[-1]) / self.step_s**2

    def force(self, delay_s: float, band: float = 0.0) -> Vector:
        felt = self.command - np.clip(self.command, -band, band)
        impulse = np.concatenate([[0], np.cumsum(felt * np.diff(self._switch_s))])
        return np.gradient(np.interp(self.grid - delay_s, self._switch_s, impulse), self.step_s)

    def regress(self, target: Vector, *causes: Vector) -> tuple[list[float], float]:
        """The weights of the causes, and the share of the target that they explain."""
        wanted, *smoothed = (self.smooth(each)[self.kept] for each in (target, *causes))
        table = np.column_stack([*smoothed, np.ones(len(wanted))])
        weights = np.linalg.lstsq(table, wanted)[0]
        return weights[:-1].tolist(), 1 - np.var(wanted - table @ weights) / (np.var(wanted) or 1)


def rough_fit(
    recording: Recording, period_s: float, latest_s: float | None = None, signed: bool = False
) -> Rough:
    """The command may have been logged up to `latest_s` after it acted; by default, a few rows.

    The signs of a `signed` recording have been checked before, as homing does.
    """
    signals = Signals(recording, period_s)
    step_s, v, a, theta = signals.step_s, signals.v, signals.a, signals.theta
    command, kept = signals.command, signals.kept

    def cart(delay_s: float, band: float) -> tuple[float, float, float, list[float]]:
        weights, explained = signals.regress(a, signals.force(delay_s, band), -v, -np.sign(v))
        # A feedback law also ties force to motion, but backward in time and with negative drag.
        explained -= weights[1] * step_s < -0.1
        explained -= REVERSED_EXPLAINS * (signed and weights[0] < 0)
        # A slow command fits at any lag, and then none is the likeliest.
        return explained - LATE_EXPLAINS * (delay_s < -period_s), delay_s, band, weights

    latest_rows = round(latest_s / period_s) if latest_s else LATEST_ROWS
    delays_s = np.arange(-latest_rows * period_s, LONGEST_DELAY_S, step_s / 2)
    best = max(cart(delay_s, 0.0) for delay_s in delays_s.tolist())
    banded = max(cart(best[1], band) for band in np.quantile(np.abs(command), SWALLOWED).tolist())
    if banded[0] > best[0] + BAND_EXPLAINS:
        best = max(cart(delay_s, banded[2]) for delay_s in delays_s.tolist())
    explained, delay_s, band, (push, drag, grip) = best
    (gravity, reach), _ = signals.regress(signals.bend(theta), np.sin(theta), -a * np.cos(theta))
    hanging = bool(np.median(np.cos(theta[kept])) < 0)
    return Rough(push, drag, grip, delay_s, band, gravity, reach, float(explained), hanging)


def reversed_sign(rough: Rough) -> str | None:
    wrong = {(True, False): "theta", (False, False): "x", (False, True): "command"}
    return wrong.get((rough.push > 0, rough.reach > 0))


def check_conventions(rough: Rough, gravity_m_s2: float, imported: bool) -> None:
    """Name what must be wrong with a recording for it to obey such equations."""
    if rough.explained < LEAST_EXPLAINED:
        raise UprightError(
            "the command does not explain the cart's motion; check that it is the right column, "
            "or record with more excitation (`upright excite`)"
        )
    # Gravity's part may be too small to find in a balanced pole, but never in a swinging one.
    lengths = rough.gravity / (gravity_m_s2 * abs(rough.reach) or 1e-9)
    if imported and lengths < (1 / LENGTHS_DIFFER if rough.hanging else -0.5):
        raise Mismatch(
            "gravity does not pull the pole away from angle zero, so zero is not upright; check "
            "--upright and the units of theta and x in the import"
        )
    if name := reversed_sign(rough):
        what = {"theta": "angle", "x": "position", "command": "command"}[name]
        remedy = f"add or remove --flip {name} in the import" if imported else "fix the profile"
        raise Mismatch(f"the sign of the {what} ({name}) is reversed; {remedy}")
    if not 0.02 < 1 / rough.reach < 5 or (imported and lengths > LENGTHS_DIFFER):
        raise UprightError(
            f"the cart moves the pole as if it were {1 / rough.reach:.2g} m long, which its fall "
            "belies; check the units of x, theta and t"
        )
