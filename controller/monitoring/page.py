"""A report as one HTML page. Tables are written here; charts are data that report.js draws."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from controller.logs.blocks import SYNC
from controller.logs.quantiles import QUANTILES
from controller.logs.tally import Floats, Tally, log_edges_us
from controller.monitoring import markup
from controller.monitoring.assets import assemble, static
from controller.monitoring.channels import MARKS, Channel
from controller.monitoring.comparison import Comparison
from controller.monitoring.events import in_words, learning_curve, trial_rows
from controller.monitoring.markup import card, grid, note, table
from controller.monitoring.outcome import verdict_of
from controller.monitoring.report import ARMED_THETA, BEFORE_TRIP_S, Report, Trip, names_of
from controller.monitoring.summary import TIMINGS
from controller.monitoring.timing import KINDS, STAGE_NAMES
from plant_sim.errors import UprightError
from plant_sim.runtime.text import printable

MOST_EVENTS, MOST_MIXTURES = 500, 5
TRIP_POINTS = 600
_STAGE_LABELS = {name: name for name in STAGE_NAMES} | {"sample": "sample round trip"}
_ZOOM = "Drag sideways across a chart to zoom in, with a mouse or a finger."


def check_page_path(path: Path) -> None:
    """Not even --overwrite turns a log into a page."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(SYNC)) == SYNC:
                raise UprightError(f"{path} is a log; give --html another name")


def render(reports: Sequence[Report], violations: Sequence[str]) -> str:
    named, paired = dict(zip(names_of(reports), reports, strict=True)), len(reports) > 1
    title = escape(" against ".join(named))
    parts = [f"<header><h1>{title}</h1><span class=dim>upright report</span></header>"]
    parts += [note(line, "verdict bad problem") for line in violations]
    if paired:
        parts.append(_comparison(Comparison(*reports)))
    parts.append(grid(markup.verdict(verdict_of(r), f"{n}: " * paired) for n, r in named.items()))
    timed = {name: report for name, report in named.items() if len(report.spent)}
    parts.append(grid([card("Run", _facts(named)), card("Timing, µs", _timings(named, timed))]))
    parts.append(f"<p class='keys dim'><span>{_ZOOM}</span>{static('marks.html')}</p>")
    for name, report in named.items():
        parts += [f"<h1 class=part>{escape(name)}</h1>" * paired, _details(report)]
    if timed:
        budget_us = next(iter(timed.values())).header.period_s * 1e6
        parts.append("<h1 class=part>Both runs</h1>" * paired)
        parts.append(_spread("Step time", {n: r.spent for n, r in timed.items()}, budget_us))
        jitter = {n: r.timings["jitter_us"] for n, r in timed.items() if not r.header.lockstep}
        parts.append(_spread("Jitter", jitter, budget_us) if jitter else "")
    return assemble(title, "\n".join(parts), "zoom.js", "report.js").html


def _comparison(comparison: Comparison) -> str:
    head, *rows = comparison.table()
    cautions = "".join(note(f"Caution: {line}.", "caution") for line in comparison.cautions)
    figures = table(head, rows, "cards") if rows else ""
    heading = f"<h2>{markup.text(comparison.conclusion())}</h2>"
    return f"<div class=verdict>{heading}{cautions}{figures}</div>"


def _facts(named: dict[str, Report]) -> str:
    def facts(report: Report) -> dict[str, str]:
        header, summary = report.header, report.summary()

        def figure(key: str, form: str) -> str:
            return "–" if summary[key] is None or not report.timed else form.format(summary[key])

        return {
            "plant": f"{header.plant} on {header.link}",
            "first policy": header.policy_name or "–",
            "last policy": report.history.policy_name or "–",
            "began": header.created.replace("T", " "),
            "period": f"{header.period_s * 1e3:.4g} ms",
            "steps": f"{report.totals.steps:,}",
            "armed steps": figure("armed_steps", "{:,}"),
            "swing-ups": figure("swing_ups", "{:,}"),
            "mean cost while armed": figure("cost", "{:.4g}"),
            "force RMS while armed": figure("force_rms_n", "{:.3g} N"),
            "missed ticks": figure("missed", "{:,}"),
            "trips": figure("trips", "{:,}"),
            "filter interventions": figure("interventions", "{:,}"),
        }

    columns = [facts(report) for report in named.values()]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    return table(["", *named] if len(named) > 1 else [], rows, "names")


def _timings(named: dict[str, Report], timed: dict[str, Report]) -> str:
    rows = [
        [label + f", {name}" * (len(named) > 1), *_numbers(report.timings[key])]
        for key, label in TIMINGS.items()
        for name, report in timed.items()
    ]
    remarks = [
        note(f"{name}: {line}." if len(named) > 1 else f"{line[0].upper()}{line[1:]}.")
        for name, report in named.items()
        for line in report.remarks()
    ]
    return table(["", *QUANTILES], rows) * bool(rows) + "".join(remarks)


def _spread(what: str, tallies: dict[str, Tally], budget_us: float) -> str:
    most_us = max(budget_us, *(tally.quantiles()["max"] for tally in tallies.values()))

    def edges(per_decade: int) -> Floats:
        edges_us = log_edges_us(most_us, per_decade)
        return edges_us[sum(tally.at_most(3 * edges_us) for tally in tallies.values()) > 0]

    axes = {"xLabel": "µs", "logX": True, "logY": True, "budget": budget_us}
    coarse, fine = edges(8), edges(60)
    counts = {name: tally.histogram(coarse) for name, tally in tallies.items()}
    tails = {name: 1 - tally.at_most(fine) / len(tally) for name, tally in tallies.items()}
    return grid(
        [
            card(f"{what}: ticks in each bucket", _chart(coarse, counts, **axes, steps=True)),
            card(f"{what}: the share of ticks beyond each time", _chart(fine, tails, **axes)),
        ]
    )


