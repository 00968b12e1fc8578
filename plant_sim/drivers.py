"""The motor drivers that a profile can name, and how each is wired."""

from typing import Literal, NamedTuple

Kind = Literal["pwm-dir", "two-pwm", "pwm-enable", "step-dir"]


class Driver(NamedTuple):
    kind: Kind  # which sketch drives it
    inputs: tuple[str, str]  # as its maker names them
    tied_high: str = ""
    tied_low: str = ""


DRIVERS = {
    "pwm-dir": Driver("pwm-dir", ("PWM", "DIR")),
    "MD10C": Driver("pwm-dir", ("PWM", "DIR")),
    "DRV8874": Driver("pwm-dir", ("EN", "PH"), "nSLEEP", "PMODE"),
    "two-pwm": Driver("two-pwm", ("IN1", "IN2")),
    "DRV8871": Driver("two-pwm", ("IN1", "IN2")),
    "BTS7960": Driver("two-pwm", ("RPWM", "LPWM"), "R_EN, L_EN"),
    "IBT-2": Driver("two-pwm", ("RPWM", "LPWM"), "R_EN, L_EN"),
    "TB6612FNG": Driver("two-pwm", ("AIN1", "AIN2"), "PWMA, STBY"),
    # These coast while their PWM input is low, so it stays high and the others take the pulses.
    "L298N": Driver("two-pwm", ("IN1", "IN2"), "ENA"),
    "pwm-enable": Driver("pwm-enable", ("INA", "INB"), "PWM or enable"),
    "VNH5019": Driver("pwm-enable", ("INA", "INB"), "PWM"),
    "step-dir": Driver("step-dir", ("STEP", "DIR")),
    "A4988": Driver("step-dir", ("STEP", "DIR"), "RESET, SLEEP"),
    "DRV8825": Driver("step-dir", ("STEP", "DIR"), "RESET, SLEEP"),
    "TMC2209": Driver("step-dir", ("STEP", "DIR")),
}


def driver_named(name: str) -> Driver:
    """Case, spaces and hyphens do not matter."""
    for known, driver in DRIVERS.items():
        if _plain(known) == _plain(name):
            return driver
    raise ValueError(f"motor.driver must be one of {', '.join(DRIVERS)}")


def wiring_of(driver: Driver) -> dict[str, str]:
    """What each of the Arduino's pins goes to."""
    first, second = driver.inputs
    if driver.kind == "pwm-dir":
        wires = {"D9": f"{first}, with a 10k resistor to GND at the driver", "D8": second}
    else:
        pull = "with a 4.7k resistor to 5V at the driver"
        wires = {"D10": f"{first}, {pull}", "D11": f"{second}, {pull}"}
    wires |= {"5V": driver.tied_high, "GND": driver.tied_low}
    return {pin: to for pin, to in wires.items() if to}


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()
