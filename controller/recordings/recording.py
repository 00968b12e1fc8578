"""What a rig measured and what drove it, in one form for `run` logs and imported ones."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from controller.logs.blocks import Header
from controller.logs.progress import tracked
from controller.logs.reader import Log, Rows
from controller.recordings.importing import GAP_PERIODS
from controller.safety.states import Fault, Mode
from hil.units import Units
from plant_sim.errors import UprightError
from plant_sim.profile import CartPole, Motor
from plant_sim.profile_file import cart_pole

Recording = NDArray[np.void]
"""Rows of FIELDS. A stretch is a run of rows over which the force is known throughout."""
Mask = NDArray[np.bool_]

FIELDS = np.dtype(
    [
        ("row", "i8"),  # consecutive within a stretch, and never across two
        ("t", "f8"),  # increasing across stretches and logs too
        ("logged_s", "f8"),  # on its own log's clock, for telling people where
        *((name, "f8") for name in CartPole.channels),  # velocities are rough, unless `exact`
        ("force", "f8"),  # as applied, from `latency_s` after `t`
        ("idle_v", "f8"),  # a command within the profile's dead band, which `force` shows as 0
        ("latency_s", "f8"),
        ("missed", "?"),
        ("failed", "?"),
        ("exact", "?"),
    ]
)
# An encoder has been wrong for a while by the time that it is declared broken.
SUSPECT_S = 1.0
# Data is sampled and held out in blocks of this length, so that each can be fitted alone.
BLOCK_S = 2.0
HELD_OUT_EVERY = 5
SAMPLE_S, SAMPLE_ROWS = 240.0, 240_000  # whichever is less
SERVO_COMMANDS = ("speed", "acceleration")
_LOG_NAME = re.compile(r"[^.].*\.log(\.[0-9]+)?")


class _Reread(Log):
    """A log that is read several times, and reports its damage once."""

    _reported = False

    def loss(self) -> str:
        first, self._reported = not self._reported, True
        return super().loss() * first


def read(logs: Sequence[Log], profile: CartPole | None, doing: str) -> Iterator[Recording]:
    """The usable rows, a chunk at a time, as `profile` would have measured and driven them.

    With no profile, volts are left as they are.
    """
    row, t_s = 0, 0.0
    for log, rows in _once(tracked(logs, doing)):
        ours = not is_foreign(log)
        part, starts = _own(rows) if ours else _imported(rows, command_of(log), profile)
        if not len(part):
            continue
        if profile:
            # An export does not say which offset was removed; that of its rig's profile, then.
            then = log.header.profile or (profile if ours else None)
            removed_deg = then.sensors.angle_offset_deg if isinstance(then, CartPole) else 0.0
            part["theta"] += np.radians(removed_deg - profile.sensors.angle_offset_deg)
            if isinstance(then, CartPole) and (then.ramped or profile.ramped):
                if then.ramped != profile.ramped:
                    raise UprightError(f"log {log.path} and the profile differ in motor.command")
                part["force"] *= abs(Units(profile).force(1) / Units(then).force(1))
            elif isinstance(then, CartPole) and then.motor != profile.motor:
                # The rig was sent a duty. The newtons were only what the profile made of it.
                duty = then.motor.volts(part["force"]) / then.motor.supply_v
                _drive(part, duty * profile.motor.supply_v, profile.motor)
        part["logged_s"] = part["t"]
        steps_s = np.diff(part["t"], prepend=np.inf)
        starts |= (steps_s <= 0) | (steps_s > GAP_PERIODS * log.header.period_s)
        part["row"] = row + np.cumsum(1 + starts) - 2
        part["t"] = t_s + np.cumsum(np.where(starts, 1.0, steps_s))
        row, t_s = part["row"][-1] + 2, part["t"][-1]
        yield part


def sample(parts: Iterable[Recording], period_s: float) -> Recording:
    """All of a short recording, or blocks spread evenly over a long one, in bounded memory."""
    kept, stride = np.empty(0, FIELDS), 1
    for part in parts:
        kept = np.concatenate([kept, part[_blocks(part, period_s) % stride == 0]])
        while len(kept) > min(SAMPLE_S / period_s, SAMPLE_ROWS):
            stride *= 2
            kept = kept[_blocks(kept, period_s) % stride == 0]
    return kept


def held_out(recording: Recording, period_s: float) -> Mask:
    """The rows that no learner sees."""
    return _blocks(recording, period_s) % HELD_OUT_EVERY == HELD_OUT_EVERY // 2


def volts_of(recording: Recording, motor: Motor) -> NDArray[np.float64]:
    """The commands as the driver got them, if `motor` is that of the profile they were read by."""
    return np.asarray(motor.volts(recording["force"]) + recording["idle_v"])


def cuts(recording: Recording) -> Mask:
    """True at the first row of each stretch."""
    return np.diff(recording["row"], prepend=-2) != 1


def unbroken(recording: Recording, before: int, after: int) -> NDArray[np.intp]:
    """The rows that have so many others before and after them in their stretch."""
    at = np.arange(before, len(recording) - after)
    return at[recording["row"][at + after] - recording["row"][at - before] == before + after]


def logs_in(paths: Sequence[Path]) -> list[Path]:
    """`paths`, with each folder replaced by the logs and segments in it."""
    found = []
    for path in paths:
        inside = [path]
        if path.is_dir():
            inside = sorted(each for each in path.iterdir() if _LOG_NAME.fullmatch(each.name))
        if not inside:
            raise UprightError(f"{path} holds no *.log file; record one with `upright run --log`")
        found += inside
    return found


def open_logs(paths: Sequence[Path], purpose: str, out: Path | None) -> list[Log]:
    """Refuses logs that are not all of one cart-pole at one period, or that `out` would replace.

    A file that is given twice, or that continues another, is opened once.
    """
    logs: list[Log] = []
    seen: set[Path] = set()
    for path in paths:
        if path.resolve() not in seen:
            logs.append(_Reread(path))
            seen |= {segment.resolve() for segment in logs[-1].segments}
    later = {segment.resolve() for log in logs for segment in log.segments[1:]}
    logs = [log for log in logs if log.path.resolve() not in later]
    first = logs[0]
    for log in logs:
        header = log.header
        if header.profile:
            cart_pole(header.profile, purpose)
        elif not {"t", "episode", *CartPole.channels} <= set(log.dtype.names or ()):
            raise UprightError(f"log {log.path} is not of a cart-pole; {purpose} needs one")
        if header.period_s != first.header.period_s:
            raise UprightError(
                f"log {log.path} has a period of {1e3 * header.period_s:g} ms and {first.path} of "
                f"{1e3 * first.header.period_s:g} ms; use logs of one period"
            )
        if header.plant != first.header.plant or command_of(log) != command_of(first):
            raise UprightError(
                f"log {log.path} is of plant {_plant(log)} and {first.path} of {_plant(first)}; "
                "use logs of one plant"
            )
    if out and out.resolve() in seen:
        raise UprightError(f"{out} is one of the logs; choose another name")
    return logs


def command_of(log: Log) -> str:
    """What the rig was told: its duty, speed, acceleration, volts or force."""
    names = log.dtype.names or ()
    return next((name for name in ("duty", *SERVO_COMMANDS, "volts") if name in names), "force")


def is_foreign(log: Log) -> bool:
    """Whether another program recorded it, so that nothing marks the rows under control."""
    return "raw_x" not in (log.dtype.names or ())


def driven_by(recording: Recording, motor: Motor) -> Recording:
    """A recording that was read with no profile, its commands taken for this motor's volts."""
    driven = recording.copy()
    _drive(driven, recording["force"], motor)
    return driven


