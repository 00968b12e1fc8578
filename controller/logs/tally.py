"""A stream's exact quantiles, and the means of its stretches, in memory that levels off."""

import numpy as np
from numpy.typing import NDArray

from controller.logs.quantiles import QUANTILES

Floats = NDArray[np.floating]
MERGE_AT = 1 << 19
MOST_MARKS = 2048


class Tally:
    """Times are whole nanoseconds, so they repeat: each value is kept once, with its count."""

    def __init__(self, values: Floats | None = None) -> None:
        self._values, self._counts = np.zeros(0), np.zeros(0, int)
        self._waiting: list[Floats] = []
        self._waiting_count = 0
        if values is not None:
            self.add(values)

    def add(self, values: Floats) -> None:
        """Values that are not finite were not measured, and are left out."""
        self._waiting.append(values[np.isfinite(values)])
        self._waiting_count += len(values)
        if self._waiting_count > max(MERGE_AT, len(self._values)):
            self._merge()

    def __len__(self) -> int:
        self._merge()
        return int(self._counts.sum())

    def quantiles(self) -> dict[str, float]:
        """As `numpy.quantile` of every value; zeros if there are none, as `run` has it."""
        if not len(self):
            return dict.fromkeys(QUANTILES, 0.0)
        ends, found = np.cumsum(self._counts), {}
        for name, share in QUANTILES.items():
            rank, fraction = divmod((ends[-1] - 1) * share, 1)
            pair = self._values[np.searchsorted(ends, [rank, rank + (fraction > 0)], "right")]
            found[name] = float(np.quantile(pair, fraction))
        return found

    def at_most(self, edges: Floats) -> NDArray[np.integer]:
        """How many values are no greater than each edge."""
        self._merge()
        ends = np.concatenate([[0], np.cumsum(self._counts)])
        return ends[np.searchsorted(self._values, edges, "right")]

    def histogram(self, edges: Floats) -> NDArray[np.integer]:
        """The count in the bucket that ends at each edge. The first bucket also takes all below."""
        return np.diff(self.at_most(edges[1:]), prepend=[0, 0])

    def _merge(self) -> None:
        if not self._waiting:
            return
        fresh, counts = np.unique(np.concatenate(self._waiting), return_counts=True)
        self._waiting, self._waiting_count = [], 0
        at = np.searchsorted(self._values, fresh)
        known = np.append(self._values, np.inf)[at] == fresh
        self._counts[at[known]] += counts[known]
        self._values = np.insert(self._values, at[~known], fresh[~known])
        self._counts = np.insert(self._counts, at[~known], counts[~known])


class Batches:
    """Keeps the running sum at evenly spaced marks, whose spacing doubles as the stream grows."""

    def __init__(self) -> None:
        self._sums, self._stride = np.zeros(1), 1
        self._count, self._total = 0, 0.0

    def add(self, values: NDArray[np.number | np.bool_]) -> None:
        if not len(values):
            return
        sums = self._total + np.cumsum(values, dtype=float)
        first = (-self._count - 1) % self._stride
        self._sums = np.append(self._sums, sums[first :: self._stride])
        self._count, self._total = self._count + len(values), float(sums[-1])
        while len(self._sums) > MOST_MARKS:
            self._sums, self._stride = self._sums[::2], 2 * self._stride

    def __len__(self) -> int:
        return self._count

    @property
    def mean(self) -> float:
        return self._total / self._count

    def means(self, count: int) -> Floats:
        """Of `count` stretches of nearly equal length. There must be that many values."""
        marks = np.linspace(0, len(self._sums) - 1, count + 1).round().astype(int)
        sums = np.append(self._sums[marks[:-1]], self._total)
        return np.diff(sums) / np.diff(np.append(marks[:-1] * self._stride, self._count))


def log_edges_us(most_us: float, per_decade: int) -> Floats:
    """Bucket edges on a logarithmic scale, from 0.01 µs to just past `most_us`."""
    last = np.ceil(per_decade * np.log10(max(most_us, 1.0)) + 1e-6)
    return 10 ** (np.arange(-2 * per_decade, last + 1) / per_decade)
