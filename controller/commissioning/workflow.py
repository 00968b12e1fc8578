"""`commission`: from a wired rig and four numbers to policies that have balanced it."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from controller.commissioning import results
from controller.commissioning.fitting import Fitted, as_ramped, first_guess, fit_rig
from controller.commissioning.hanging import HangingStages, Homed
from controller.commissioning.proving import ProvingRun, Setup
from controller.commissioning.readings import driven_s, seconds_of
from controller.commissioning.station import Station
from controller.identification.summary import Estimate
from controller.learning.training import train
from controller.simulation.margins import margins_for
from hil.packets import Reading
from hil.port import Port
from hil.simulated.boards import BOARDS
from hil.units import Zero
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole

# The first run only gathers data near upright. The last one measures the files that are kept.
FIRST_HOLD_S, LAST_HOLD_S = 5.0, 20.0
MOST_RUNS = 4

_log = logging.getLogger("upright")


class Commissioned(NamedTuple):
    probe_s: float  # driven, between homing and the first swing-up
    driven_s: float  # in all the stages
    swing_s: float | None  # these three are of the last run
    balanced_s: float
    cost: object
    runs: int
    log: Path
    parameters: dict[str, Estimate]


def commission(
    draft: CartPole, link: str, port: Port, folder: Path, render: Callable[[Path], str], seed: int
) -> Commissioned:
    """`render` makes a log's report. Whatever ends this, `folder` keeps what was learned."""
    results.check_folder(folder, link)
    with ExitStack() as stack:
        station = Station(port, link in BOARDS, stack)
        _log.info("checking the link")
        for warning in station.open(draft):
            _log.warning(warning)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            return _Commissioning(station, draft, link, folder, render, seed).run()
        except UprightError as error:
            kept = ", ".join(sorted(path.name for path in folder.iterdir()))
            raise type(error)(f"{error}. {folder} keeps {kept}" if kept else str(error)) from None


class _Commissioning:
    def __init__(
        self,
        station: Station,
        draft: CartPole,
        link: str,
        folder: Path,
        render: Callable[[Path], str],
        seed: int,
    ) -> None:
        self._station, self._draft, self._link = station, draft, link
        self._folder, self._render, self._seed = folder, render, seed
        self._hanging = HangingStages(station, draft, folder)
        self._spells: list[list[Reading]] = []  # the probe's, and then each run's

    def run(self) -> Commissioned:
        if not self._draft.motor.stepper:
            _log.info("ramping up from a low duty")
        rough, hanging_count = self._hanging.ramp()
        _log.info("homing")
        homed = self._hanging.home(rough, hanging_count)
        results.save_profile(self._folder, homed.rough, results.ROUGH)
        guess = self._probe(homed)
        if ramped := as_ramped(guess, self._draft):
            _log.warning(
                f"the motor gives {ramped.motor.most_n:.0f} N, so it is ramped from now on"
            )
            guess = self._probe(homed._replace(rough=ramped))
        return self._prove(guess, homed.zero)

    def _probe(self, homed: Homed) -> CartPole:
        _log.info("probing")
        self._spells = [self._hanging.probe(homed, self._seed)]
        with self._station.computing():
            return first_guess(self._spells[0], *homed, self._draft)

    def _prove(self, profile: CartPole, zero: Zero) -> Commissioned:
        """Fit, train and run, until a run on a refitted profile has balanced for long enough."""
        station, folder = self._station, self._folder
        for number in range(1, MOST_RUNS + 1):
            with station.computing():
                fitted = self._fit(profile, zero)
                profile = fitted.profile
                setup = self._train(profile, number)
                run = ProvingRun(station, setup, zero, self._link)
            station.check_rates(profile)
            hold_s = FIRST_HOLD_S if number == 1 else LAST_HOLD_S
            _log.info(f"swinging up, balancing for {hold_s:g} s, and letting the pole down")
            log = folder / f"run-{number}.log"
            run.run(hold_s, log)
            self._spells.append(run.seen)
            _log.info(run.failure or f"caught after {run.swing_s:.1f} s; the cost was {run.cost}")
            if number > 1 and not run.failure:
                break
        done = Commissioned(
            round(self._hanging.probed_s, 3),
            round(self._hanging.driven_s + sum(map(driven_s, self._spells[1:])), 3),
            run.swing_s and round(run.swing_s, 3),
            round(run.balanced_s, 3),
            run.cost,
            number,
            log,
            fitted.parameters,
        )
        if not run.failure:
            results.save_profile(folder, profile, results.PROVEN)
            results.save_run(folder, self._link)
        with station.computing():
            results.save_report(folder, self._render(log), fitted, _figures(done, run.failure))
        if run.failure:
            raise UprightError(
                f"{MOST_RUNS} runs gave no {LAST_HOLD_S:g} s of balance, and in the last "
                f"{run.failure}; see {results.REPORT}"
            )
        return done

    def _fit(self, base: CartPole, zero: Zero) -> Fitted:
        _log.info(f"fitting the rig to {sum(map(seconds_of, self._spells)):.1f} s of motion")
        fitted = fit_rig(self._spells, base, zero, self._draft)
        results.save_profile(self._folder, fitted.profile, results.UNPROVEN)
        found = {name: estimate.value for name, estimate in fitted.parameters.items()}
        motor = "the motor gives {motor_n_v:.2g} N/V beyond {dead_band_v:.1f} V"
        if base.ramped:
            motor = "the cart follows its ramp {delay_s:.3f} s late"
        _log.info((motor + ", and the pendulum is {pendulum_length_m:.3f} m long").format(**found))
        return fitted

    def _train(self, profile: CartPole, number: int) -> Setup:
        _log.info("learning to balance and to swing up")
        margins = margins_for(profile, self._link)
        assert margins
        # The rig is the judge of both, behind the safety filter.
        seed = (self._seed + number - 1) % 2**32
        balance = train(profile, seed=seed, anyway=True)
        swing_up = train(profile, task="swing-up", seed=seed, anyway=True)
        balance.name, swing_up.name = results.BALANCE, results.SWING_UP
        setup = Setup(profile, margins, balance, swing_up)
        results.save_policies(self._folder, setup)
        return setup


def _figures(done: Commissioned, failure: str) -> dict[str, str]:
    return {
        "outcome": failure or f"balanced for {done.balanced_s:g} s",
        "measured cost": str(done.cost),
        "swing-up": f"{done.swing_s:.1f} s" if done.swing_s is not None else "not caught",
        "probing": f"{done.probe_s:.1f} s",
        "driven in all": f"{done.driven_s:.0f} s",
        "runs": str(done.runs),
    }
