"""Multi-step prediction error: the model runs freely through short windows of a recording.

Each window has unknowns of its own, which are eliminated from every Gauss-Newton step: its starting
state and, on a rig that the model does not quite explain, a slowly changing push. One-step errors
would be mostly encoder noise. Without the push, feedback's answer to whatever the model lacks would
be taken for the rig's answer to the motor.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from controller.identification.model import Parameters, predict
from controller.identification.rough import LATEST_ROWS, LONGEST_DELAY_S
from controller.identification.windows import Windows, windows_of
from controller.recordings.recording import Recording
from plant_sim.cartpole import encoders_of
from plant_sim.profile import CartPole
from plant_sim.runtime.jit import Matrix, Vector

ITERATIONS, WEIGHING_ITERATIONS = 12, 8
MOST_OFFSET_RAD = 0.17
# The fit has ended when two steps in a row gain less than this share of the loss.
LEAST_GAIN, MOST_LOSS = 0.003, 0.05
# Slopes are taken over this share of each scale. A belt's rattle makes most of them ragged, unless
# they are taken over more; but those of forces that tip the balance of friction would then be bent.
NUDGE, WIDE_NUDGE = 0.02, 0.15
TIPPING = ("constant_force_n", "friction_bias")
# A window with this many times the usual squared error counts half: a knock, or a helping hand.
OUTLIER = 2.0
FINEST = 1e-7  # m or rad; keeps the weights finite on a simulator's exact data
# A rigid model is enough if its errors are no more than this many times the encoders' noise.
EXPLAINED = 1.3
# A cart this many times heavier or lighter than the profile's puts the motor constant in doubt.
RESCALED = 1.5
# A window's push runs straight between so many knots, and is usually this share of full force.
KNOTS, PUSH_SHARE = 7, 0.025
# Where the search for a belt starts: its play, and the rate at which the cart would ring on it.
PLAY_M, BELT_RAD_S = 0.0003, 160.0
POLE_VALUES = ("length", "pivot_n_m_s", "offset_rad", "pivot_n_m")
# Standard errors allow for this share of the misfit looking like a change of any one value: less
# for the pole's, as most misfit is the cart's. They also hold a share of what fitting the flaws
# changed. These were set on the referee's tuning rigs, so that each 95% range holds that often.
MIMICRY = (
    dict.fromkeys(Parameters._fields, 0.7)
    | dict.fromkeys(POLE_VALUES, 0.3)
    | {"cart_kg": 0.4, "viscous_n_s_m": 0.5, "dry_friction_n": 0.5, "friction_bias": 1.4}
)
FLAWS_DOUBT = 0.2
# A range of so many standard errors either way holds the truth this often.
RANGE_ERRORS, RANGE_HOLDS = 2.0, 0.95


class Misfit(NamedTuple):
    """What the fitted model, flaws included, leaves unexplained in a usual window; each an RMS."""

    force_n: float  # the push that it takes to keep the model on the recorded path
    x_m: float  # the errors that remain with that push, beyond the encoders' noise
    theta_rad: float


class Fit(NamedTuple):
    """A rig as a recording shows it.

    `profiles.fitted_profile` makes a profile of it. That profile with `values.flaws` is the plant
    that explains the recording best, as `vetting` uses it in rollouts.

    Attributes:
        base: The profile that the recording was read by. Masses and forces are in the newtons of
            its motor, and `values.length` and `values.offset_rad` are relative to it.
        values: The best estimate. `values.flaws` has what no profile holds, such as the belt's
            play; it is all zero if a rigid model explains the recording to within its noise.
        errors: One standard error of each value. It includes the bias that the misfit could cause,
            which no length of recording averages away. Two of them make a 95% range, so
            `values.play_m + 2 * errors.play_m` is an upper bound of the play.
        noise: The white part of the residuals, in m and rad.
        misfit: What is left unexplained; next to nothing on a rig with no flaw.
    """

    base: CartPole
    values: Parameters
    errors: Parameters
    noise: tuple[float, float]
    misfit: Misfit


class _Point(NamedTuple):
    """A place in the search, with each window's own unknowns at their best."""

    loss: float
    values: Vector
    own: Matrix  # by window: its starting state, then its knots
    errors: Matrix  # by window, row and encoder
    residuals: Matrix  # by window: the weighted errors, then the prior's on its own unknowns


