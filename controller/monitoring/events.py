"""Events in a person's words, and the learning curve that a run's trials draw."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from controller.logs.blocks import Event
from plant_sim.runtime.text import printable

_WORDS = {
    "arm": "asked to arm {}",
    "candidate": "trying {}",
    "demote": "the backup took over: {}",
    "disarm": "{}",
    "load": "loaded {}",
    "plant": "a {} plant connected",
    "refit": "took the refitted profile {}",
    "revoked": "no longer recovers unattended: {}",
    "swing-up": "swings up with {}",
    "target": "target set to {} m",
    "trial": "tried {}",
}
# Logs hold a trial's result as the sentence of `controller.loop.trial.Report.describe`.
_OUTCOME = re.compile(r"(.*): (better|undecided|worse|dropped|interrupted)\b")
_RATIO = re.compile(r"; ([\d.]+) times the incumbent's cost.* at most (\S+) ")


class Tried(NamedTuple):
    t_s: float
    name: str
    outcome: str
    ratio: float | None  # of its cost to the incumbent's
    ratio_high: float | None
    incumbent: float  # its cost, as a multiple of that of the last policy that won no trial
    promoted: bool = False


def in_words(event: Event) -> str:
    if (event.name, event.detail) == ("fault", "stop"):
        return "stopped by the operator"
    form = _WORDS.get(event.name, "")
    text = form.format(event.detail) or ": ".join(filter(None, [event.name, event.detail]))
    return printable(text).strip()


def trials_of(events: Iterable[Event], period_s: float) -> list[Tried]:
    """From a run's trials and loads. A candidate that is loaded after it has won is promoted."""
    trials: list[Tried] = []
    cost = 1.0
    for event in events:
        last = trials[-1] if trials and not trials[-1].promoted else None
        if event.name == "trial" and (said := _OUTCOME.match(event.detail)):
            figures = _RATIO.search(event.detail, said.end())
            ratio, high = map(float, figures.groups()) if figures else (None, None)
            trials.append(Tried(event.tick * period_s, said[1], said[2], ratio, high, cost))
        elif event.name == "load":
            cost = 1.0
            if last and last.ratio and (last.name, last.outcome) == (event.detail, "better"):
                cost, trials[-1] = last.incumbent * last.ratio, last._replace(promoted=True)
    return trials


def learning_curve(trials: list[Tried]) -> dict[str, Any]:
    """A chart by trial: what each candidate cost, and the policy in control after it."""
    tried = [trial.ratio and trial.incumbent * trial.ratio for trial in trials]
    kept = [cost if t.promoted else t.incumbent for t, cost in zip(trials, tried, strict=True)]
    return {
        "x": list(range(len(trials) + 1)),
        "xLabel": "trial",
        "labels": ["in control", "candidate"],
        "ys": [[trials[0].incumbent, *kept], [None, *tried]],
        "curve": True,
    }


def trial_rows(trials: list[Tried]) -> list[list[str]]:
    """A table, with its head."""
    return [["time", "candidate", "outcome", "cost ratio", "at most"]] + [
        [
            f"{trial.t_s:,.0f} s",
            printable(trial.name),
            "promoted" if trial.promoted else trial.outcome,
            *(
                "–" if value is None else f"{value:.3g}"
                for value in (trial.ratio, trial.ratio_high)
            ),
        ]
        for trial in trials
    ]
