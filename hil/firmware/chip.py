"""The compiled sketch on a simulated ATmega328P: pins, UART and a debugger's view of memory."""

import ctypes
import struct
import weakref
from ctypes import POINTER, c_bool, c_char_p, c_int32, c_int64, c_uint32, c_void_p
from enum import IntEnum
from pathlib import Path

from msgspec.structs import replace

from hil.firmware.h_bridges import Pin
from hil.firmware.pinouts import edge_rate
from hil.firmware.sketch import sketch_text
from hil.firmware.toolchain import CLOCK_HZ, image_folder, shim_folder
from plant_sim.profile import CartPole, Firmware, Serial

_BUFFER_BYTES = 4096
_MOST_CHANGES = 64
_JUMP_TO_ITSELF = b"\xff\xcf"
# The start of UprightInputs: both counts, both zeros, `referenced` and `held`.
_SENSED = struct.Struct("<iiii??")
_CLOCK_OVERFLOW_US = 1024
_SENSORS = "encoder", "as5600", "potentiometer"


class Trouble(IntEnum):
    """An absolute sensor's. Any of them breaks a potentiometer's wire."""

    NONE = 0
    UNPLUGGED = 1
    NO_MAGNET = 2
    DATA_STUCK_LOW = 3


class Wiring(ctypes.Structure):
    _fields_ = (
        *((name, c_int32) for name in ("stepper", "sensor", "trouble", "edge_cycles")),
        ("counts_per_turn", c_int32),
        *((name, ctypes.c_double) for name in ("track_start", "track")),
    )


class Registers(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint8) for name in ("ddrb", "portb", "tccr1a", "tccr2a")),
        *((name, ctypes.c_uint16) for name in ("icr1", "ocr1a", "ocr1b", "ocr2a")),
    )

    def pins(self) -> dict[str, Pin]:
        """Those of D8 to D13 that are outputs."""
        pins = {f"D{8 + bit}": Pin(bool(self.portb >> bit & 1)) for bit in range(6)}
        for name, control, shift, compare, top in (
            ("D9", self.tccr1a, 6, self.ocr1a, self.icr1),
            ("D10", self.tccr1a, 4, self.ocr1b, self.icr1),
            ("D11", self.tccr2a, 6, self.ocr2a, 255),
        ):
            mode = control >> shift & 3  # 2 sets the pin as a period begins, and 3 clears it.
            if mode >= 2 and control & 3 == 1:  # analogWrite's PWM, which counts up and down
                pins[name] = Pin(mode == 2, (255 - compare) / 255)
            elif mode >= 2:
                pins[name] = Pin(mode == 2, max(0, top - compare) / (top + 1))
        return {name: pin for bit, (name, pin) in enumerate(pins.items()) if self.ddrb >> bit & 1}


class Report(ctypes.Structure):
    """What the last run has to tell. Times are cycles since its start."""

    _fields_ = (
        ("changes", c_int32),
        ("change_cycle", c_int32),
        ("was_reset", c_int32),
        ("sent_cycle", c_int32),
        ("sent_size", c_int32),
        ("steps", c_int32),
        ("powered", c_int32),
        ("changed", Registers * _MOST_CHANGES),
        ("sent", ctypes.c_uint8 * _BUFFER_BYTES),
    )


_FUNCTIONS: dict[str, tuple[type | None, list[type]]] = {
    "chip_new": (c_void_p, []),
    "chip_free": (None, [c_void_p]),
    "chip_report": (POINTER(Report), [c_void_p]),
    "chip_wiring": (POINTER(Wiring), [c_void_p]),
    "chip_as5600": (POINTER(ctypes.c_uint8 * 256), [c_void_p]),
    "chip_flash": (c_void_p, [c_void_p]),
    "chip_memory": (c_void_p, [c_void_p]),
    "chip_boot": (None, [c_void_p, c_int64, c_int64, c_uint32]),
    "chip_receive": (None, [c_void_p, c_char_p, c_uint32]),
    "chip_contacts": (None, [c_void_p, c_bool, c_bool]),
    "chip_run": (None, [c_void_p, c_uint32, c_int64, c_int64]),
}