def _details(report: Report) -> str:
    timeline, period_us = report.timeline, report.header.period_s * 1e6
    marks = {name: timeline.spans_of(name) for name in MARKS if name in timeline.names}
    parts = [_learning(report)]
    for channel in report.channels if timeline.names else []:
        if channel.column == "theta" and report.totals.swing_ups:
            all_round = channel._replace(label="pole all round", limit=None)
            parts.append(_band(report, all_round, marks))
            channel = channel._replace(column=ARMED_THETA, label="pole while armed")
        parts.append(_band(report, channel, marks))
    if "step_us" in timeline.names:
        worst = {label: timeline.extremes(key)[1] for key, label in TIMINGS.items()}
        options = {"logY": True, "ceiling": period_us, "height": 200, "marks": marks}
        parts += [
            card("The worst times, µs", _chart(timeline.times_s(), worst, **options)),
            grid([card("Budget by stage, µs", _budget(report)), _misses(report)]),
        ]
    if report.trips:
        heading = f"The {BEFORE_TRIP_S:g} s before each trip"
        trips = (_trip(report, trip, not number) for number, trip in enumerate(report.trips))
        parts.append(card(_listed(heading, len(report.trips), report.totals.trips), "".join(trips)))
    return "\n".join([*parts, _events(report)])


def _learning(report: Report) -> str:
    cards = []
    if trials := report.trials():
        head, *rows = trial_rows(trials)
        cards.append(card("Learning curve: relative cost", markup.chart(learning_curve(trials))))
        cards.append(card("Trials", table(head, rows[-MOST_EVENTS:], "scroll")))
    mixtures = [
        note(printable(name)) + markup.shares((steps / steps.sum()).tolist())
        for (name, _), steps in list(report.steps_by_expert.items())[-MOST_MIXTURES:]
    ]
    return grid(cards) + card("Experts' shares", "".join(mixtures)) * bool(mixtures)


def _band(report: Report, channel: Channel, marks: object) -> str:
    timeline = report.timeline
    least, most = timeline.extremes(channel.column)
    series = {"greatest": most, "least": least}
    if channel.column == "x" and "target" in timeline.names:
        target_m = timeline.extremes("target")[1]
        series |= {"target": target_m} if (abs(target_m) > 0).any() else {}
    chart = _chart(timeline.times_s(), series, band=True, limit=channel.limit, marks=marks)
    return card(_caption(channel), chart)


def _budget(report: Report) -> str:
    period_us, bars = report.header.period_s * 1e6, ""
    for quantile in "p50", "p99":
        shares = [tally.quantiles()[quantile] / period_us for tally in report.stages.values()]
        budget = f"the {period_us / 1e3:.4g} ms budget"
        bars += note(f"The stages' {quantile} add up to {sum(shares):.1%} of {budget}.")
        bars += markup.bar(shares)
    rows = [
        [_STAGE_LABELS[name], *_numbers(tally), f"{missed:,}"]
        for (name, tally), missed in zip(report.stages.items(), report.causes, strict=True)
    ]
    return table(["", *QUANTILES, "missed"], rows, "stages") + bars


def _misses(report: Report) -> str:
    rows = [
        [
            f"{miss.tick * report.header.period_s:,.3f} s",
            f"{miss.ticks:,}",
            KINDS[miss.kind],
            STAGE_NAMES[miss.stage],
            f"{miss.took_us:,.1f}",
        ]
        for miss in report.misses
    ]
    heading = _listed("Missed ticks", sum(m.ticks for m in report.misses), report.totals.missed)
    heads = ["from", "ticks", "what", "stage", "took, µs"]
    return card(heading, table(heads, rows, "scroll") if rows else note("None."))


def _trip(report: Report, trip: Trip, opened: bool) -> str:
    # Counted from the end, so that thinning keeps the tick that tripped.
    rows = trip.rows[:: -(1 + len(trip.rows) // TRIP_POINTS)][::-1]
    charts = []
    for channel in report.channels:
        series = {channel.label: channel.read(rows)}
        if (asked := f"{channel.column}_requested") in (rows.dtype.names or ()):
            series["requested"] = channel.shown(rows[asked])
        chart = _chart(rows["t"], series, limit=channel.limit)
        charts.append(f"<div><h2>{escape(_caption(channel))}</h2>{chart}</div>")
    return (
        f"<details{' open' * opened}><summary>{rows['t'][-1]:,.2f} s: {trip.fault}</summary>"
        f"<div class='grid narrow'>{''.join(charts)}</div></details>"
    )


def _events(report: Report) -> str:
    events = [*report.history.listed, *(change.event() for change in report.changes)]
    shown = sorted(events, key=lambda event: event.tick)[:MOST_EVENTS]
    listing = markup.events((e.tick * report.header.period_s, in_words(e)) for e in shown)
    return card(_listed("Events", len(shown), len(events)), listing) if shown else ""


def _chart(x: Floats, series: dict[str, Any], **options: object) -> str:
    ys = [[float(f"{value:.5g}") for value in y.tolist()] for y in series.values()]
    return markup.chart({"x": x.round(6).tolist(), "labels": list(series), "ys": ys} | options)


def _listed(heading: str, shown: int, total: int) -> str:
    return heading + f": the first {shown:,} of {total:,}" * (shown < total)


def _caption(channel: Channel) -> str:
    limit = f", limit ±{channel.limit:g}" if channel.limit else ""
    return f"{channel.label.capitalize()}, {channel.unit}{limit}"


def _numbers(tally: Tally) -> list[str]:
    return [f"{value:,.{int(value < 1000)}f}" for value in tally.quantiles().values()]
