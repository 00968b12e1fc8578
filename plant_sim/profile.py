"""Profiles: the description of a plant from which everything else is derived."""

import math
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct
from msgspec.structs import force_setattr, replace

from plant_sim.drivers import driver_named

Positive = Annotated[float, Meta(gt=0, le=1e4)]
NonNegative = Annotated[float, Meta(ge=0, le=1e4)]
Share = Annotated[float, Meta(ge=0, le=0.5)]
Sign = Literal[1, -1]

ENVELOPE_N = 10.0
MOST_HOMING_SHARE = 0.5
EXPLORE_SHARE = 0.15  # of the action limit
# A motor this strong, which a clamp on its voltage would hold below this speed, is ramped instead.
STRONG_N, CRAWL_M_S = 30.0, 0.25
# Homing needs the angle of a hanging pole, and balancing that of an upright one.
DEAD_ARC_CLEARANCE_DEG = 30.0


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A TOML table in which a misspelt key is an error."""


class Cart(Section, frozen=True):
    mass_kg: Positive
    end_stop_m: Positive
    viscous_n_s_m: NonNegative = 0.0
    dry_friction_n: NonNegative = 0.0
    friction_bias: Annotated[float, Meta(ge=-0.9, le=0.9)] = 0.0
    constant_force_n: Annotated[float, Meta(ge=-10, le=10)] = 0.0


class Pole(Section, frozen=True):
    mass_kg: Positive
    centre_of_mass_m: Positive
    inertia_kg_m2: NonNegative
    viscous_n_m_s: NonNegative = 0.0


# The ways to describe a motor: its name, the keys that it needs, and those that it may have.
_DC_KEYS = "dead_band_v", "brake_drag_n_s_m"
_BY_DATA_SHEET = (
    "a DC motor without force_per_volt_n",
    ("supply_v", "resistance_ohm", "torque_n_m_a", "pulley_radius_m"),
    ("back_emf_v_s_rad", *_DC_KEYS),
)
_BY_FORCE = (
    "a motor with force_per_volt_n",
    ("supply_v", "force_per_volt_n"),
    ("drag_n_s_m", *_DC_KEYS),
)
_STEPPER = "a stepper", ("pull_out_n", "top_speed_m_s"), ()


class Motor(Section, frozen=True):
    """A DC motor by its data sheet or by its force per volt, or a stepper. 0 is "not given"."""

    supply_v: NonNegative = 0.0
    resistance_ohm: NonNegative = 0.0
    torque_n_m_a: NonNegative = 0.0
    pulley_radius_m: NonNegative = 0.0
    back_emf_v_s_rad: NonNegative = 0.0
    force_per_volt_n: NonNegative = 0.0
    drag_n_s_m: NonNegative = 0.0
    pull_out_n: NonNegative = 0.0
    top_speed_m_s: Annotated[float, Meta(ge=0, le=10)] = 0.0
    dead_band_v: NonNegative = 0.0
    brake_drag_n_s_m: NonNegative = 0.0
    delay_s: Annotated[float, Meta(ge=0, le=0.1)] = 0.0
    sign: Sign = 1
    driver: str = "pwm-dir"
    command: Literal["auto", "voltage", "acceleration"] = "auto"

    def __post_init__(self) -> None:
        what, required, _ = self._description
        for key in self.foreign_keys:
            if getattr(self, key):
                raise ValueError(f"motor.{key} is not a key of {what}")
        for key in required:
            if not getattr(self, key):
                raise ValueError(f"{what} needs a value above 0 for `{key}`")
        if self.stepper and (self.sign < 0 or self.command == "voltage"):
            raise ValueError(
                "a stepper is told its acceleration, and sensors.cart_sign reverses it; "
                "leave out motor.command and motor.sign"
            )
        if self.command == "acceleration" and not (self.stepper or self.back_emf_n_s_m):
            raise ValueError("a command of acceleration needs motor.back_emf_v_s_rad or drag_n_s_m")

    @property
    def stepper(self) -> bool:
        return driver_named(self.driver).kind == "step-dir"

    @property
    def _description(self) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
        if self.stepper:
            return _STEPPER
        return _BY_FORCE if self.force_per_volt_n else _BY_DATA_SHEET

    @property
    def foreign_keys(self) -> list[str]:
        """The keys that belong to the other ways to describe a motor."""
        _, required, optional = self._description
        every = (key for _, *keys in (_BY_DATA_SHEET, _BY_FORCE, _STEPPER) for key in sum(keys, ()))
        return [key for key in every if key not in required + optional]

    @property
    def force_n_v(self) -> float:
        """Force per volt with the cart at rest. A stepper's commands count as a volt a newton."""
        if self.torque_n_m_a:
            return self.torque_n_m_a / (self.resistance_ohm * self.pulley_radius_m)
        return self.force_per_volt_n or 1.0

    @property
    def back_emf_n_s_m(self) -> float:
        """The drag that back-EMF adds, whether the motor is driven or shorted."""
        if self.torque_n_m_a:
            return self.force_n_v * self.back_emf_v_s_rad / self.pulley_radius_m
        return self.drag_n_s_m

    @property
    def most_n(self) -> float:
        return self.pull_out_n or self.force_n(self.supply_v)

    def force_n(self, volts: Any) -> Any:
        """The force with the cart at rest, for a voltage or an array of them."""
        past_dead_band = abs(volts) > self.dead_band_v
        return past_dead_band * (volts - _sign(volts) * self.dead_band_v) * self.force_n_v

    def volts(self, force_n: Any) -> Any:
        """The inverse of `force_n`: it steps over the dead band, and gives 0 V for no force."""
        return force_n / self.force_n_v + _sign(force_n) * self.dead_band_v


