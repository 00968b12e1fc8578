"""The live view in a terminal. It fits 80 columns and 24 lines."""

import math
import textwrap

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from controller.monitoring.channels import Channel
from controller.monitoring.summary import TIMINGS, quantile_table
from controller.monitoring.watch import Watch

LINES, GAUGE_CELLS = 24, 41
NEAR_LIMIT = 0.8
_BADGES = {
    "good": ("HEALTHY", "green"),
    "bad": ("TROUBLE", "red"),
    "idle": ("IDLE", "blue"),
    "ended": ("ENDED", "blue"),
    "stale": ("STALE", "yellow"),
    "waiting": ("WAITING", "yellow"),
}


def screen(watch: Watch) -> RenderableType:
    """Everything is `Text`, so that no name is ever read as markup."""
    verdict = watch.verdict()
    word, colour = _BADGES[verdict.level]
    doing, *rest = verdict.lines()
    lines = [part for line in rest for part in textwrap.wrap(line, 70)]
    banner = Table.grid(padding=(0, 1))
    banner.add_column(width=9)
    banner.add_column(width=70, no_wrap=True)
    banner.add_row(Text(f" {word:7} ", f"bold reverse {colour}"), Text(doing, f"bold {colour}"))
    banner.add_row(Text(), Text("\n".join(lines)))
    if (run := watch.run) is None:
        return banner

    facts = Table.grid(padding=(0, 1))
    for width in 7, 29, 7, 33:
        facts.add_column(width=width, no_wrap=True, style="bold" if width < 10 else "")
    cells = [Text(text) for pair in watch.facts().items() for text in pair]
    for at in range(0, len(cells), 4):
        facts.add_row(*cells[at : at + 4])

    values, shares = run.values(), " ".join(f"{share:4.0%}" for share in run.shares())
    recent = {label: run.recent(key).quantiles() for key, label in TIMINGS.items()}
    head, *rows = quantile_table("µs, 1 min", recent)
    body = Table.grid()
    body.add_column(no_wrap=True, style="" if watch.live else "dim")
    parts: list[RenderableType] = [
        *(_gauge(channel, values[channel.column], run.swinging) for channel in run.channels),
        *[Text.assemble(("experts  ", "bold"), shares)] * bool(shares),
        Text(head, "bold"),
        *map(Text, rows),
        Text(),
        *(Text(f"{t_s:10,.2f} s  {text}") for t_s, text in run.events()),
    ]
    body.add_row(facts)
    for part in parts[: max(0, LINES - 2 - len(lines) - facts.row_count)]:
        body.add_row(part)
    return Group(banner, Text(), body)


def one_line(watch: Watch) -> str:
    """The view for a pipe or a file."""
    verdict = watch.verdict()
    parts = [_BADGES[verdict.level][0], *verdict.lines()]
    if watch.live:
        parts += [watch.facts()[label] for label in ("mode", "ticks", "safety")]
    return "  ".join(parts)


def _gauge(channel: Channel, value: float, swinging: bool) -> Text:
    reading = "no sample" if math.isnan(value) else f"{value:+z9.3f} {channel.unit:2}"
    text = Text.assemble((f"{channel.label:9}", "bold"), reading)
    if not channel.limit or not math.isfinite(value):
        return text
    all_round = swinging and channel.column == "theta"
    limit = 180 if all_round else channel.limit
    share = max(-1.0, min(1.0, value / limit))
    cell = round((share + 1) / 2 * (GAUGE_CELLS - 1))
    scale = "┼".center(GAUGE_CELLS, "─")
    colour = "red" if abs(share) == 1 else "yellow" if abs(share) > NEAR_LIMIT else "green"
    dot = "●", "cyan" if all_round else colour
    return Text.assemble(text, " ├", scale[:cell], dot, scale[cell + 1 :], f"┤ ±{limit:g}")
