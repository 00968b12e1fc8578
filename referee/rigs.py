"""Rigs: their true constants and flaws, the families drawn at random, and their profiles."""

import math
import random
from dataclasses import asdict, dataclass, replace
from typing import Any

import tomli_w

# Tune on the first range and report on the second, with as many of each as the trial needs.
TUNING_SEEDS = range(1000)
REPORT_SEEDS = range(1_000_000, 1_001_000)
GRAVITY_M_S2 = 9.81
MOST_FORCE_N = 10.0
MOST_SPREAD = 3.0
SIGNED_FLAWS = ("direction", "tilt_rad", "creep_rad_s")

Profile = dict[str, Any]


@dataclass(frozen=True)
class Flaws:
    """What a rig's owner does not know about it. Zero is no flaw."""

    play_m: float = 0.0  # between motor and cart; the encoder is on the motor
    stretch_m_n: float = 0.0  # the belt's compliance
    stiction: float = 0.0  # breakaway friction beyond sliding friction, as a share of it
    direction: float = 0.0  # friction is this share higher towards +x, and lower towards -x
    cogging_n: float = 0.0
    lag_s: float = 0.0  # the winding's L/R
    tilt_rad: float = 0.0  # downhill towards +x
    cable_n_m: float = 0.0
    pivot_n_m: float = 0.0  # dry friction
    sag_ohm: float = 0.0  # the supply's own resistance
    eccentric_rad: float = 0.0  # the angle encoder's error once a turn, zeroed while hanging
    dead_band_v: float = 0.0
    warming: float = 0.0  # the lasting rise in resistance at the cold stall's heat, as a share
    creep_rad_s: float = 0.0  # the angle's zero moves at this rate

    def __post_init__(self) -> None:
        for name, size in vars(self).items():
            if not math.isfinite(size) or (size < 0 and name not in SIGNED_FLAWS):
                raise ValueError(f"the flaw {name} cannot be {size:g}")


@dataclass(frozen=True)
class Rig:
    """The defaults are the constants of upright's `bench`."""

    name: str = "bench"
    period_s: float = 0.02
    cart_kg: float = 0.370  # with the rotor's inertia over the pulley's radius squared
    rotor_share: float = 0.324  # of cart_kg, on the motor's side of the belt
    end_stop_m: float = 0.18
    viscous_n_s_m: float = 8.0
    dry_friction_n: float = 0.3
    pole_kg: float = 0.0764
    centre_of_mass_m: float = 0.18
    inertia_kg_m2: float = 0.0012  # about the centre of mass
    pivot_n_m_s: float = 0.0005
    supply_v: float = 12.0
    resistance_ohm: float = 10.69
    torque_n_m_a: float = 0.1336
    back_emf_v_s_rad: float = 0.2842
    pulley_radius_m: float = 0.0198
    pull_out_n: float = 0.0  # makes the motor a stepper, which has none of the five values above
    top_speed_m_s: float = 0.0  # a stepper's
    delay_s: float = 0.004
    coasts: bool = False  # a motor that is off is left open, not shorted
    cart_m_per_count: float = 0.000069
    pole_counts_per_turn: int = 2400
    signs: tuple[int, int, int] = (1, 1, 1)  # of the wiring of motor, cart and pole to a board
    force_n: float = 7.5
    angle_deg: float = 12.0
    travel_m: float = 0.13
    flaws: Flaws = Flaws()
    cable_slack_m: float = -0.05
    cogging_phase_rad: float = 0.0
    eccentric_phase_rad: float = 1.0

    @property
    def force_n_v(self) -> float:
        return self.torque_n_m_a / (self.resistance_ohm * self.pulley_radius_m)

    @property
    def back_emf_n_s_m(self) -> float:
        return self.force_n_v * self.back_emf_v_s_rad / self.pulley_radius_m

    @property
    def pendulum_m(self) -> float:
        """The length of the simple pendulum that swings as this pole does."""
        return self.centre_of_mass_m + self.inertia_kg_m2 / (self.pole_kg * self.centre_of_mass_m)


BENCH = Rig()
# These two take accelerations, so they need a board that ramps them.
STEPPER = Rig(
    name="stepper", period_s=0.01, cart_kg=0.45, end_stop_m=0.25, viscous_n_s_m=1.0,
    dry_friction_n=1.0, pole_kg=0.06, inertia_kg_m2=0.00065, pivot_n_m_s=0.0002, pull_out_n=20.0,
    top_speed_m_s=0.7, delay_s=0.001, cart_m_per_count=5e-5, travel_m=0.18,
)  # fmt: skip
GEARMOTOR = Rig(
    name="gearmotor", period_s=0.01, cart_kg=0.6, end_stop_m=0.3, viscous_n_s_m=2.0,
    dry_friction_n=1.0, pole_kg=0.08, centre_of_mass_m=0.2, inertia_kg_m2=0.001067,
    pivot_n_m_s=0.0002, resistance_ohm=2.18, torque_n_m_a=0.151, back_emf_v_s_rad=0.208,
    pulley_radius_m=0.00637, cart_m_per_count=3.34e-5, force_n=10.0, travel_m=0.24,
)  # fmt: skip


