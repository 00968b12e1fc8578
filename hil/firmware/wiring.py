"""The wiring table for one rig."""

from hil.firmware.pinouts import BOARDS, label, pins_of
from plant_sim.drivers import driver_named
from plant_sim.profile import CartPole


def wiring_of(profile: CartPole) -> dict[str, str]:
    """What each of the board's pins goes to. The two supply pins list the driver's inputs."""
    board, driver = BOARDS[profile.firmware.board], driver_named(profile.motor.driver)
    first, second = driver.inputs
    # An RP2350's pads leak enough to defeat 10k.
    down = f"with a {'10k' if board.logic == '5V' else '4.7k'} resistor to GND at the driver"
    up = f"with a 4.7k resistor to {board.logic} at the driver"
    pulled = "" if board.logic == "5V" else ", with a 4.7k resistor to 3V3"
    bus = f"with a 4.7k resistor to {board.logic} unless the module has one"
    ends = {
        "cart_a": f"the cart encoder's A{pulled}",
        "cart_b": f"the cart encoder's B{pulled}",
        "pole_a": f"the pole encoder's A{pulled}",
        "pole_b": f"the pole encoder's B{pulled}",
        "sda": f"the AS5600's SDA, {bus}",
        "scl": f"the AS5600's SCL, {bus}",
        "wiper": "the potentiometer's wiper, with a 1M resistor to GND at the board",
        "pwm": f"{first}, {down}",
        "step": f"{first}, {down}",
        "dir": second,
        "in1": f"{first}, {up}",
        "in2": f"{second}, {up}",
        "enable": f"EN, {up}",
        "estop": "the emergency stop, normally closed, and on to GND",
        "switch": "both limit switches in series, normally closed, and on to GND",
    }
    if not profile.motor.stepper:
        ends["switch"] += "; with none, straight to GND"
    wires = {label(board, pin): ends[role] for role, pin in pins_of(profile).items()}
    ties = {board.logic: driver.tied_high, "GND": driver.tied_low}
    return wires | {pin: to for pin, to in ties.items() if to}


def notes_on(profile: CartPole) -> list[str]:
    """What the table cannot say."""
    logic, sensors = BOARDS[profile.firmware.board].logic, profile.sensors
    notes = ["join the board's GND and the motor supply's at the driver"]
    if logic == "5V":
        notes.append("encoders and the driver's logic take 5V and GND")
    else:
        own = "an L298N's logic takes 5V" if _is_l298n(profile) else "the driver's logic takes 3V3"
        notes.append(f"no pin may see 5 V: shift the level of any 5 V push-pull encoder; {own}")
    if sensors.pole_sensor == "as5600":
        supply = "VDD5V alone" if logic == "5V" else "VDD5V and VDD3V3"
        notes.append(
            f"give {logic} to the AS5600's {supply}, and GND to its DIR; a module that joins "
            "both supply pins takes 3V3 only"
        )
    if sensors.pole_sensor == "potentiometer":
        notes.append(
            f"put the potentiometer's ends on {logic} and GND, and turn its body until its dead "
            f"arc is {abs(sensors.dead_arc_at_deg):g}° from upright"
        )
    if profile.motor.stepper:
        notes.append("set the driver's current, and its microsteps to sensors.cart_m_per_count")
    return notes


def _is_l298n(profile: CartPole) -> bool:
    return driver_named(profile.motor.driver) is driver_named("L298N")