def _plant(log: Log) -> str:
    command = command_of(log)
    return log.header.plant + f" (in {command})" * (command != "force")


def _blocks(recording: Recording, period_s: float) -> NDArray[np.int64]:
    return recording["row"] // round(BLOCK_S / period_s)


def _once(chunks: Iterable[tuple[Log, Rows]]) -> Iterator[tuple[Log, Rows]]:
    """Leaves out the rows that a copy of a log, or of some of its segments, has already given."""
    spans: dict[Header, list[NDArray[np.int64]]] = {}
    digests: dict[bytes, Log] = {}
    for log, rows in chunks:
        if "tick" not in (rows.dtype.names or ()):
            # Each import makes a new header, so only the content tells.
            if digests.setdefault(hashlib.sha256(rows.tobytes()).digest(), log) is log:
                yield log, rows
            continue
        ticks, earlier = rows["tick"], spans.setdefault(log.header, [])
        new = np.ones(len(rows), bool)
        for edges in earlier:
            if edges[0] <= ticks[-1] and ticks[0] < edges[-1]:
                new &= np.searchsorted(edges, ticks, "right") % 2 == 0
        # Where each run of consecutive ticks starts and stops, in turn.
        gaps = np.flatnonzero(np.diff(ticks) != 1)
        earlier.append(np.sort(np.r_[ticks[0], ticks[gaps] + 1, ticks[gaps + 1], ticks[-1] + 1]))
        if new.any():
            yield log, rows if new.all() else rows[new]


