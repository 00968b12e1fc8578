"""A replay's steps, played to the monitors as they pass."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from controller.daemon.status import STATUS_S, status_of
from controller.daemon.telemetry import Telemetry, telemetry_socket
from controller.logs.record import Record, layout_of
from controller.logs.totals import Totals
from controller.loop.replay import Replay, Step
from controller.safety.states import LIVE
from plant_sim.runtime.endpoints import claim, endpoint
from plant_sim.runtime.transport import Authenticator, new_context

# Time for waiting monitors to connect, and at the end to read what a disconnect would drop.
LEAD_S = 0.3


def published(
    steps: Iterable[Step],
    replay: Replay,
    speed: float,
    folder: Path,
    address: str | None,
    keys: Path | None = None,
) -> Iterator[Step]:
    """Publish the logged rows as the daemon did, at `speed` times the recorded pace."""
    with claim(folder), new_context() as context:
        socket, authenticator = telemetry_socket(context), Authenticator(context, keys)
        for place in filter(None, [endpoint(folder, "telemetry"), address]):
            authenticator.bind(socket, place)
        # A log of an older release is played with today's columns.
        profile = replay.controller.profile
        telemetry = Telemetry(socket, replace(replay.log.header, layout=layout_of(profile)))
        totals = Totals(profile)
        origin_s = status_s = None
        for step in steps:
            row = step.logged
            origin_s = origin_s or time.monotonic() + LEAD_S - row.t / speed
            _wait(origin_s + row.t / speed, authenticator)
            totals.count(_as_logged(step))
            if time.monotonic() >= (status_s or 0):
                status_s = time.monotonic() + STATUS_S
                telemetry.status(_status(replay, totals))
            for event in step.events:
                telemetry.note(event)
            telemetry.add(row)
            yield step
        telemetry.status(_status(replay, totals) | {"motor_off": True}, ended=True)
        time.sleep(LEAD_S)


def _status(replay: Replay, totals: Totals) -> dict[str, object]:
    controller, header = replay.controller, replay.log.header
    sample = controller.sample
    link = {
        "link": f"replay of {header.link}",
        "link_trouble": "" if sample else "no sample came",
        "motor_off": bool(sample and not sample.applied and controller.machine.mode not in LIVE),
    }
    return totals.counts() | status_of(controller, header) | link


def _as_logged(step: Step) -> Record:
    """What the totals need of a step, as the log has it: a replay may differ."""
    row = step.logged
    return Record(
        row.tick, state=(row.a, row.b, row.c, row.d), target=row.target, applied=row.action,
        mode=row.mode, fault=row.fault, missed=row.missed, skipped=row.skipped,
        filtered=row.filtered,
    )  # fmt: skip


def _wait(until_s: float, authenticator: Authenticator) -> None:
    """A monitor with keys is let in only when the authenticator is asked."""
    authenticator.serve()
    while (left_s := until_s - time.monotonic()) > 0:
        time.sleep(min(left_s, 0.01))
        authenticator.serve()