def _sign(value: Any) -> Any:
    """numpy's `sign`, for programs that start without numpy."""
    return 1.0 * (value > 0) - (value < 0)


class Sensors(Section, frozen=True):
    cart_m_per_count: Annotated[float, Meta(ge=1e-8, le=0.01)]
    pole_counts_per_turn: Annotated[int, Meta(ge=100, le=1 << 24)]
    cart_sign: Sign = 1
    pole_sign: Sign = 1
    angle_offset_deg: Annotated[float, Meta(ge=-10, le=10)] = 0.0
    cart_noise_m: Annotated[float, Meta(ge=0, le=0.1)] = 0.0
    pole_noise_deg: Annotated[float, Meta(ge=0, le=5)] = 0.0
    exact: bool = False
    pole_sensor: Literal["encoder", "as5600", "potentiometer"] = "encoder"
    dead_arc_deg: Annotated[float, Meta(ge=0, le=120)] = 0.0
    dead_arc_at_deg: Annotated[float, Meta(ge=-180, le=180)] = 90.0

    def __post_init__(self) -> None:
        if self.pole_sensor == "as5600" and self.pole_counts_per_turn != 4096:
            raise ValueError("an AS5600 has a pole_counts_per_turn of 4096")
        if self.dead_arc_deg and self.pole_sensor != "potentiometer":
            raise ValueError("only a potentiometer has a dead_arc_deg")
        reach_deg = abs(abs(self.dead_arc_at_deg) - 90) + self.dead_arc_deg / 2
        if self.dead_arc_deg and reach_deg > 90 - DEAD_ARC_CLEARANCE_DEG:
            raise ValueError(
                f"the dead arc must stay {DEAD_ARC_CLEARANCE_DEG:g}° from upright and hanging; "
                "turn the potentiometer's body until dead_arc_at_deg is near 90 or -90"
            )

    @property
    def pole_rad_per_count(self) -> float:
        return math.tau / self.pole_counts_per_turn


class Limits(Section, frozen=True):
    """A profile may tighten the envelope and never widen it."""

    force_n: Annotated[float, Meta(gt=0, le=ENVELOPE_N)]
    angle_deg: Annotated[float, Meta(gt=0, le=12)]
    travel_m: Annotated[float, Meta(gt=0, le=2.4)]
    homing_share: Annotated[float, Meta(gt=0, le=MOST_HOMING_SHARE)] = 0.2
    acceleration_m_s2: Annotated[float, Meta(ge=0, le=100)] = 0.0

    @property
    def angle_rad(self) -> float:
        return math.radians(self.angle_deg)


class Uncertainty(Section, frozen=True):
    """How far the true values may be from the stated ones, as shares of them."""

    mass: Share = 0.1
    length: Share = 0.1
    friction: Share = 0.1


class Cost(Section, frozen=True):
    """The weights of the squares that a step costs, each value as a share of its scale."""

    position: Positive = 1.0
    speed: NonNegative = 0.0
    angle: NonNegative = 5.0
    spin: NonNegative = 0.0
    force: Positive = 0.3
    force_change: NonNegative = 0.0

    @property
    def state(self) -> tuple[float, float, float, float]:
        return self.position, self.speed, self.angle, self.spin

    @property
    def worst(self) -> float:
        """The cost with every value at its scale at once."""
        return sum(self.state) + self.force + self.force_change


# For a new profile. A 16 MHz AVR makes it exactly, and a tick takes 2.2 ms at it.
NEW_BAUD = 250_000


class Serial(Section, frozen=True):
    baud: Annotated[int, Meta(ge=9600, le=12_000_000)] = 115200


class Firmware(Section, frozen=True, omit_defaults=True):
    """What `upright firmware` writes for. A pin that is left out is the board's usual one."""

    board: Literal["uno", "esp32", "pico", "stm32", "teensy"] = "uno"
    cart_a: int | str = ""
    cart_b: int | str = ""
    pole_a: int | str = ""
    pole_b: int | str = ""
    sda: int | str = ""
    scl: int | str = ""
    wiper: int | str = ""
    pwm: int | str = ""
    in1: int | str = ""
    in2: int | str = ""
    dir: int | str = ""
    step: int | str = ""
    enable: int | str = ""
    estop: int | str = ""
    switch: int | str = ""