def _drive(part: Recording, volts: NDArray[np.float64], motor: Motor) -> None:
    part["force"] = motor.force_n(volts)
    part["idle_v"] = np.where(part["force"], 0.0, volts)


def _imported(rows: Rows, command: str, profile: CartPole | None) -> tuple[Recording, Mask]:
    part = np.zeros(len(rows), FIELDS)
    for name in ("t", *CartPole.channels):
        part[name] = rows[name]
    if command in SERVO_COMMANDS and profile:
        raise UprightError(
            f"the log's command is the cart's {command}, which no profile's motor takes; it can "
            "only be fitted by `upright identify` with no --plant"
        )
    volts = command in ("volts", "duty")
    if volts and profile and profile.ramped:
        raise UprightError(
            f"the log's command is in {command}, and the profile's is an acceleration; set "
            'motor.command to "voltage" to fit it'
        )
    part["force"] = rows["volts" if volts else "force"]
    if volts and profile:
        sent_v = rows["duty"] * profile.motor.supply_v if command == "duty" else rows["volts"]
        _drive(part, sent_v, profile.motor)
    if command == "speed":
        # A step in speed is a pulse of force around that instant, not after it.
        part["latency_s"] = -np.median(np.diff(rows["t"], prepend=0)) / 2
    return part, np.diff(rows["episode"], prepend=0) != 0


def _own(rows: Rows) -> tuple[Recording, Mask]:
    """Armed rows, and the one in which a failure is seen. Any other end only truncates."""
    usable = rows["sampled"] & ((rows["mode"] == Mode.ARMED) | rows["failed"])
    broken = (rows["fault"] == Fault.ENCODER).astype(int)
    for end in np.flatnonzero(np.diff(broken, prepend=0) > 0):
        usable[np.searchsorted(rows["t"], rows["t"][end] - SUSPECT_S) : end] = False
    at = np.flatnonzero(usable)

    def column(name: str) -> NDArray[np.float64]:
        return rows[name][at]

    part = np.zeros(len(at), FIELDS)
    part["t"], part["force"], part["missed"] = column("t_plant"), column("force"), column("missed")
    part["latency_s"] = np.nan_to_num(column("latency_us")) / 1e6
    part["exact"] = ~np.isnan(column("raw_x_dot"))
    part["failed"] = column("failed")
    for name in CartPole.channels:
        raw = column(f"raw_{name}")
        part[name] = np.where(np.isnan(raw), column(name), raw)
    part["theta"] -= 2 * np.pi * np.rint(part["theta"] / (2 * np.pi))
    return part, np.diff(column("episode"), prepend=0) != 0