def usual_flaws(rig: Rig) -> Flaws:
    """Estimates for hobby parts on `bench`, in proportion on other rigs. A zero does not creep."""
    return Flaws(
        play_m=0.0005,
        stretch_m_n=1e-4 * BENCH.cart_kg / rig.cart_kg,
        stiction=0.6,
        direction=0.2,
        cogging_n=0.02 * rig.force_n,
        lag_s=0.003,
        tilt_rad=math.radians(0.75),
        cable_n_m=2.0 * (rig.force_n / rig.travel_m) / (BENCH.force_n / BENCH.travel_m),
        pivot_n_m=0.0003 * rig.pole_kg / BENCH.pole_kg,
        sag_ohm=0.14 * rig.resistance_ohm,
        eccentric_rad=math.radians(0.1),
        dead_band_v=0.025 * rig.supply_v,
        warming=0.5,
    )


def flawed(rig: Rig, scale: float = 1.0, **sizes: float) -> Rig:
    """`rig` with each flaw at `scale` times its usual size, except those given in `sizes`."""
    usual = asdict(usual_flaws(rig))
    return replace(rig, flaws=Flaws(**{name: scale * usual[name] for name in usual} | sizes))


def draw(seed: int, spread: float = 2.0, scale: float | None = None) -> Rig:
    """A rig whose masses, lengths and motor are within `spread` times those of `bench`.

    Each flaw is from 0.5 to 1.5 times its usual size, or `scale` times. A seed's constants are the
    same whatever its flaws.
    """
    rng = random.Random(f"rig {seed}")
    return _with_flaws(_sized(rng, f"referee-{seed}", spread), rng, scale)


def draw_braking(seed: int, spread: float = 2.0, scale: float | None = None) -> Rig:
    """As `draw`, but a shorted motor takes from 17 ms to 0.7 s to slow the cart to 1/e."""
    rng = random.Random(f"braking {seed}")
    rig = _sized(rng, f"braking-{seed}", spread)
    damping = rng.random()
    drag_n_s_m = (rig.cart_kg + rig.pole_kg) * 1.5 * 40**damping
    # A cart that cannot reach this speed cannot get under its pole.
    drag_n_s_m = min(drag_n_s_m, rig.force_n / (0.65 * math.sqrt(rig.pendulum_m)))
    viscous_n_s_m = drag_n_s_m * damping * rng.uniform(0.0, 0.6)
    rig = replace(
        _with_motor(rig, rig.force_n_v * rig.supply_v, drag_n_s_m - viscous_n_s_m),
        period_s=min(rig.period_s, rng.choice((0.01, 0.02))),
        viscous_n_s_m=viscous_n_s_m,
        dry_friction_n=rig.dry_friction_n * (0.25 + 0.75 * damping),
        end_stop_m=rig.travel_m * rng.uniform(1.2, 1.6),
    )
    return _with_flaws(_rounded(rig), rng, scale)


def profile_of(rig: Rig, uncertainty: float = 0.05, error_seed: int | None = None) -> Profile:
    """The profile that the owner writes, knowing the constants and none of the flaws.

    With an `error_seed`, each true mass, length and friction is off by up to `uncertainty`.
    """
    rng = random.Random(f"errors {error_seed}")
    cart, pole, length, viscous, dry, pivot = (
        1 / (1 + uncertainty * rng.uniform(-1, 1) * (error_seed is not None)) for _ in range(6)
    )
    return {
        "format": 1,
        "name": rig.name,
        "period_s": rig.period_s,
        "cart": {
            "mass_kg": rig.cart_kg * cart,
            "end_stop_m": rig.end_stop_m,
            "viscous_n_s_m": rig.viscous_n_s_m * viscous,
            "dry_friction_n": rig.dry_friction_n * dry,
        },
        "pole": {
            "mass_kg": rig.pole_kg * pole,
            "centre_of_mass_m": rig.centre_of_mass_m * length,
            "inertia_kg_m2": rig.inertia_kg_m2 * pole * length**2,
            "viscous_n_m_s": rig.pivot_n_m_s * pivot,
        },
        "motor": _motor_of(rig),
        "sensors": {
            "cart_m_per_count": rig.cart_m_per_count,
            "pole_counts_per_turn": rig.pole_counts_per_turn,
            "cart_sign": rig.signs[1],
            "pole_sign": rig.signs[2],
        },
        "limits": {"force_n": rig.force_n, "angle_deg": rig.angle_deg, "travel_m": rig.travel_m},
        "uncertainty": dict.fromkeys(("mass", "length", "friction"), uncertainty),
    }


