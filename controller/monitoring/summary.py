"""A run's totals and status as text, for `run`, `ctl`, `report` and `monitor`."""

from typing import Any

from controller.logs.quantiles import QUANTILES
from plant_sim.runtime.text import printable

TIMINGS = {"step_us": "step time", "latency_us": "latency", "jitter_us": "jitter"}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def describe(totals: dict[str, Any]) -> str:
    if totals["jitter_us"]["max"] is None:
        return counted(totals["steps"], "step")
    counts = f"{counted(totals['steps'], 'step')}, {totals['missed']:,} missed, {_safety(totals)}"
    rows = {label: totals[key] for key, label in TIMINGS.items()}
    effort = f"{counted(totals['armed_steps'], 'step')} armed"
    if totals["cost"] is not None:
        effort += ", at a mean cost of {cost:.4g} and {force_rms_n:.3g} N RMS"
    if totals["swing_ups"]:
        effort += "; swing-ups: {swing_ups:,}"
    lines = [counts, effort.format(**totals)]
    return "\n".join(lines + quantile_table("µs", rows))


def describe_status(status: dict[str, Any]) -> str:
    state = ": ".join(filter(None, [status["state"], status["fault"], status["fault_detail"]]))
    if status["arming"]:
        state += ", and will arm when it can"
    if status.get("unattended"):  # An older daemon's status has nothing on swing-ups.
        state += "; it recovers unattended"
    log, swing_up = status["log"], status.get("swing_up")
    lines = {
        "state": state,
        "to arm": status["obstacle"],
        "revoked": status.get("revoked"),
        "plant": f"{status['plant']} on {status['link']}",
        "link": status["link_trouble"],
        "policy": " because ".join(filter(None, [status["policy"], status["demoted"]])),
        "shadow": status["shadow"],
        "doing": status.get("experiment"),
        "swings": swing_up and f"{status['swing_ups']} caught, by {swing_up}",
        "ticks": f"{status['steps']:,} run, {status['missed']:,} missed, {_safety(status)}",
        "log": log["state"] + f", {counted(log['lost'], 'row')} lost" * bool(log["lost"]),
    }
    return "\n".join(f"{name:8}{printable(text)}" for name, text in lines.items() if text)


def _safety(totals: dict[str, Any]) -> str:
    return f"{counted(totals['trips'], 'trip')}, {totals['interventions']:,} filtered"


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def quantile_table(corner: str, rows: dict[str, dict[str, float]]) -> list[str]:
    return [
        f"{corner:10}" + "".join(f" {name:>11}" for name in QUANTILES),
        *(
            f"{label:10}" + "".join(f" {values[name]:11,.1f}" for name in QUANTILES)
            for label, values in rows.items()
        ),
    ]
