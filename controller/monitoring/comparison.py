"""Which of two runs is better, on what, and how surely.

One tick is much like the next, so a run counts as ten samples: the means of its tenths.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from controller.logs.tally import Batches
from controller.monitoring.report import Report, names_of
from plant_sim.cost import prices_of
from plant_sim.profile import CartPole
from plant_sim.runtime.text import printable

BATCHES, LEAST_BATCH_S = 10, 2.0
CONFIDENCE = 0.95
MOST_CORRELATION = 0.8  # between neighbouring batches


class Mean(NamedTuple):
    value: float
    variance: float | None  # of `value`; None if the run is too short to tell


class Contrast(NamedTuple):
    """One measure in two runs. Less is better."""

    measure: str
    first: float
    second: float
    better: str | None = None  # "first" or "second", if that is sure to CONFIDENCE
    confidence: float | None = None  # that they differ; None if a run is too short to tell
    ratio: float | None = None  # first over second, and its range at CONFIDENCE
    ratio_low: float | None = None
    ratio_high: float | None = None


# Each of `Report.batches`: its name, how a mean is shown, and whether it counts rare events.
_MEASURES = {
    "cost": ("cost", "{:.4g}", False),
    "effort": ("mean square force", "{:.3g} N²", False),
    "trips": ("trips", "{:.3g} an hour", True),
    "missed": ("missed ticks", "{:.3%}", True),
    "filtered": ("filter interventions", "{:.3%}", True),
    "step_us": ("mean step time", "{:,.1f} µs", False),
}


class Comparison:
    def __init__(self, first: Report, second: Report) -> None:
        self._names = dict(zip(("first", "second"), names_of([first, second]), strict=True))
        self.cautions = _cautions(first, second)
        self.contrasts = [
            contrast(key, _mean(first, key), _mean(second, key))
            for key in _MEASURES
            if all(len(report.batches[key]) for report in (first, second))
            and (key != "cost" or _same_prices(first, second))
        ]

    def summary(self) -> dict[str, object]:
        measures = {each.measure: each._asdict() for each in self.contrasts}
        return {"conclusion": self.conclusion(), "cautions": self.cautions, **measures}

    def conclusion(self) -> str:
        wins = {
            name: [_MEASURES[each.measure][0] for each in self.contrasts if each.better == side]
            for side, name in self._names.items()
        }
        said = [f"{name} is better on {' and '.join(won)}" for name, won in wins.items() if won]
        if said:
            return f"{'; '.join(said)} (each at least {CONFIDENCE:.0%} sure)"
        if not self.contrasts:
            return "Nothing was measured in both logs"
        if all(each.confidence is None for each in self.contrasts):
            return f"Too little to compare: each run needs {BATCHES * LEAST_BATCH_S:g} s of ticks"
        return f"Neither run is better on anything, at {CONFIDENCE:.0%} confidence"

    def table(self) -> list[list[str]]:
        """With its head."""
        rows = [["", *self._names.values(), f"ratio ({CONFIDENCE:.0%} range)", "better"]]
        for each in self.contrasts:
            label, form, _ = _MEASURES[each.measure]
            ratio = "–" if each.ratio is None else f"{each.ratio:.3g}"
            if each.ratio_high is not None:
                ratio += f" ({each.ratio_low:.3g} to {each.ratio_high:.3g})"
            better = "too short to tell" if each.confidence is None else "no clear difference"
            if each.better and each.confidence:
                better = f"{self._names[each.better]}, {min(each.confidence, 0.999):.1%} sure"
            rows.append([label, form.format(each.first), form.format(each.second), ratio, better])
        return rows


def mean_of(batches: Batches, rare: bool = False) -> Mean:
    """What correlation is left between neighbouring batches widens the variance."""
    means = batches.means(BATCHES)
    off = means - means.mean()
    spread = float(off @ off)
    correlation = np.clip(off[1:] @ off[:-1] / spread, 0, MOST_CORRELATION) if spread else 0.0
    variance = spread / (BATCHES - 1) / BATCHES * (1 + correlation) / (1 - correlation)
    # A few events can fall evenly by chance, but their count is no surer than Poisson's.
    return Mean(batches.mean, max(float(variance), rare * batches.mean / len(batches)))


def contrast(measure: str, first: Mean, second: Mean) -> Contrast:
    """Welch's test of the difference, and Fieller's range for the ratio, which agrees with it."""
    (a, a_variance), (b, b_variance) = first, second
    found = Contrast(measure, a, b, ratio=a / b if b else None)
    if a_variance is None or b_variance is None:
        return found
    variance = a_variance + b_variance
    if not variance:
        return found._replace(better=_lesser(a, b), confidence=float(a != b))
    freedom = (BATCHES - 1) * variance**2 / (a_variance**2 + b_variance**2)
    confidence = float(2 * stdtr(freedom, abs(a - b) / math.sqrt(variance)) - 1)
    better = _lesser(a, b) if confidence >= CONFIDENCE else None
    found = found._replace(better=better, confidence=confidence)
    t_squared = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) ** 2
    divisor = b**2 - t_squared * b_variance
    if divisor <= 0:  # The second may be zero, and the ratio anything.
        return found
    reach = math.sqrt(t_squared * (a**2 * b_variance + a_variance * divisor))
    return found._replace(
        ratio_low=max(0.0, a * b - reach) / divisor, ratio_high=(a * b + reach) / divisor
    )


def _lesser(first: float, second: float) -> str | None:
    return "first" if first < second else "second" if second < first else None


def _mean(report: Report, key: str) -> Mean:
    batches, period_s = report.batches[key], report.header.period_s
    scale = 3600 / period_s if key == "trips" else 1.0
    if len(batches) < BATCHES * LEAST_BATCH_S / period_s:
        return Mean(batches.mean * scale, None)
    value, variance = mean_of(batches, _MEASURES[key][2])
    return Mean(value * scale, variance and variance * scale**2)


def _same_prices(*reports: Report) -> bool:
    profiles = [report.header.profile for report in reports]
    return len({prices_of(each) if isinstance(each, CartPole) else None for each in profiles}) == 1


def _cautions(first: Report, second: Report) -> list[str]:
    settings = {"plant": "plant", "link": "link", "period_s": "period", "explore": "exploration"}
    differing = [
        f"{label} ({ours} against {theirs})"
        for key, label in settings.items()
        if (ours := getattr(first.header, key)) != (theirs := getattr(second.header, key))
    ]
    cautions = [printable(f"the runs differ in {', '.join(differing)}")] * bool(differing)
    unlike = "their profiles price the cost differently, so it is not compared"
    costed = all(len(report.batches["cost"]) for report in (first, second))
    return cautions + [unlike] * (costed and not _same_prices(first, second))
