"""Each expert's share of a mixture's actions, in the states that a run has visited."""

from functools import lru_cache

import numpy as np

from controller.logs.reader import Rows
from controller.logs.tally import Floats
from controller.policies import file
from controller.policies.policy import Policy
from controller.safety.states import Mode
from plant_sim.errors import UprightError
from plant_sim.profile import Profile

MOST_STATES = 200
_MIXTURES = "mixture", "compensated", "integrating", "srv"


def steps_by_expert(policy_file: bytes, profile: Profile, rows: Rows) -> Floats | None:
    """The policy's steps among `rows`, shared out. None if it has no experts, or took no step."""
    if not (policy := _mixture(policy_file)):
        return None
    # Imported late: it loads every law.
    from controller.policies.facts import shares_in

    own = np.flatnonzero((rows["mode"] == Mode.ARMED) & rows["sampled"] & ~rows["backup"])
    some = rows[own[:: 1 + len(own) // MOST_STATES]]
    states = np.column_stack([some[channel] for channel in profile.channels])
    if "target" in (rows.dtype.names or ()):
        states[:, 0] -= some["target"]
    shares = shares_in(policy, states) if len(own) else None
    return None if shares is None else shares.mean(axis=0) * len(own)


@lru_cache(maxsize=1)
def _mixture(data: bytes) -> Policy | None:
    try:
        stored = file.decode(data, "in control")
        return Policy(stored, "in control") if stored.law in _MIXTURES else None
    except UprightError:
        return None  # An outside agent has no file, and a newer release's may not run.