def fit(base: CartPole, recording: Recording, period_s: float, guess: Parameters) -> Fit:
    """The rigid model if it explains the recording, and else the one with flaws."""
    windows = windows_of(recording, period_s, base.fall_rate_hz / guess.length**0.5)
    if base.ramped:
        # A ramp hides every force on the cart, and a stepper's even has a gain that is exact.
        shown = {*POLE_VALUES, "delay_s"} | (set() if base.motor.stepper else {"cart_kg"})
        hidden = [name for name in Parameters._fields if name not in shown]
        return _Search(base, windows, guess, hidden, KNOTS).run()
    flaws = list(Parameters._field_defaults)
    rigid = _Search(base, windows, guess.rigid, ["pole_kg", *flaws], knots=0).run()
    # A wrong motor constant scales the cart's mass, and then the pole's has to follow.
    scale = rigid.values.cart_kg / base.cart.mass_kg
    if not 1 / RESCALED < scale < RESCALED:
        pole = {name: getattr(guess.rigid, name) for name in POLE_VALUES}
        start = rigid.values._replace(**pole, pole_kg=scale * base.pole.mass_kg)
        if _explains(rescaled := _Search(base, windows, start, flaws, knots=0).run()):
            return rescaled
    if _explains(rigid):
        return rigid
    search = _Search(base, windows, guess.rigid, ["pole_kg", *flaws], KNOTS)
    if base.integrator == "euler":
        return search.run()
    pushed = search.run(iterations=2).values
    if not guess.stretch_m_n:
        guess = pushed._replace(play_m=PLAY_M, stretch_m_n=_usual_stretch_m_n(pushed))
    found = _Search(base, windows, guess, ["pole_kg"], KNOTS).run()
    # The flaws' own model is rough too, so what they change is in doubt.
    errors = np.hypot(found.errors, FLAWS_DOUBT * np.subtract(found.values, pushed))
    return found._replace(errors=Parameters(*errors.tolist()))


def with_pole_weighed(found: Fit, recording: Recording, period_s: float) -> Fit:
    """The same fit with the pole's mass free. Its pull on the cart shows that, but only roughly.

    The windows get no pushes, since those would take the pull's place.
    """
    windows = windows_of(recording, period_s, found.base.fall_rate_hz / found.values.length**0.5)
    flaws = [] if any(found.values.flaws) else list(Parameters._field_defaults)
    return _Search(found.base, windows, found.values, flaws, knots=0).run(WEIGHING_ITERATIONS)


def _explains(fit: Fit) -> bool:
    cart_m, pole_rad, *noise = encoders_of(fit.base)
    stated = np.hypot(np.array([cart_m, pole_rad]) / 12**0.5, noise)
    residuals = np.hypot((fit.misfit.x_m, fit.misfit.theta_rad), fit.noise)
    return bool((residuals < EXPLAINED * stated).all())


