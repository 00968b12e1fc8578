"""The firmware, written out as a sketch for one rig or as an Arduino library."""

import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from hil.firmware.pinouts import BOARDS, ROLES, edge_rate, needs_uno_sketch, pins_of
from hil.firmware.toolchain import CLOCK_HZ, LIBRARY, can_compile, compile_sketch
from hil.firmware.wiring import notes_on, wiring_of
from plant_sim.drivers import driver_named
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole

# A UART stops reading whole bytes not far beyond this difference between the two ends.
BAUD_TOLERANCE = 0.025
TURN = 2**16  # in the sketch's unit of angle
WIPER_STEPS = 1024  # The last bits of a 12-bit converter on these chips are noise.


class Firmware(NamedTuple):
    sketch: Path
    hex: Path | None  # None for any board but an Uno, and without the AVR toolchain
    baud: int
    driver: str
    wiring: dict[str, str]
    board: str
    notes: list[str]


def write_firmware(folder: Path, profile: CartPole) -> Firmware:
    """The folder holds the library's sources too, so it builds with nothing installed."""
    name, baud, text = profile.firmware.board, profile.serial.baud, sketch_text(profile)
    _copy(LIBRARY / "src", folder)
    (folder / f"{folder.name}.ino").write_text(text, "utf-8")
    project = f"[platformio]\nsrc_dir = .\n\n[env:{name}]\nframework = arduino\n"
    (folder / "platformio.ini").write_text(f"{project}{BOARDS[name].platformio}\n")
    image = None
    if name == "uno" and can_compile():
        image = folder / "firmware.hex"
        with tempfile.TemporaryDirectory() as scratch:
            compile_sketch(folder.absolute(), Path(scratch))
            shutil.copyfile(Path(scratch, image.name), image)
    wiring, notes = wiring_of(profile), notes_on(profile)
    return Firmware(folder, image, baud, profile.motor.driver, wiring, name, notes)


def write_library(folder: Path) -> None:
    _copy(LIBRARY, folder)


def sketch_text(profile: CartPole) -> str:
    """One of the library's examples, with the profile's settings in place of its own."""
    board, pins = BOARDS[profile.firmware.board], pins_of(profile)
    if profile.firmware.board == "uno":
        _check_baud(profile.serial.baud)
    settings: dict[str, object] = {
        "DRIVER": driver_named(profile.motor.driver).kind.upper().replace("-", "_"),
        "BAUD": profile.serial.baud,
        "EDGE_RATE": edge_rate(profile),
    }
    example = "Uno" if needs_uno_sketch(profile) else "Portable"
    if example == "Portable":
        settings |= _sensor_settings(profile)
        settings |= {f"{role.upper()}_AT": pins.get(role, "UNWIRED") for role in ROLES}
        settings |= {"LED_AT": board.led or "UNWIRED", "STEP_RATE": board.step_rate}
    text = (LIBRARY / "examples" / example / f"{example}.ino").read_text("utf-8")
    for name, value in settings.items():
        text, found = re.subn(rf" {name} = \w+;", f" {name} = {value};", text)
        assert found == 1, name
    return text.replace(f"#ifndef {BOARDS['uno'].macro}", f"#ifndef {board.macro}")


def _sensor_settings(profile: CartPole) -> dict[str, object]:
    sensors = profile.sensors
    counts, track = sensors.pole_counts_per_turn, 1 - sensors.dead_arc_deg / 360
    # The estimator would take the converter's steps for motion, and never catch a swung-up pole.
    if sensors.pole_sensor == "potentiometer" and counts > WIPER_STEPS / track:
        raise UprightError(
            f"a board's converter cannot tell {counts} angles in a potentiometer's turn apart; "
            f"set sensors.pole_counts_per_turn to {WIPER_STEPS}"
        )
    return {
        "SENSOR": sensors.pole_sensor.upper(),
        "COUNTS_PER_TURN": 0 if sensors.pole_sensor == "encoder" else counts,
        "WIPER_TRACK": min(TURN - 1, round(TURN * track)),
    }


def _check_baud(baud: int) -> None:
    nearest = CLOCK_HZ / 8 / max(1, round(CLOCK_HZ / 8 / baud))
    if abs(nearest / baud - 1) > BAUD_TOLERANCE:
        raise UprightError(
            f"a 16 MHz Arduino cannot make {baud} baud; set serial.baud to 115200, 250000 or 500000"
        )


def _copy(source: Path, folder: Path) -> None:
    """File by file, since an installed package's own permissions may be read-only."""
    if folder.exists():
        raise UprightError(f"{folder} already exists; choose another name or remove it")
    folder.mkdir()
    for path in source.iterdir():
        (_copy if path.is_dir() else shutil.copyfile)(path, folder / path.name)
