"""The boards that a profile can name: their pins, and which of them a rig uses."""

from typing import NamedTuple

from plant_sim.drivers import driver_named
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole

ENCODER_ROLES = "cart_a", "cart_b", "pole_a", "pole_b"
PWM_ROLES = "pwm", "in1", "in2"
ROLES = (
    *ENCODER_ROLES, "sda", "scl", "wiper", *PWM_ROLES, "dir", "step", "enable", "estop", "switch"
)  # fmt: skip
_DRIVER_ROLES = {
    "pwm-dir": ("pwm", "dir"),
    "two-pwm": ("in1", "in2"),
    "pwm-enable": ("in1", "in2"),
    "step-dir": ("step", "dir", "enable"),
}
_SENSOR_ROLES = {
    "encoder": ("pole_a", "pole_b"),
    "as5600": ("sda", "scl"),
    "potentiometer": ("wiper",),
}


class Board(NamedTuple):
    """Each list of pins is one string. None has a pin that moves at boot, or that steers it."""

    title: str
    macro: str  # that its Arduino core defines
    platformio: str
    prefix: str  # of a pin's label, which its number in a sketch lacks
    usual: str  # a pin for each of ROLES, or a dash. No two kinds of driver share one that powers.
    plain: str
    pwm: str
    analog: str
    edge_rate: int
    step_rate: int = 50_000
    logic: str = "3V3"
    interrupts: str = ""  # if not all that are plain
    inputs: str = ""  # that cannot drive, and have no pull-up
    led: str = ""
    sixteen: tuple[str, ...] = ()  # roles that share 16 channels, which go by the pin's number


def _span(first: int, last: int, name: str = "") -> str:
    return "".join(f" {name}{number}" for number in range(first, last + 1))


_ESP32_PINS = "4 13 16 17 18 19 21 22 23 25 26 27 32 33"
_PICO_PINS = _span(0, 22) + _span(26, 28)

# The Uno's rates are measured under simavr. The others' are cautious estimates.
BOARDS = {
    "uno": Board(
        "Arduino Uno or Nano", "__AVR_ATmega328P__", "platform = atmelavr\nboard = uno", "D",
        usual="2 3 2 3 A4 A5 A0 9 10 11 8 4 7 5 6", plain=_span(2, 12) + _span(0, 5, "A"),
        pwm="3 9 10 11", analog=_span(0, 7, "A"), interrupts="2 3", led="13", logic="5V",
        edge_rate=12_000, step_rate=20_000,
    ),
    "esp32": Board(
        "ESP32 WROOM", "CONFIG_IDF_TARGET_ESP32", "platform = espressif32\nboard = esp32dev",
        "GPIO", usual="32 33 25 26 21 22 - 18 23 4 19 16 17 27 13", plain=_ESP32_PINS,
        pwm=_ESP32_PINS, analog="", inputs="34 35 36 39", edge_rate=80_000,
    ),
    "pico": Board(
        "Raspberry Pi Pico", "ARDUINO_ARCH_RP2040",
        "platform = https://github.com/maxgerhardt/platform-raspberrypi.git\nboard = pico\n"
        "board_build.core = earlephilhower", "GP",
        usual="2 3 6 7 4 5 26 8 10 11 9 12 13 14 15", plain=_PICO_PINS, pwm=_PICO_PINS,
        analog=_span(26, 28), sixteen=PWM_ROLES, edge_rate=80_000,
    ),
    "stm32": Board(
        "STM32F103, F401 or F411", "ARDUINO_ARCH_STM32",
        "platform = ststm32\nboard = nucleo_f411re", "",
        usual="PB12 PB13 PB14 PB15 PB14 PB15 PA1 PB8 PB6 PB7 PB9 PB0 PB1 PA8 PB10",
        plain="PA0 PA1 PB0 PB1" + _span(4, 8, "PA") + _span(5, 10, "PB") + _span(12, 15, "PB"),
        pwm="PA0 PA1 PA6 PA7 PA8 PB0 PB1" + _span(6, 9, "PB"),
        analog="PA0 PA1 PB0 PB1" + _span(4, 7, "PA"), sixteen=ENCODER_ROLES, edge_rate=80_000,
    ),
    "teensy": Board(
        "Teensy 4.0 or 4.1", "TEENSYDUINO", "platform = teensy\nboard = teensy40", "",
        usual="0 1 2 3 18 19 14 4 5 6 7 8 9 10 11", plain=_span(0, 12) + _span(14, 23),
        pwm=_span(0, 12) + " 14 15 18 19 22 23", analog=_span(14, 23), led="13", edge_rate=200_000,
    ),
}  # fmt: skip

