"""The "plant has changed" alarm: another motor, another pole, or an angle's zero that creeps.

No rig matches its profile. Friction, belt play and knocks spoil the fits, so a change counts only
beyond a tolerance that the misfit widens.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from controller.logs.blocks import Event
from controller.logs.reader import Rows
from controller.monitoring.creep import Creep
from controller.monitoring.fits import Fits, Fitter
from plant_sim.actuator import actuator_of
from plant_sim.profile import CartPole

RAISE_FITS, CLEAR_FITS = 3, 7  # how many in a row must agree
LEAST_CHANGE, BEYOND_UNCERTAINTY = 0.15, 0.05
MOST_MISFIT = 0.25  # as a share of the fitted effect: a knock leaves more

# A pivot's friction can hold the pole at a small lean, and hides a part of any other.
LEAST_LEAN_RAD, HIDDEN_LEAN_RAD = 0.004, 0.0005
POLE_MISFITS = 0.5

LEAST_FORCE_SHARE = 0.005  # of its limit: the force must vary by this much more than friction
FULL_LOAD_TOLERANCE = 0.3  # a profile's linear motor is least true at its limit
PROFILE_MISFITS, HISTORY_MISFITS = 0.85, 0.5
USUAL_ERROR = 0.1  # of a fit to the motor; any more is a loss
# The worst loss in the run's history is excused this many times over. Without exploration a sticky
# rig moves in bursts, of which the past says less, and its friction is excused once more besides.
EXCUSED_EXPLORING, EXCUSED_OTHERWISE = 1.1, 2.5
HISTORY_AGE_FITS = 10  # a younger loss is not yet history, or a change would excuse itself

_UNCHANGED = (1.0, 1.0, 0.0)  # motor, pole and creep


class Change(NamedTuple):
    """The alarm went up, changed its reasons or went down. Each figure is neutral unless named."""

    tick: int
    raised: bool
    motor: float  # the response as a share of the profile's
    pole: float
    creep_rad_s: float

    def event(self) -> Event:
        return Event(self.tick, "alarm", str(self))

    def __str__(self) -> str:
        if not self.raised:
            return "the plant matches its profile again"
        responses = {"the cart answers the motor": self.motor, "the pole swings": self.pole}
        parts = [f"{what} at {share:.0%}" for what, share in responses.items() if share != 1]
        reasons = [f"{' and '.join(parts)} of the profile's acceleration"] if parts else []
        if self.creep_rad_s:
            reasons.append(
                f"the angle's zero is creeping at about {math.degrees(self.creep_rad_s):+.2g}°/s; "
                "check the pole encoder's coupling and wiring"
            )
        return f"the plant has changed: {', and '.join(reasons)}"


class _Response:
    """It is named once it has been wrong for long enough, and until it is right again."""

    def __init__(self, uncertainty: float) -> None:
        self.share = 1.0
        self._tolerance = max(LEAST_CHANGE, uncertainty + BEYOND_UNCERTAINTY)
        self._held = 0

    def _judge(self, share: float, changed: bool, same: bool) -> float:
        named = self.share != 1
        self._held = self._held + 1 if (same if named else changed) else 0
        if self._held == (CLEAR_FITS if named else RAISE_FITS):
            self.share, self._held = 1.0 if named else round(share, 3), 0
        return self.share


class _Pole(_Response):
    def shares(self, fits: Fits) -> Iterator[float]:
        """What is to be said of the pole after each fit."""
        share, lean_rad, misfit = fits.pole
        clear = (lean_rad > LEAST_LEAN_RAD) & (misfit < MOST_MISFIT * share)
        excess = abs(share - 1) - self._tolerance
        margin = POLE_MISFITS * misfit + HIDDEN_LEAN_RAD / lean_rad
        changed, same = clear & (excess > margin), clear & (excess < -margin)
        return map(self._judge, share.tolist(), changed.tolist(), same.tolist())


class _Motor(_Response):
    """Stiction, play and a dead band lose force as a weak motor does. Two tests tell them apart.

    Against the profile: under exploration a weak motor loses a share of every force, small or
    large. Against the run's history: the flaws were there all along.
    """

    def __init__(self, profile: CartPole) -> None:
        super().__init__(profile.uncertainty.mass)
        self._friction_n = actuator_of(profile).cart.dry_friction_n
        self._least_n = self._friction_n + LEAST_FORCE_SHARE * profile.limits.force_n
        self._young_losses_n: deque[float] = deque()
        self._worst_loss_n: float | None = None

    def shares(self, fits: Fits) -> Iterator[float]:
        """What is to be said of the motor after each fit."""
        share, force_n, misfit = fits.motor
        tolerance = self._tolerance + FULL_LOAD_TOLERANCE * fits.load
        excess = np.where(force_n > self._least_n, abs(share - 1) - tolerance, np.nan)

        strict = fits.motor_past_dead_band
        exploring = fits.exploration_n > self._least_n
        clear = exploring & (strict.cause > self._least_n)
        clear &= strict.misfit < MOST_MISFIT * strict.share
        strict_excess = abs(strict.share - 1) - tolerance
        off_profile = clear & (excess > 0) & (strict_excess > PROFILE_MISFITS * strict.misfit)

        loss_n = np.maximum(0, abs(share - 1) - USUAL_ERROR) * force_n
        excess_n, margin_n = excess * force_n, HISTORY_MISFITS * misfit * force_n
        margin_n = margin_n + np.where(exploring, 0.0, self._friction_n)
        excused = np.where(exploring, EXCUSED_EXPLORING, EXCUSED_OTHERWISE)
        columns = share, off_profile, loss_n, excess_n, (excess_n - margin_n) / excused
        return map(self._step, *(column.tolist() for column in columns))

    def _step(
        self, share: float, off_profile: bool, loss_n: float, excess_n: float, least_excuse_n: float
    ) -> float:
        """`least_excuse_n` is the smallest past loss that would account for this fit."""
        self._remember(loss_n)
        worst_n = self._worst_loss_n
        off_history = worst_n is not None and worst_n < least_excuse_n
        same = not off_profile and excess_n < (worst_n or 0.0)
        return self._judge(share, off_profile or off_history, same)

    def _remember(self, loss_n: float) -> None:
        if self.share != 1:
            self._young_losses_n.clear()
        elif not math.isnan(loss_n):
            self._young_losses_n.append(loss_n)
        if len(self._young_losses_n) > HISTORY_AGE_FITS:
            self._worst_loss_n = max(self._worst_loss_n or 0.0, self._young_losses_n.popleft())


class Alarm:
    """Takes a run's rows in order, in batches of any size and with any gaps."""

    def __init__(self, profile: CartPole) -> None:
        self._findings = _UNCHANGED
        self.refit(profile)

    def refit(self, profile: CartPole) -> None:
        """Judge afresh, by another profile. A raised alarm is cleared with the first fit."""
        self._fitter, self._creep = Fitter(profile), Creep(profile)
        self._motor, self._pole = _Motor(profile), _Pole(profile.uncertainty.length)

    # A plant at rest gives fits of 0/0, and NaN counts as neither changed nor the same.
    @np.errstate(all="ignore")
    def add(self, rows: Rows) -> list[Change]:
        """Each time that these rows raise the alarm, change its reasons or clear it."""
        fits = self._fitter.add(rows)
        if fits is None:
            return []
        changes = []
        found = self._motor.shares(fits), self._pole.shares(fits), self._creep.rates(fits)
        for tick, findings in zip(fits.tick, zip(*found, strict=True), strict=True):
            if findings != self._findings:
                self._findings = findings
                changes.append(Change(int(tick), findings != _UNCHANGED, *findings))
        return changes
