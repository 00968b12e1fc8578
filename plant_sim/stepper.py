"""A stepper's pull on its load. Pulled too far from its field, it slips whole cycles of steps."""

import math

from plant_sim.runtime.jit import clip, inner

FULL_STEP_M = 0.0002  # 200 to a turn, on a 20-tooth GT2 pulley
STEP_S = 0.0002  # of the integration, which must follow the rotor's ringing
DAMPING = 0.3  # as a share of critical damping
# A rotor that is further than this from its field's speed does not fall back into step.
PULL_IN_M_S = 0.1


@inner
def pull_n(pull_out_n: float, mass_kg: float, behind_m: float, slower_m_s: float) -> float:
    """The force on a rotor of this mass that trails its field by this distance and speed."""
    rad_m = 0.5 * math.pi / FULL_STEP_M
    damping_n_s_m = 2 * DAMPING * math.sqrt(pull_out_n * rad_m * mass_kg)
    damping_n = damping_n_s_m * slower_m_s / (1 + (slower_m_s / PULL_IN_M_S) ** 4)
    return clip(pull_out_n * math.sin(rad_m * behind_m) + damping_n, pull_out_n)
