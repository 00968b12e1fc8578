"""Limits on a report's figures, which set its exit code."""

import math
from typing import Any, NamedTuple

from controller.logs.quantiles import QUANTILES
from controller.monitoring.summary import TIMINGS
from plant_sim.errors import UprightError

EXIT_CODE = 3
DEFAULT_QUANTILE = "p99"


class Threshold(NamedTuple):
    key: str  # of the summary
    most: float
    quantile: str = ""


def timing_threshold(key: str, text: str) -> Threshold:
    """From `200`, which limits p99, or `max=5000`."""
    name, _, number = text.rpartition("=")
    name = name.strip().lower() or DEFAULT_QUANTILE
    try:
        most = float(number)
    except ValueError:
        most = math.nan
    if name not in QUANTILES or not 0 <= most < math.inf:
        raise UprightError(
            f"bad --max-{key.replace('_', '-')} {text!r}; write microseconds, as in 200 or "
            f"max=5000, for one of {', '.join(QUANTILES)}"
        )
    return Threshold(key, most, name)


def violations(thresholds: list[Threshold], summary: dict[str, Any], lockstep: bool) -> list[str]:
    """A line for each threshold that is exceeded, or that this log cannot show to be met."""
    found = []
    if thresholds and (summary["log"]["state"] != "ok" or not summary["steps"]):
        found.append("the log is empty or incomplete, so it cannot show that the limits were met")
    timed = summary["jitter_us"]["max"] is not None
    for key, most, quantile in thresholds:
        if quantile:
            label, value, unit = f"{TIMINGS[key]} {quantile}", summary[key][quantile], " µs"
        elif key == "plant_changes":
            label, value, unit = "alarms", sum(change["raised"] for change in summary[key]), ""
        else:
            label, value, unit = key, summary[key], ""
        if not timed or (lockstep and key == "jitter_us"):
            found.append(f"{label}: not measured in this log")
        elif value > most:
            shown = math.ceil(value * 10) / 10  # upward, so that it never equals the limit
            found.append(f"{label}: {shown:,.10g}{unit} is over the limit of {most:,.10g}{unit}")
    return found