class _Search:
    """Gauss-Newton from `guess`, with all but the `fixed` parameters free."""

    def __init__(
        self, base: CartPole, windows: Windows, guess: Parameters, fixed: list[str], knots: int
    ) -> None:
        self.base, self.windows, self.guess = base, windows, np.array(guess)
        self.free = ~np.isin(Parameters._fields, fixed)
        self.scale, self.least, self.most = _ranges(base, guess)
        wide = (guess.stretch_m_n > 0) & ~np.isin(Parameters._fields, TIPPING)
        self.nudges = np.where(wide, WIDE_NUDGE, NUDGE)
        self.own_scale = np.array([*base.scale, *[base.limits.force_n] * knots]) / 10
        # A stuck cart forgets its starting speed, so a step in that direction needs damping.
        self.own_prior = np.array([0.1, 5.0, 0.1, 0.1, *[0.1 / PUSH_SHARE] * knots])
        along = np.linspace(0, knots - 1, windows.times.shape[1])
        self.hats = np.maximum(0, 1 - np.abs(along - np.arange(knots)[:, None]))

    def run(self, iterations: int = ITERATIONS) -> Fit:
        own = np.pad(self.windows.starts, ((0, 0), (0, len(self.hats))))
        # Until the starts are fitted, the pole's fall swamps all but the errors' white part.
        self._weigh(self.guess, own, np.diff(self._errors(self.guess, own), 2, axis=1))
        point, stalls = self._settle(self.guess, own), 0
        for _ in range(iterations):
            self._weigh(point.values, point.own, point.errors)
            before = self._settle(point.values, point.own, self.errors)
            step, own_step, information, pulls = self._step(point, before.residuals)
            trials = [
                self._settle(point.values + share * step, before.own + share * own_step)
                for share in (2.0, 1.0, 0.3)
            ]
            # A little worse is let pass, as the loss is ragged; a model that blew up is not.
            sound = [trial for trial in trials if trial.loss < before.loss * (1 + MOST_LOSS)]
            point = min(sound, key=lambda trial: trial.loss, default=before)
            stalls = stalls + 1 if point.loss > before.loss * (1 - LEAST_GAIN) else 0
            if stalls == 2:
                break
        return self._result(point, information, pulls)

    def _errors(self, values: Vector, own: Matrix) -> Matrix:
        recording, times, seen = self.windows
        pushes_n = own[:, 4:] @ self.hats
        states = predict(self.base, Parameters(*values), recording, times, own[:, :4], pushes_n)
        return states[..., ::2] - seen

    def _weighted(self, errors: Matrix) -> Matrix:
        return (errors * self.weight).reshape(len(errors), -1)

    def _weigh(self, values: Vector, own: Matrix, errors: Matrix) -> None:
        """Weigh the windows by `errors`, and find here how each answers to its own unknowns."""
        squares = np.mean(errors**2, axis=1)
        self.usual = np.maximum(np.median(squares, axis=0), FINEST**2)
        self.weight = (self.usual + squares / OUTLIER)[:, None] ** -0.5
        self.errors = self._errors(values, own)
        nudged = (self._errors(values, own + nudge) for nudge in np.diag(NUDGE * self.own_scale))
        slopes = np.stack([self._weighted(each - self.errors) / NUDGE for each in nudged], axis=-1)
        # A window that needs a far harder push than usual is an outlier too, and may have it.
        pushes = np.sum(own[:, 4:] ** 2, axis=1, keepdims=True) + FINEST**2
        self.prior = np.tile(self.own_prior, (len(own), 1))
        self.prior[:, 4:] *= np.minimum(1, OUTLIER * np.median(pushes) / pushes) ** 0.5
        self.by_own = np.concatenate([slopes, self.prior[:, None] * np.eye(own.shape[1])], axis=1)
        self.absorb = np.linalg.solve(self.by_own.mT @ self.by_own, self.by_own.mT)

    def _settle(self, values: Vector, own: Matrix, errors: Matrix | None = None) -> _Point:
        """Correct the windows' own unknowns to first order.

        The pole multiplies the least error of its start thirtyfold, so the errors before this
        correction say nothing of whether `values` are better.
        """
        values = np.where(self.free, np.clip(values, self.least, self.most), values)
        errors = self._errors(values, own) if errors is None else errors
        prior = own / self.own_scale * self.prior
        prior[:, :4] = 0
        residuals = np.concatenate([self._weighted(errors), prior], axis=1)[..., None]
        move = -self.absorb @ residuals
        residuals = (residuals + self.by_own @ move)[..., 0]
        left, prior = np.split(residuals, [errors[0].size], axis=1)
        errors = left.reshape(errors.shape) / self.weight
        loss = np.log1p(np.mean(errors**2, axis=1) / (OUTLIER * self.usual)).sum()
        loss += np.sum(prior**2) / (OUTLIER * errors.shape[1])
        return _Point(loss, values, own + move[..., 0] * self.own_scale, errors, residuals)

    def _step(self, point: _Point, residuals: Matrix) -> tuple[Vector, Matrix, Matrix, Matrix]:
        """The step of the values and of the own unknowns; the information; each window's pull."""
        free, scale, values = self.free, self.scale, point.values
        nudges = np.diag(self.nudges * scale)[free]
        nudged = (self._errors(values + nudge, point.own) for nudge in nudges)
        slopes = np.stack([self._weighted(each - self.errors) for each in nudged], axis=-1)
        slopes = np.pad(slopes / self.nudges[free], ((0, 0), (0, len(self.own_scale)), (0, 0)))
        absorbed = self.absorb @ slopes
        slopes -= self.by_own @ absorbed
        # The guess counts as one more observation, so what the data cannot tell stays there.
        information = (slopes.mT @ slopes).sum(axis=0) + np.eye(free.sum())
        pulls = -np.einsum("wri,wr->wi", slopes, residuals)
        to_guess, down, up = (
            ((to - values) / scale)[free] for to in (self.guess, self.least, self.most)
        )
        root = np.linalg.cholesky(information)
        target = np.linalg.solve(root, pulls.sum(axis=0) + to_guess)
        step = np.zeros(len(values))
        step[free] = lsq_linear(root.T, target, (down, up), "bvls").x
        return step * scale, -(absorbed @ step[free]) * self.own_scale, information, pulls

    def _result(self, point: _Point, information: Matrix, pulls: Matrix) -> Fit:
        def usual(errors: Matrix) -> Vector:
            return np.median(np.mean(errors**2, axis=1), axis=0)

        white = usual(np.diff(point.errors, 2, axis=1)) / 6
        beyond = np.maximum(usual(point.errors) - white, 0)
        misfit = Misfit(float(usual(point.own[:, 4:] @ self.hats) ** 0.5), *(beyond**0.5).tolist())
        # Errors within a window are correlated, so the spread is taken between windows.
        inverse = np.linalg.inv(information)
        variance = np.diag(inverse @ (pulls.T @ pulls + np.eye(len(inverse))) @ inverse)
        # If all the misfit looked like a change of one value, it would move that by this much.
        pushes = np.sum(point.residuals[:, point.errors[0].size :] ** 2)
        unexplained = pushes + np.sum(beyond * self.weight**2) * point.errors.shape[1]
        mimicry = np.array([*MIMICRY.values()])
        spread = np.zeros(len(self.free))
        spread[self.free] = variance + mimicry[self.free] ** 2 * unexplained * np.diag(inverse)
        values = Parameters(*point.values.tolist())
        errors = Parameters(*(np.minimum(spread, 1) ** 0.5 * self.scale).tolist())
        # Feedback turns the angle's noise into force, which makes the pole seem shorter by up to
        # the noise's share of the angle's variance.
        bias = values.length * white[1] / np.mean(np.var(self.windows.seen[..., 1], axis=1))
        errors = errors._replace(length=float(np.hypot(errors.length, bias / 3)))
        return Fit(self.base, values, errors, tuple((white**0.5).tolist()), misfit)


