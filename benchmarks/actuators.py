"""Steppers, gearmotors and other motors, on virtual time: commissioned, and stopped at random."""

import logging
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks.common import row, scratch
from controller.cli.commands.commission import report_page
from controller.commissioning import results
from controller.commissioning.draft import draft_of
from controller.commissioning.workflow import commission
from controller.policies.policy import load_policy
from controller.safety.states import Mode
from hil.simulated.boards import port_for
from plant_sim.errors import UprightError
from plant_sim.profile_file import load_profile
from referee.rigs import REPORT_SEEDS, TUNING_SEEDS, flawed
from testbed.actuators import RIGS, ForceGauge, profile_named
from testbed.commissioned import four_numbers, hanging_port
from testbed.harness import Rigged
from testbed.refereed import refereed
from testbed.rigs import home
from testbed.stress import sudden_stops

REFEREED = ("stepper", "gearmotor")


def actuators(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(RIGS))] = None,
    physics: Annotated[str, typer.Option(help="emulator, referee, or both.")] = "both",
    steps: int = 30_000,
    stops: int = 200,
    tuning: bool = False,
    verbose: bool = False,
) -> None:
    """Each rig is commissioned, homed afresh, swung up and balanced. The referee's have flaws."""
    logging.basicConfig(level=logging.INFO if verbose else logging.ERROR)
    logging.getLogger("numba").setLevel(logging.ERROR)
    seed, failed = (TUNING_SEEDS if tuning else REPORT_SEEDS)[0], False
    cases = [(name, "emulator") for name in names or RIGS if physics != "referee"]
    cases += [(n, "referee") for n in names or RIGS if n in REFEREED and physics != "emulator"]
    row("Rig", "Physics", "Runs", "Swing-up", "Steps balanced", "Trips", "Motor's peak force")
    for name, judge in cases if steps else ():
        with scratch() as folder:
            try:
                runs = _commission(name, judge, folder / "rig", seed)
                cells = _balance(name, judge, folder / "rig", steps, seed)
                row(name, judge, runs, *cells)
                failed |= cells[1] != steps
            except (UprightError, AssertionError) as error:
                row(name, judge, error)
                failed = True
    row("Rig", "Dead links and stops", "End-stop contacts", "Farthest")
    for name in (names or RIGS) if stops else ():
        score = sudden_stops(seed, stops, RIGS[name], profile_named(name, error_seed=seed))
        row(name, stops, score.contacts, f"{score.farthest_m / RIGS[name].end_stop_m:.0%}")
        failed |= bool(score.contacts)
    raise SystemExit(failed)


def _commission(name: str, judge: str, folder: Path, seed: int) -> int:
    rig, profile = RIGS[name], profile_named(name)
    if judge == "referee":
        port = hanging_port(flawed(rig), seed)[0]
    else:
        port = port_for("emulator", profile, seed, ())
    draft = draft_of(profile, *four_numbers(rig))
    return commission(draft, "emulator", port, folder, report_page, 0).runs


def _balance(name: str, judge: str, folder: Path, steps: int, seed: int) -> tuple[Any, ...]:
    profile, policy = load_profile(folder / results.PROFILE), load_policy(folder / results.BALANCE)
    swing_up = load_policy(folder / results.SWING_UP)
    options: Any = {"seed": seed + 1, "real": True, "hanging": True, "swing_up": swing_up}
    if judge == "referee":
        rig = refereed(flawed(RIGS[name]), profile, policy, "emulator", **options)
    else:
        rig = Rigged(profile, "emulator", policy, truth=profile_named(name), **options)
    home(rig.run(3))
    refusal = rig.run(3).command("arm")
    assert not refusal, f"{refusal}: {rig.controller.fault_detail}"
    gauge = ForceGauge(rig.world, profile_named(name)) if judge == "emulator" else None
    swing_s = rig.run_until(Mode.ARMED, round(60 / profile.period_s)) * profile.period_s
    balanced = 0
    while balanced < steps and rig.run(1).armed and _is_up(rig):
        balanced += 1
        rig.values.clear()
    peak_n = gauge.peak_n if gauge else rig.world.score.peak_motor_n
    peak = "–" if profile.motor.stepper else f"{peak_n:.1f} N"
    return f"{swing_s:.1f} s", balanced, rig.stats.trips, peak


def _is_up(rig: Rigged) -> bool:
    """By the physics, and not by what the daemon believes."""
    x, _, theta, _ = getattr(rig.world, "truth", None) or rig.world.state
    limits = rig.profile.limits
    return abs(x) <= limits.travel_m and abs(math.remainder(theta, math.tau)) <= limits.angle_rad


if __name__ == "__main__":
    typer.run(actuators)
