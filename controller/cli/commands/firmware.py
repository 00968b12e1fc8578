from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from controller.cli.options import Json, Plant, emit


def command(
    folder: Annotated[Path, Argument(help="The new folder for the Arduino sketch or library.")],
    plant: Plant = "cartpole",
    library: Annotated[
        bool, Option("--library", help="Write the Arduino library instead, for any rig.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write the firmware for a profile's board, driver and sensors, and print its wiring."""
    from hil.firmware.pinouts import BOARDS
    from hil.firmware.sketch import write_firmware, write_library
    from hil.firmware.toolchain import AVR_PACKAGES
    from plant_sim.profile_file import cart_pole, load_profile

    if library:
        write_library(folder)
        where = "the Arduino IDE's libraries folder, or in a PlatformIO project's lib"
        emit({"library": folder}, as_json, f"wrote {folder}; put it in {where}")
        return
    made = write_firmware(folder, cart_pole(load_profile(plant), "the firmware"))
    then = f"flash {made.hex}" if made.hex else "open it in the Arduino IDE or PlatformIO"
    if made.board == "uno" and not made.hex:
        then += f", or install Debian's {AVR_PACKAGES}"
    lines = [f"wrote {folder}, for {made.baud} baud; {then}"]
    lines.append(f"wire the {BOARDS[made.board].title} and the driver ({made.driver}):")
    lines += [f"  {pin:<7}to {to}" for pin, to in made.wiring.items()]
    lines += [*made.notes, "take the belt off for the first power-up: the motor must stand still"]
    emit(made._asdict(), as_json, "\n".join(lines))
