"""The four numbers that a user measures, as a profile from which commissioning starts."""

from msgspec.structs import replace

from plant_sim.errors import UprightError
from plant_sim.profile import Cart, CartPole

TRAVEL_SHARE = 0.72  # of the way to an end stop
MOST_TRAVEL_M = 2.4


def draft_of(
    base: CartPole, track_m: float, cart_kg: float, pole_kg: float, pole_counts: int
) -> CartPole:
    """`base` gives what no motion shows, such as the driver, and a first guess of the rest."""
    for option, value, least, most, unit in (
        ("--track-m", track_m, 0.1, 10, "metres"),
        ("--cart-kg", cart_kg, 0.02, 20, "kilograms"),
        ("--pole-kg", pole_kg, 0.002, 5, "kilograms"),
        ("--pole-counts", pole_counts, 100, 1 << 24, "counts to a turn"),
    ):
        if not least <= value <= most:
            raise UprightError(
                f"{option} {value} is no rig's; give {unit}, from {least:,} to {most:,}"
            )
    flashed = base.sensors.pole_counts_per_turn
    if base.sensors.pole_sensor != "encoder" and pole_counts != flashed:
        raise UprightError(
            f"the firmware gives the draft's {flashed} counts to a turn; give that as --pole-counts"
        )
    travel_m = round(min(TRAVEL_SHARE * track_m / 2, MOST_TRAVEL_M), 4)
    cart = Cart(cart_kg, track_m / 2)
    if base.motor.stepper:  # Its motion shows no friction, so that is taken on trust.
        cart = replace(base.cart, mass_kg=cart_kg, end_stop_m=track_m / 2)
    return replace(
        base,
        integrator="fine",
        cart=cart,
        pole=replace(
            base.pole,
            mass_kg=pole_kg,
            inertia_kg_m2=base.pole.inertia_kg_m2 * pole_kg / base.pole.mass_kg,
            viscous_n_m_s=0.0,
        ),
        sensors=replace(
            base.sensors, pole_counts_per_turn=pole_counts, angle_offset_deg=0.0, exact=False
        ),
        limits=replace(base.limits, travel_m=travel_m, acceleration_m_s2=0.0),
    )