# The Uno's own sketch, which counts two encoders through the chip's registers.
UNO_EDGE_RATE = 25_000
_UNO_POLE = {"pole_a": "A0", "pole_b": "A1"}


def needs_uno_sketch(profile: CartPole) -> bool:
    two_encoders = profile.sensors.pole_sensor == "encoder" and not profile.motor.stepper
    return two_encoders and profile.firmware.board == "uno"


def edge_rate(profile: CartPole) -> int:
    """Of the sketch that `upright firmware` writes for `profile`."""
    return UNO_EDGE_RATE if needs_uno_sketch(profile) else BOARDS[profile.firmware.board].edge_rate


def pins_of(profile: CartPole) -> dict[str, str]:
    """The pin for each role that the rig has, as a sketch names it."""
    board, motor = BOARDS[profile.firmware.board], profile.motor
    if profile.sensors.pole_sensor == "potentiometer" and not board.analog:
        raise UprightError(
            f"the converter of an {board.title} bends a potentiometer's angle by degrees, and is "
            "blind near both ends; use an AS5600, or another firmware.board"
        )
    roles = (
        *(() if motor.stepper else ("cart_a", "cart_b")),
        *_SENSOR_ROLES[profile.sensors.pole_sensor],
        *_DRIVER_ROLES[driver_named(motor.driver).kind],
        *("estop", "switch"),
    )
    usual = dict(zip(ROLES, board.usual.split(), strict=True))
    if fixed := needs_uno_sketch(profile):
        usual |= _UNO_POLE
    pins = {role: usual[role] for role in roles}
    for role in ROLES:
        if (given := getattr(profile.firmware, role)) == "":
            continue
        if role not in pins:
            raise UprightError(f"firmware.{role} names a pin that this rig has no use for")
        pins[role] = str(given).strip().upper().removeprefix(board.prefix)
        _check_pin(board, role, pins[role], [usual[role]] if fixed else _fit_for(board, role))
    _check_clashes(board, pins)
    return pins


def label(board: Board, pin: str) -> str:
    return board.prefix + pin if pin.isdecimal() else pin


def _fit_for(board: Board, role: str) -> list[str]:
    if role in ENCODER_ROLES:
        return (board.interrupts or f"{board.plain} {board.inputs}").split()
    if role in PWM_ROLES:
        return board.pwm.split()
    return (board.analog if role == "wiper" else board.plain).split()


def _check_pin(board: Board, role: str, pin: str, fit: list[str]) -> None:
    if pin not in fit:
        raise UprightError(
            f"firmware.{role} cannot be {pin[:20]!r} on this rig's {board.title}: that pin is "
            f"missing, unfit for the job, or in use at boot; choose from {', '.join(fit)}"
        )


def _check_clashes(board: Board, pins: dict[str, str]) -> None:
    taken: dict[str | int, str] = {}
    for role, pin in pins.items():
        claims: dict[str | int, str] = {pin: f"pin {label(board, pin)}"}
        if role in board.sixteen:
            claims[int(pin.lstrip("PAB")) % 16] = "one channel of the chip"
        for claim, what in claims.items():
            if (other := taken.setdefault(claim, role)) != role:
                raise UprightError(f"firmware.{other} and firmware.{role} share {what}; move one")
