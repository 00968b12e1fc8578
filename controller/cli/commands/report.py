import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from controller.cli.options import Json, Overwrite, emit
from plant_sim.runtime.files import check_new, new_file


def _count(what: str) -> object:
    return Option(min=0, help=f"Exit with 3 beyond this many {what}.")


def _time(what: str) -> object:
    return Option(
        metavar="[QUANTILE=]US",
        help=f"The same for {what}: 200 limits p99; or max=5000, and so on.",
    )


def command(
    log: Annotated[Path, Argument(help="A log from `run --log`.")],
    html: Annotated[Path | None, Option(help="Also write one self-contained page here.")] = None,
    compare: Annotated[
        Path | None, Option(help="Another log: which run is better, and how surely?")
    ] = None,
    max_missed: Annotated[int | None, _count("missed ticks")] = None,
    max_trips: Annotated[int | None, _count("trips")] = None,
    max_alarms: Annotated[int | None, _count("alarms that the plant has changed")] = None,
    max_jitter_us: Annotated[list[str] | None, _time("jitter")] = None,
    max_step_us: Annotated[list[str] | None, _time("step time")] = None,
    max_latency_us: Annotated[list[str] | None, _time("latency")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Judge a log, or compare two. It gives costs, timing, trips, and why ticks were missed."""
    from controller.logs.reader import Log
    from controller.monitoring.comparison import Comparison
    from controller.monitoring.outcome import verdict_of
    from controller.monitoring.page import check_page_path, render
    from controller.monitoring.report import Report
    from controller.monitoring.summary import aligned, describe
    from controller.monitoring.thresholds import EXIT_CODE, Threshold, timing_threshold, violations
    from plant_sim.runtime.text import printable

    counts = {"missed": max_missed, "trips": max_trips, "plant_changes": max_alarms}
    times = {"jitter_us": max_jitter_us, "step_us": max_step_us, "latency_us": max_latency_us}
    limits = [Threshold(key, most) for key, most in counts.items() if most is not None]
    limits += [timing_threshold(key, text) for key, texts in times.items() for text in texts or ()]
    logs = [Log(path) for path in (log, compare) if path]
    if html:
        check_page_path(html)
        check_new(html, overwrite)

    reports = [Report(each, plotted=bool(html)) for each in logs]
    summaries = [report.summary() for report in reports]
    exceeded = violations(limits, summaries[0], logs[0].header.lockstep)
    if html:
        with new_file(html, overwrite) as scratch:
            scratch.write_text(render(reports, exceeded), "utf-8", "replace")

    texts = [
        "\n".join(
            [
                *[printable(str(report.log.path))] * bool(compare),
                *(verdict_of(report).lines() if report.timed else []),
                describe(summary),
                *report.remarks(),
            ]
        )
        for report, summary in zip(reports, summaries, strict=True)
    ]
    result = summaries[0] | ({"violations": exceeded} if limits else {})
    if compare:
        comparison = Comparison(*reports)
        result |= {"compare": summaries[1], "comparison": comparison.summary()}
        lines = [comparison.conclusion(), *comparison.cautions, *aligned(comparison.table())]
        texts.insert(0, "\n".join(lines))
    emit(result, as_json, "\n\n".join(texts))
    notices = logging.getLogger("upright")
    if as_json and not reports[0].timed:
        notices.info(reports[0].remarks()[0])
    for line in exceeded:
        notices.error(line)
    if exceeded:
        raise Exit(EXIT_CODE)
