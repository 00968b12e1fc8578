"""A board's readings as a recording and as a log. Counts and duties outlast any one profile."""

import math
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import numpy as np

from controller.logs.blocks import Header
from controller.logs.writer import write_log
from controller.recordings.recording import FIELDS, Recording, volts_of
from hil.packets import FULL_SCALE, Reading
from hil.units import Units, Zero
from plant_sim.profile import CartPole

GAP_PERIODS = 1.5


def recording_of(spells: Sequence[Sequence[Reading]], profile: CartPole, zero: Zero) -> Recording:
    """Each reading gives a row, with the force that the next one echoes."""
    units, motor = Units(profile), profile.motor
    pairs = [pair for spell in spells for pair in pairwise(spell)]
    rows = np.zeros(len(pairs), FIELDS)
    poses = np.array([units.pose(now.cart, now.pole, zero) for now, _ in pairs])
    rows["x"], rows["theta"] = poses[:, 0], (poses[:, 1] + math.pi) % math.tau - math.pi
    applied = np.array([echo.applied for _, echo in pairs])
    if profile.ramped:
        rows["force"] = applied * units.force(1)
    else:
        volts = applied * motor.sign * motor.supply_v / FULL_SCALE
        rows["force"] = motor.force_n(volts)
        rows["idle_v"] = np.where(rows["force"], 0.0, volts)
    rows["latency_s"] = [echo.latency_us / 1e6 for _, echo in pairs]
    times_us = np.array([now.time_us for now, _ in pairs])
    steps_s = np.diff(times_us, prepend=times_us[0]) % 2**32 / 1e6
    starts = (steps_s == 0) | (steps_s > GAP_PERIODS * profile.period_s)
    rows["t"] = np.cumsum(np.where(starts, 1.0, steps_s)) - 1.0
    rows["row"] = np.cumsum(1 + starts)
    return rows


def seconds_of(spell: Sequence[Reading]) -> float:
    return (spell[-1].time_us - spell[0].time_us) % 2**32 / 1e6 if spell else 0.0


def driven_s(spell: Sequence[Reading]) -> float:
    """From the first force to the last."""
    driven = [reading for reading in spell if reading.applied]
    return seconds_of(driven)


def save_log(path: Path, spell: Sequence[Reading], profile: CartPole, zero: Zero) -> None:
    """As `import` would write it; in volts where the motor's newtons are not known yet."""
    rows = recording_of([spell], profile, zero)
    steps_s = np.diff(rows["t"], prepend=-profile.period_s)
    columns = {
        "t": rows["t"],
        "x": rows["x"],
        "x_dot": np.diff(rows["x"], prepend=rows["x"][0]) / steps_s,
        "theta": rows["theta"],
        "theta_dot": np.diff(np.unwrap(rows["theta"]), prepend=rows["theta"][0]) / steps_s,
    }
    if profile.ramped:
        columns["force"] = rows["force"]
    else:
        columns["volts"] = volts_of(rows, profile.motor)
    layout = (*((name, "<f8") for name in columns), ("episode", "<u4"))
    episodes = np.cumsum(np.diff(rows["row"], prepend=-1) != 1)
    header = Header(
        run=secrets.randbits(31),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        plant=profile.name,
        period_s=profile.period_s,
        layout=layout,
        link="commission",
    )
    table = np.rec.fromarrays([*columns.values(), episodes], dtype=list(layout))
    write_log(path, header, np.asarray(table))