def on_an_uno(profile: CartPole) -> CartPole:
    """Every rig is simulated with the Uno's usual pins. The UART's own rate is not simulated."""
    return replace(profile, firmware=Firmware(), serial=Serial())


class Chip:
    """It runs the sketch for `profile`, or the one that is compiled in `folder`."""

    def __init__(self, profile: CartPole, folder: Path | None = None) -> None:
        profile, sensors = on_an_uno(profile), profile.sensors
        folder = folder or image_folder(sketch_text(profile))
        self._library = library = ctypes.CDLL(str(shim_folder() / "chip.so"))
        for name, (result, arguments) in _FUNCTIONS.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
        self._chip = library.chip_new()
        weakref.finalize(self, library.chip_free, self._chip)
        self.report: Report = library.chip_report(self._chip).contents
        self.as5600 = library.chip_as5600(self._chip).contents  # its registers
        self.wiring: Wiring = library.chip_wiring(self._chip).contents
        wiring, dead_turns = self.wiring, sensors.dead_arc_deg / 360
        wiring.stepper, wiring.sensor = profile.motor.stepper, _SENSORS.index(sensors.pole_sensor)
        wiring.edge_cycles = CLOCK_HZ // edge_rate(profile) // 2
        wiring.counts_per_turn, wiring.track = sensors.pole_counts_per_turn, 1 - dead_turns
        wiring.track_start = sensors.pole_sign * sensors.dead_arc_at_deg / 360 + dead_turns / 2
        self.image = (folder / "firmware.bin").read_bytes()
        symbols = map(str.split, (folder / "firmware.symbols").read_text().splitlines())
        # The linker tells memory from flash by a high bit.
        self._addresses = {name: int(address, 16) & 0xFFFF for address, _, name in symbols}

    def boot(self, cart: int, pole: int) -> None:
        """Reset, with the encoders standing at these counts, and run through `setup`."""
        ctypes.memmove(self._library.chip_flash(self._chip), self.image, len(self.image))
        self._library.chip_boot(self._chip, cart, pole, self._addresses["loop"])

    def run(self, cycles: int, cart: int, pole: int) -> bytes:
        """Run while the encoders move to these counts. Returns what the UART has sent."""
        self._library.chip_run(self._chip, cycles, cart, pole)
        size = self.report.sent_size
        return ctypes.string_at(self.report.sent, size) if size else b""

    def pin_changes(self) -> list[dict[str, Pin]]:
        """Each state that the output pins have entered during the last boot or run."""
        return [registers.pins() for registers in self.report.changed[: self.report.changes]]

    def receive(self, data: bytes) -> None:
        self._library.chip_receive(self._chip, data, len(data))

    def set_contacts(self, estop_open: bool, switch_open: bool) -> None:
        self._library.chip_contacts(self._chip, estop_open, switch_open)

    def set_counters(self, cart: int, pole: int, zero: int, referenced: bool, held: bool) -> None:
        self._poke("upright_sensed", _SENSED.pack(cart, pole, zero, zero, referenced, held))

    def carry_cart(self, counts: int) -> None:
        """A stepper's count cannot follow the simulated hand by itself."""
        at = self._library.chip_memory(self._chip) + self._addresses["upright_sensed"]
        c_uint32.from_address(at).value += counts

    def set_clock(self, reading_us: int) -> None:
        self._poke("timer0_overflow_count", struct.pack("<I", reading_us // _CLOCK_OVERFLOW_US))

    def hang(self) -> None:
        """Trap the main loop until the next boot. Interrupts and the PWM carry on."""
        at = self._library.chip_flash(self._chip) + self._addresses["upright_watch"]
        ctypes.memmove(at, _JUMP_TO_ITSELF, len(_JUMP_TO_ITSELF))

    def _poke(self, symbol: str, data: bytes) -> None:
        at = self._library.chip_memory(self._chip) + self._addresses[symbol]
        ctypes.memmove(at, data, len(data))
