"""The live page, and the data that it polls for."""

import msgspec
import numpy as np

from controller.logs.tally import log_edges_us
from controller.monitoring import markup
from controller.monitoring.assets import assemble, static
from controller.monitoring.channels import marks_of
from controller.monitoring.events import learning_curve, trial_rows
from controller.monitoring.live_run import Run
from controller.monitoring.server import Reply, Routes
from controller.monitoring.summary import TIMINGS
from controller.monitoring.timeline import spans
from controller.monitoring.watch import Watch
from controller.safety.states import Mode

TRACE_POINTS = 500


def routes(watch: Watch) -> Routes:
    body = static("monitor.html").replace("<!-- marks -->", static("marks.html"))
    page = assemble("upright monitor", body, "scene.js", "monitor.js")
    return {
        "/": lambda: Reply("text/html; charset=utf-8", page.html.encode(), page.policy),
        "/view.json": lambda: Reply("application/json", msgspec.json.encode(view(watch))),
    }


def view(watch: Watch) -> dict[str, object]:
    verdict = watch.verdict()
    found: dict[str, object] = {
        "level": verdict.level,
        "title": verdict.lines()[0],
        "verdict": markup.verdict(verdict),
    }
    if (run := watch.run) is None:
        return found
    recent = {label: run.recent(key) for key, label in TIMINGS.items()}
    spent_us, trials = run.recent_spent(), run.trials()
    edges_us = log_edges_us(max(run.period_s * 1e6, spent_us.quantiles()["max"]), 8)
    counts = [tally.histogram(edges_us).tolist() for tally in (spent_us, recent["jitter"])]
    head, *rows = trial_rows(trials[::-1])
    return found | {
        "run": run.status.run,
        "profile": run.status.profile,
        "facts": list(watch.facts().items()),
        "events": markup.events(run.events()),
        "channels": [channel._asdict() for channel in run.channels],
        "timings": {label: tally.quantiles() for label, tally in recent.items()},
        "histogram": [edges_us.tolist(), counts],
        "shares": markup.shares(run.shares()),
        "trials": markup.table(head, rows, "scroll") if trials else "",
        "curve": learning_curve(trials) if trials else None,
        "trace": _trace(run),
        "marks": _marks(run),
    }


def _trace(run: Run) -> dict[str, list[float]]:
    """The last seconds, thinned by tick number so that the points do not shimmer as they scroll."""
    stride = max(1, round(len(run.trace) / TRACE_POINTS))
    starts = np.flatnonzero(np.diff(run.trace["tick"] // stride, prepend=-1))
    rows = run.trace[starts]
    trace = {name: rows[name] for name in ("t", *run.status.profile.channels)}
    trace |= {channel.column: channel.read(rows) for channel in run.channels}
    trace["target"] = np.where(rows["target"].any(), rows["target"], np.nan)
    trace["step_us"] = np.maximum.reduceat(run.trace_spent_us, starts)
    rounded = {name: values.astype(float).round(5).tolist() for name, values in trace.items()}
    return rounded | {"swinging": (rows["mode"] == Mode.SWINGING).tolist()}


def _marks(run: Run) -> dict[str, list[list[float]]]:
    rows = run.trace
    marks = marks_of(rows, rows["fault"][0]) if len(rows) else {}
    return {name: spans(rows["t"], marked, run.period_s) for name, marked in marks.items()}
