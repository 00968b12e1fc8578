"""A rig of each kind of motor, as the referee's rig and so as a profile."""

from dataclasses import replace

from referee.rigs import GEARMOTOR, STEPPER, Flaws, Rig
from testbed.harness import changed
from testbed.refereed import profile_for

RIGS = {
    "stepper": STEPPER,
    "gearmotor": GEARMOTOR,
    "large-pulley": replace(GEARMOTOR, pulley_radius_m=0.0127, cart_m_per_count=6.65e-5),
    # A small motor behind an L298N.
    "dead-band": Rig(
        name="dead-band", cart_kg=0.35, end_stop_m=0.22, viscous_n_s_m=2.0, dry_friction_n=1.5,
        pole_kg=0.04, centre_of_mass_m=0.1, inertia_kg_m2=1.333e-4, pivot_n_m_s=5e-5,
        resistance_ohm=6.0, torque_n_m_a=0.06, back_emf_v_s_rad=0.1, pulley_radius_m=0.0127,
        cart_m_per_count=3.33e-5, travel_m=0.16, flaws=Flaws(dead_band_v=2.0),
    ),
    # The constants that Quanser publishes for its IP02 with the long pendulum.
    "ip02": Rig(
        name="ip02", period_s=0.01, cart_kg=0.5131, end_stop_m=0.407, viscous_n_s_m=4.3,
        dry_friction_n=0.0, pole_kg=0.23, centre_of_mass_m=0.3302, inertia_kg_m2=0.00788,
        pivot_n_m_s=0.0024, supply_v=10.0, resistance_ohm=2.6, torque_n_m_a=0.02849,
        back_emf_v_s_rad=0.02849, pulley_radius_m=0.00635, cart_m_per_count=2.275e-5,
        pole_counts_per_turn=4096, force_n=10.0, travel_m=0.33,
    ),
}  # fmt: skip


def profile_named(name, **options):
    """The owner's profile, which knows the driver's dead band."""
    rig = RIGS[name]
    return changed(profile_for(rig, **options), motor={"dead_band_v": rig.flaws.dead_band_v})


class ForceGauge:
    """The most force that the emulator's DC motor really exerts, as each command takes effect."""

    def __init__(self, physics, profile):
        self.peak_n = 0.0
        move = physics._move

        def gauged(duration_s):
            force_n = (physics.action or 0.0) - profile.motor.back_emf_n_s_m * physics.sensed[1]
            self.peak_n = max(self.peak_n, abs(force_n))
            move(duration_s)

        if not profile.motor.stepper:
            physics._move = gauged
