"""The quantities that views plot, in the units that people read, with their limits."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from controller.logs.reader import Rows
from controller.logs.tally import Floats
from controller.safety.states import NOT_TRIPS, Fault, Mode
from plant_sim.profile import Profile, Truck

_DEGREES = math.degrees(1)
MARKS = "not armed", "swinging", "missed", "trip"


class Channel(NamedTuple):
    column: str
    label: str
    unit: str
    factor: float = 1.0  # from the column's SI unit to `unit`
    limit: float | None = None  # the envelope is ±limit, in `unit`

    def shown(self, values: Floats) -> Floats:
        """In `unit`. A truck's angles count whole turns, which mean nothing to a person."""
        if self.column == "trailer":
            values = values - math.tau * np.rint(values / math.tau)
        return values * self.factor

    def read(self, rows: Rows) -> Floats:
        """NaN where no sample came, since the row then repeats the last."""
        values = self.shown(rows[self.column])
        sampled = rows["sampled"] if "sampled" in (rows.dtype.names or ()) else True
        return np.where(sampled, values, np.nan)


def channels_of(profile: Profile | None, columns: Collection[str]) -> list[Channel]:
    """Without a profile, as in an imported log, the plant is a cart-pole with unknown limits."""
    if isinstance(profile, Truck):
        found = [
            Channel("x", "distance", "m"),
            Channel("y", "offset", "m"),
            Channel("trailer", "trailer", "°", _DEGREES),
            Channel("steer", "steering", "°", _DEGREES, profile.steer_limit_deg),
        ]
    else:
        limits = profile.limits if profile else None
        found = [
            Channel("x", "cart", "m", 1.0, limits.travel_m if limits else None),
            Channel("theta", "pole", "°", _DEGREES, limits.angle_deg if limits else None),
            Channel("force", "force", "N", 1.0, limits.force_n if limits else None),
            Channel("volts", "command", "V"),
        ]
    return [channel for channel in found if channel.column in columns]


def marks_of(rows: Rows, fault_before: int) -> dict[str, Floats]:
    """What charts shade, as 1 or 0 for each row."""
    faults, mode = np.append(fault_before, rows["fault"]), rows["mode"]
    marks = {
        "not armed": (mode != Mode.ARMED) & (mode != Mode.SWINGING),
        "swinging": mode == Mode.SWINGING,
        "missed": rows["missed"] | (rows["skipped"] > 0),
        "trip": (faults[:-1] == Fault.NONE) & ~np.isin(faults[1:], list(NOT_TRIPS)),
    }
    return {name: marks[name].astype(float) for name in MARKS}
