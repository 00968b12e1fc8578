"""The motor drivers that a profile can name, and the inputs of each."""

from typing import Literal, NamedTuple

Kind = Literal["pwm-dir", "two-pwm", "pwm-enable", "step-dir"]


class Driver(NamedTuple):
    kind: Kind  # how the firmware drives it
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
    # Steppers. Each is powered while its EN input is low.
    "step-dir": Driver("step-dir", ("STEP", "DIR")),
    "A4988": Driver("step-dir", ("STEP", "DIR"), "VDD, RESET, SLEEP"),
    "DRV8825": Driver("step-dir", ("STEP", "DIR"), "RESET, SLEEP"),
    "TMC2208": Driver("step-dir", ("STEP", "DIR"), "VIO"),
    "TMC2209": Driver("step-dir", ("STEP", "DIR"), "VIO"),
}


def driver_named(name: str) -> Driver:
    """Case, spaces and hyphens do not matter."""
    for known, driver in DRIVERS.items():
        if _plain(known) == _plain(name):
            return driver
    raise ValueError(f"motor.driver must be one of {', '.join(DRIVERS)}")


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()