def _motor_of(rig: Rig) -> Profile:
    if rig.pull_out_n:
        keys = {name: getattr(rig, name) for name in ("pull_out_n", "top_speed_m_s", "delay_s")}
        return keys | {"driver": "step-dir"}
    return {
        "supply_v": rig.supply_v,
        "resistance_ohm": rig.resistance_ohm,
        "torque_n_m_a": rig.torque_n_m_a,
        "back_emf_v_s_rad": rig.back_emf_v_s_rad,
        "pulley_radius_m": rig.pulley_radius_m,
        "delay_s": rig.delay_s,
        "sign": rig.signs[0],
    }


def profile_toml(rig: Rig, uncertainty: float = 0.05, error_seed: int | None = None) -> str:
    return tomli_w.dumps(profile_of(rig, uncertainty, error_seed))


def _sized(rng: random.Random, name: str, spread: float) -> Rig:
    if not 1 <= spread <= MOST_SPREAD:
        raise ValueError(f"the spread must be from 1 to {MOST_SPREAD:g}")

    def factor(low: float = -1.0, high: float = 1.0) -> float:
        return spread ** rng.uniform(low, high)

    cart_kg, length = BENCH.cart_kg * factor(), factor()
    pole_kg = min(BENCH.pole_kg * factor(), 0.5 * cart_kg)
    centre_m = BENCH.centre_of_mass_m * length
    inertia_kg_m2 = pole_kg * centre_m**2 * rng.uniform(1 / 3, 0.5)
    # Builders give a heavy cart a motor that can move it, and a long pole more track and speed.
    stall_n = max(1.01 * BENCH.force_n * factor(), 10 * (cart_kg + pole_kg))
    force_n = min(MOST_FORCE_N, math.floor(9.95 * stall_n) / 10)
    strength, pace = force_n / BENCH.force_n, math.sqrt(length)
    travel_m = BENCH.travel_m * pace * factor(-0.1, 0.5)
    rig = Rig(
        name=name,
        period_s=0.02 if length > 0.6 else 0.01,
        cart_kg=cart_kg,
        rotor_share=rng.uniform(0.2, 0.4),
        end_stop_m=travel_m * rng.uniform(1.3, 1.5),
        viscous_n_s_m=BENCH.viscous_n_s_m * strength / pace * factor(-1, 0),
        dry_friction_n=BENCH.dry_friction_n * strength * factor(-0.7, 0.3),
        pole_kg=pole_kg,
        centre_of_mass_m=centre_m,
        inertia_kg_m2=inertia_kg_m2,
        pivot_n_m_s=BENCH.pivot_n_m_s * pole_kg / BENCH.pole_kg * length * factor(-1, 0.3),
        pulley_radius_m=BENCH.pulley_radius_m * factor(-0.7, 0.2),
        delay_s=rng.randint(2, 6) / 1000,
        cart_m_per_count=BENCH.cart_m_per_count * factor(-1, 0.5),
        pole_counts_per_turn=rng.choice((2000, 2400, 4000, 4096)),
        force_n=force_n,
        travel_m=travel_m,
        cable_slack_m=travel_m * rng.uniform(-0.5, 0.5),
        cogging_phase_rad=rng.uniform(0, math.tau),
        eccentric_phase_rad=rng.uniform(0, math.tau),
    )
    back_emf_n_s_m = BENCH.back_emf_n_s_m * strength / pace * factor(-0.7, 0.3)
    return _rounded(_with_motor(rig, stall_n, back_emf_n_s_m))


def _with_motor(rig: Rig, stall_n: float, back_emf_n_s_m: float) -> Rig:
    """A gearmotor of this stall force and drag, as efficient as that of `bench`."""
    force_n_v = stall_n / rig.supply_v
    back_emf_v_s_rad = back_emf_n_s_m * rig.pulley_radius_m / force_n_v
    torque_n_m_a = back_emf_v_s_rad * BENCH.torque_n_m_a / BENCH.back_emf_v_s_rad
    return replace(
        rig,
        back_emf_v_s_rad=back_emf_v_s_rad,
        torque_n_m_a=torque_n_m_a,
        resistance_ohm=torque_n_m_a / (force_n_v * rig.pulley_radius_m),
    )


def _rounded(rig: Rig) -> Rig:
    floats = {name: value for name, value in vars(rig).items() if isinstance(value, float)}
    short: dict[str, Any] = {name: float(f"{value:.4g}") for name, value in floats.items()}
    return replace(rig, **short)


def _with_flaws(rig: Rig, rng: random.Random, scale: float | None) -> Rig:
    sizes = asdict(usual_flaws(rig))
    for name in ("direction", "tilt_rad"):
        sizes[name] *= rng.choice((-1, 1))
    for name in sizes:
        sizes[name] *= rng.uniform(0.5, 1.5) if scale is None else scale
    return replace(rig, flaws=Flaws(**sizes))