class Plant(Section, frozen=True, kw_only=True, tag_field="kind"):
    """What every kind of plant declares."""

    channels: ClassVar[tuple[str, str, str, str]]
    units: ClassVar[tuple[str, str, str, str]]
    action: ClassVar[str]
    action_unit: ClassVar[str]

    format: Literal[1] = 1
    name: Annotated[str, Meta(min_length=1, max_length=80, pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z")]
    period_s: Annotated[float, Meta(ge=0.0002, le=0.1)]

    @property
    def timeout_s(self) -> float:
        """How long either end goes without an accepted action before it faults."""
        return max(3 * self.period_s, 0.03)


class CartPole(Plant, frozen=True, kw_only=True, tag="cartpole"):
    channels = ("x", "x_dot", "theta", "theta_dot")
    units = ("m", "m/s", "rad", "rad/s")
    action = "force"
    action_unit = "N"

    integrator: Literal["fine", "euler"] = "fine"
    gravity_m_s2: Positive = 9.81
    cart: Cart
    pole: Pole
    motor: Motor
    sensors: Sensors
    limits: Limits
    uncertainty: Uncertainty = Uncertainty()
    cost: Cost = Cost()
    serial: Serial = Serial()
    firmware: Firmware = Firmware()

    def __post_init__(self) -> None:
        if self.limits.travel_m >= self.cart.end_stop_m:
            raise ValueError("limits.travel_m must be less than cart.end_stop_m, to leave room")
        if self.motor.dead_band_v >= self.motor.supply_v > 0:
            raise ValueError("motor.dead_band_v must be less than motor.supply_v")
        most_n = self.motor.most_n
        if self.limits.force_n > max(1.001 * most_n, *(float(f"{most_n:.{n}g}") for n in (2, 3))):
            raise ValueError(f"limits.force_n is more than the {most_n:.4g} N this motor can give")
        if self.limits.force_n > most_n * (1 + 1e-9):
            # It is the motor's force, rounded up. Nothing may plan with more than there is.
            force_setattr(self, "limits", replace(self.limits, force_n=most_n))
        if self.cart.dry_friction_n >= self.limits.force_n:
            raise ValueError("cart.dry_friction_n must be less than limits.force_n")

    @property
    def ramped(self) -> bool:
        """Whether the rig takes a command as an acceleration, and ramps its speed by itself."""
        motor = self.motor
        if motor.command != "auto":
            return motor.command == "acceleration"
        crawls = self.limits.force_n < CRAWL_M_S * motor.back_emf_n_s_m
        return motor.stepper or (motor.most_n > STRONG_N and crawls)

    @property
    def action_limit(self) -> float:
        return self.limits.force_n

    @property
    def exploration(self) -> float:
        """Noise in newtons that suits the rig: well above its stiction, well within its motor."""
        sticking_n = 0.0 if self.ramped else self.cart.dry_friction_n
        wanted_n = max(EXPLORE_SHARE * self.limits.force_n, 3 * sticking_n)
        return float(f"{min(wanted_n, self.limits.force_n / 3):.2g}")

    @property
    def pivot_inertia_kg_m2(self) -> float:
        return self.pole.inertia_kg_m2 + self.pole.mass_kg * self.pole.centre_of_mass_m**2

    @property
    def fall_rate_hz(self) -> float:
        """How fast a lean grows on a fixed cart: the plant's own unit of time, inverted."""
        weight_n_m = self.pole.mass_kg * self.gravity_m_s2 * self.pole.centre_of_mass_m
        return math.sqrt(weight_n_m / self.pivot_inertia_kg_m2)

    @property
    def scale(self) -> tuple[float, float, float, float]:
        """A large value of each channel: (2.4 m, 2 m/s, 12°, 2 rad/s) on the paper's plant."""
        travel, angle, rate = self.limits.travel_m, self.limits.angle_rad, self.fall_rate_hz
        return travel, 0.2175 * travel * rate, angle, 2.49 * angle * rate


class Truck(Plant, frozen=True, kw_only=True, tag="truck"):
    """A truck reversing its trailer to a dock at the origin."""

    channels = ("x", "y", "trailer", "cab")
    units = ("m", "m", "rad", "rad")
    action = "steer"
    action_unit = "rad"

    trailer_m: Positive
    cab_m: Positive
    stride_m: Positive
    steer_limit_deg: Annotated[float, Meta(gt=0, lt=90)]
    max_steps: Annotated[int, Meta(ge=1, le=100_000)]

    def __post_init__(self) -> None:
        if self.stride_m >= self.trailer_m:
            raise ValueError("stride_m must be less than trailer_m")

    @property
    def action_limit(self) -> float:
        return math.radians(self.steer_limit_deg)

    @property
    def exploration(self) -> float:
        return EXPLORE_SHARE * self.action_limit


Profile = CartPole | Truck
