"""The pieces of both pages, as HTML. Every text that they are given is escaped."""

import re
from collections.abc import Iterable, Sequence
from html import escape

import msgspec

from controller.monitoring.verdict import Verdict

COLOURS = 6  # of style.css, for series and slices
NEAR_BUDGET = 0.5
_COMMAND = re.compile(r"`((?:upright |ctl |--)[^`]*)`")


def text(words: str) -> str:
    """Messages quote a command in backticks, as for a terminal."""
    return _COMMAND.sub(r"<code>\1</code>", escape(words))


def verdict(found: Verdict, prefix: str = "") -> str:
    parts = [f"<h2>{text(prefix + found.lines()[0])}</h2>"]
    if budget := found.budget:
        tone = "bad" if budget.share >= 1 else "warn" if budget.share > NEAR_BUDGET else "s0"
        parts += [f"<div class=budget><p>{text(budget.text)}</p>{bar([budget.share], tone)}</div>"]
    parts += [f"<p class=problem>{text(problem)}</p>" for problem in found.problems]
    parts += [f"<p class=next>{text(found.advice)}</p>"]
    return f"<div class='verdict {found.level}'>{''.join(parts)}</div>"


def bar(shares: Iterable[float], tone: str = "") -> str:
    """Slices of a whole. What they leave of it stays empty, and any excess is cut off."""
    slices = (
        f'<i class={tone or f"s{at % COLOURS}"} style="width:{share:.1%}"></i>'
        for at, share in enumerate(shares)
    )
    return f"<div class=bar>{''.join(slices)}</div>"


def shares(values: Sequence[float]) -> str:
    keys = (
        f"<span class='key s{at % COLOURS}'>{at + 1}: {share:.0%}</span>"
        for at, share in enumerate(values)
    )
    return f"{bar(values)}<p class=keys>{''.join(keys)}</p>" if values else ""


def events(entries: Iterable[tuple[float, str]]) -> str:
    return table([], [[f"{t_s:,.2f} s", words] for t_s, words in entries], "words scroll")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], style: str = "") -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in cells) + "</tr>"

    head = f"<thead>{line(heads, 'th')}</thead>" * bool(heads)
    body = "".join(line(row, "td") for row in rows)
    return f"<div class='table {style}'><table>{head}<tbody>{body}</tbody></table></div>"


def chart(spec: dict[str, object]) -> str:
    """Data that report.js draws."""
    return f'<div class=chart data-chart="{escape(msgspec.json.encode(spec).decode())}"></div>'


def card(heading: str, html: str) -> str:
    return f"<section><h2>{text(heading)}</h2>{html}</section>"


def grid(cards: Iterable[str]) -> str:
    return f"<div class=grid>{''.join(cards)}</div>"


def note(words: str, tone: str = "dim") -> str:
    return f"<p class='{tone}'>{text(words)}</p>"