def _usual_stretch_m_n(values: Parameters) -> float:
    return 1 / (values.cart_kg * BELT_RAD_S**2)


def _ranges(base: CartPole, guess: Parameters) -> tuple[Vector, Vector, Vector]:
    """How far off each guess may well be, and the least and most that each value can be."""
    rate_hz, force_n, inertia = base.fall_rate_hz, base.limits.force_n, base.pivot_inertia_kg_m2
    drag = guess.viscous_n_s_m + guess.cart_kg * rate_hz
    # An Euler step feels only whole periods of delay, so there is no slope to follow.
    earliest_s, latest_s = -LATEST_ROWS * base.period_s, LONGEST_DELAY_S
    if base.integrator == "euler":
        earliest_s, latest_s = guess.delay_s, guess.delay_s + 1e-12
    stretch_m_n = _usual_stretch_m_n(guess)
    ranges = {
        "cart_kg": (guess.cart_kg, guess.cart_kg / 10, guess.cart_kg * 10),
        "length": (guess.length, guess.length / 5, guess.length * 5),
        "viscous_n_s_m": (drag, 0, 10 * drag),
        "dry_friction_n": (force_n / 10, 0, force_n * 0.9),
        "pivot_n_m_s": (0.04 * inertia * rate_hz, 0, inertia * rate_hz),
        "delay_s": (0.02, earliest_s, latest_s),
        "offset_rad": (0.05, -MOST_OFFSET_RAD, MOST_OFFSET_RAD),
        "constant_force_n": (force_n / 10, -force_n / 2, force_n / 2),
        "dead_band_v": (base.motor.supply_v / 20 or 1.0, 0, base.motor.supply_v / 2),
        "friction_bias": (0.3, -0.9, 0.9),
        "pole_kg": (guess.pole_kg, guess.pole_kg / 10, guess.pole_kg * 10),
        "play_m": (0.001, 0, 0.01),
        "stretch_m_n": (2 * stretch_m_n, stretch_m_n / 100, 30 * stretch_m_n),
        "stiction": (1.0, 0, 3.0),
        "cable_n_m": (0.1 * force_n / base.limits.travel_m, 0, force_n / base.limits.travel_m),
        "pivot_n_m": (0.005 * inertia * rate_hz**2, 0, 0.05 * inertia * rate_hz**2),
    }
    return tuple(np.array([ranges[name] for name in Parameters._fields]).T)
