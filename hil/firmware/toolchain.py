"""Builds the firmware, and the simulator around it, into the user's cache folder."""

import hashlib
import logging
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from plant_sim.errors import UprightError

LIBRARY = Path(__file__).parent / "Upright"
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")
CLOCK_HZ = 16_000_000
AVR_PACKAGES = "gcc-avr avr-libc arduino-core-avr"
SIMULATOR_PACKAGES = f"{AVR_PACKAGES} gcc libsimavr-dev libelf-dev"

_SHIM = sorted(Path(__file__).parent.glob("*.[ch]"))
_CORE = (
    "main.cpp abi.cpp hooks.c wiring.c wiring_digital.c wiring_analog.c WInterrupts.c "
    "HardwareSerial.cpp HardwareSerial0.cpp Print.cpp"
)
AVR_GCC = (
    *("avr-gcc", "-mmcu=atmega328p", f"-DF_CPU={CLOCK_HZ}L", "-DARDUINO_ARCH_AVR", "-O2"),
    *("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"),
    *("-std=gnu++11", "-fno-exceptions"),  # The C files pass over these with a warning.
    "-DDECIMAL_DIG=__DECIMAL_DIG__",  # Debian's compiler lacks it, and its core needs it.
    *(f"-I{ARDUINO / 'cores/arduino'}", f"-I{ARDUINO / 'variants/standard'}"),
)


def can_compile() -> bool:
    return bool(shutil.which("avr-gcc")) and ARDUINO.is_dir()


def can_simulate() -> bool:
    return can_compile() and bool(shutil.which("gcc")) and Path("/usr/include/simavr").is_dir()


def compile_sketch(sketch: Path, out: Path) -> None:
    """Write firmware.hex for a programmer, and firmware.bin and .symbols for the simulator."""
    _link(sketch / f"{sketch.name}.ino", sketch, _archive(sketch, out), out)


def shim_folder() -> Path:
    """chip.so, and the compiled part that all sketches share."""

    def build(out: Path) -> None:
        logging.getLogger("upright").info("compiling the firmware; later runs start at once")
        _archive(LIBRARY / "src", out)
        shim = (path for path in _SHIM if path.suffix == ".c")
        libraries = "-lsimavr", "-lelf", "-lm"
        _run("gcc", "-O2", "-shared", "-fPIC", *shim, "-o", out / "chip.so", *libraries)

    sources = [*sorted((LIBRARY / "src").iterdir()), *_SHIM, Path(__file__)]
    return _cached(b"".join(path.read_bytes() for path in sources), build)


def image_folder(text: str) -> Path:
    """The sketch with this text, compiled."""
    shared = shim_folder()

    def build(out: Path) -> None:
        (out / "sketch.ino").write_text(text, "utf-8")
        _link(out / "sketch.ino", LIBRARY / "src", shared / "core.a", out)

    return _cached((shared.name + text).encode(), build)


def _archive(sources: Path, out: Path) -> Path:
    """As in the IDE, an archive keeps interrupt handlers that nothing uses out of the image."""
    core = (ARDUINO / "cores/arduino" / name for name in _CORE.split())
    _run(*AVR_GCC, "-c", *core, *sorted(sources.glob("*.c")), cwd=out)
    _run("avr-ar", "rcs", out / "core.a", *sorted(out.glob("*.o")))
    return out / "core.a"


def _link(ino: Path, headers: Path, archive: Path, out: Path) -> None:
    elf = out / "firmware.elf"
    _run(*AVR_GCC, f"-I{headers}", "-o", elf, "-x", "c++", ino, "-x", "none", archive)
    for form, suffix in ("ihex", ".hex"), ("binary", ".bin"):
        _run("avr-objcopy", "-O", form, "-R", ".eeprom", elf, elf.with_suffix(suffix))
    elf.with_suffix(".symbols").write_text(_run("avr-nm", "--defined-only", elf))


def _cached(source: bytes, build: Callable[[Path], None]) -> Path:
    """The folder is named after its source, so is never stale."""
    digest = hashlib.sha256(source).hexdigest()
    folder = platformdirs.user_cache_path("upright") / f"firmware-{digest[:16]}"
    if not folder.is_dir():
        if not can_simulate():
            raise UprightError(f"the simulated firmware needs Debian's {SIMULATOR_PACKAGES}")
        _make_whole(folder, build)
    return folder


def _make_whole(folder: Path, fill: Callable[[Path], None]) -> None:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (out := Path(scratch, "out")).mkdir()
            fill(out)
            out.rename(folder)
    except OSError as error:
        if not folder.is_dir():  # Otherwise another process has just built the same.
            raise UprightError(
                f"cannot build the firmware in {folder.parent}: {error.strerror}; "
                "set XDG_CACHE_HOME to a writable folder"
            ) from None


def _run(*words: object, cwd: Path | None = None) -> str:
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, errors="replace", cwd=cwd
    )
    if done.returncode:
        lines = done.stderr.splitlines() or [f"exit code {done.returncode}"]
        cause = next((line for line in lines if "error" in line), lines[-1])
        raise UprightError(f"{words[0]} failed: {cause}; check Debian's {SIMULATOR_PACKAGES}")
    return done.stdout
