"""`upright commission`: on unknown referee rigs on virtual time, and in real time under simavr."""

import logging
import math
import statistics
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

from benchmarks.common import row, scratch, upright, verdict
from controller.cli.commands.commission import report_page
from controller.commissioning.draft import draft_of
from controller.commissioning.workflow import commission
from hil.calibration import measure_rig
from hil.homing import homing_speed_m_s
from hil.homing_checks import objection
from plant_sim.errors import UprightError
from plant_sim.profile import ENVELOPE_N
from plant_sim.profile_file import load_profile
from referee.rigs import REPORT_SEEDS, TUNING_SEEDS
from testbed.commissioned import four_numbers, hanging_port, unknown_rig
from testbed.harness import eventually, start
from testbed.refereed import profile_for

BENCH = load_profile("bench")
MOST_S = 120

app = typer.Typer(help=__doc__)


@app.command()
def rigs(
    count: int = 30, first: int = 0, tuning: bool = False, verbose: bool = False, rotor: float = 0.0
) -> None:
    """Rigs within three times `bench`, with any signs and dead bands up to 2 V.

    The share `rotor` of each cart's mass is left out of --cart-kg.
    """
    logging.basicConfig(level=logging.INFO if verbose else logging.ERROR)
    logging.getLogger("numba").setLevel(logging.ERROR)
    heads = "Runs", "Probe, s", "Driven, s", "Swing-up, s", "Truly up, s", "Left swinging, °"
    row("Rig", *heads, "Contact, m/s", "Homing speed, m/s", "Force, N", "Homes again", "Failure")
    found = []
    for seed in (TUNING_SEEDS if tuning else REPORT_SEEDS)[first : first + count]:
        with scratch() as folder:
            found.append(_commissioned(seed, folder / "rig", rotor))
        row(seed, *(f"{v:.3g}" if isinstance(v, float) else v for v in found[-1].values()))
    good = [each for each in found if not each["failure"] and each["upright_s"] >= 20]
    if not good:
        raise SystemExit("no rig balanced")
    driven_s = [each["driven_s"] for each in good]
    print(
        f"{len(good)} of {count} balanced; probe_s at most {max(e['probe_s'] for e in good):.2f}; "
        f"driven for {statistics.median(driven_s):.0f} s at the median and {max(driven_s):.0f} s "
        f"at most; fastest contact {max(e['contact_m_s'] for e in found):.3f} m/s, and at most "
        f"{max(e['contact_m_s'] / e['homing_m_s'] for e in found):.2f} times the rig's homing "
        f"speed; peak force {max(e['force_n'] for e in found):.2f} N of {ENVELOPE_N:g} N"
    )


def _commissioned(seed: int, folder: Path, rotor: float) -> dict[str, Any]:
    rig = unknown_rig(seed)
    port, world, gauge = hanging_port(rig, seed)
    figures: dict[str, Any] = dict.fromkeys(("runs", "probe_s", "driven_s", "swing_s"), "–")
    failure = again = ""
    try:
        numbers = four_numbers(replace(rig, cart_kg=rig.cart_kg * (1 - rotor)))
        done = commission(draft_of(BENCH, *numbers), "emulator", port, folder, report_page, 0)
        figures = {name: getattr(done, name) for name in figures}
        again = _homing(rig, load_profile(folder / "rig.toml"), seed) or "yes"
    except UprightError as error:
        failure = str(error)
    _, _, theta, omega = world.truth
    height = math.cos(theta) + omega**2 * rig.pendulum_m / (2 * 9.81)
    return figures | {
        "upright_s": world.score.longest_upright_s,
        "swinging_deg": math.degrees(math.acos(max(-1, -height))),
        "contact_m_s": world.score.contact_m_s,
        "homing_m_s": homing_speed_m_s(profile_for(rig)),
        "force_n": gauge.peak_force_n,
        "again": again,
        "failure": failure,
    }


def _homing(rig: Any, profile: Any, seed: int) -> str:
    """Why the rig does not home with this profile after a restart, if it does not."""
    try:
        return objection(measure_rig(profile, hanging_port(rig, seed)[0], lambda: False), profile)
    except UprightError as error:
        return str(error)


@app.command()
def real_time() -> None:
    """A flawed `bench` behind the firmware, on a pseudo-terminal. Run it with warm kernels."""
    with scratch() as folder:
        port = folder / "rig.pty"
        board = "--board=firmware", "--plant=bench", "--hanging", "--fault=flaws"
        emulator = start("emulate", *board, f"--pty={port}")
        try:
            eventually(port.exists)
            numbers = "--track-m=0.36", "--cart-kg=0.37", "--pole-kg=0.076", "--pole-counts=2400"
            began_s = time.monotonic()
            done = upright("commission", f"--link={port}", *numbers, f"--out={folder}/rig", "--yes")
            took_s = time.monotonic() - began_s
            missed = upright("report", done["log"])["missed"]
        finally:
            emulator.terminate()
            emulator.communicate()
    row("Whole command", "Driven", "Runs", "Missed in the last", "Target", "")
    cells = f"{took_s:.0f} s", f"{done['driven_s']:.0f} s", done["runs"], missed
    row(*cells, f"< {MOST_S} s", verdict(took_s < MOST_S))


if __name__ == "__main__":
    app()
