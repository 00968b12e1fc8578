"""A run of any length as a fixed number of time slots, each with its least and greatest values."""

from collections.abc import Mapping

import numpy as np

from controller.logs.tally import Floats

SLOTS = 1200


class Timeline:
    """Slots double in width as the run grows. A spike always survives, as its slot's extreme."""

    def __init__(self, period_s: float) -> None:
        self.names: list[str] = []
        self._width_s, self._from_s = period_s, 0.0
        self._least = self._most = np.zeros((0, SLOTS))

    def add(self, t_s: Floats, columns: Mapping[str, Floats]) -> None:
        """Every call has the same columns."""
        if not self.names:
            self.names, self._from_s = list(columns), float(t_s[0])
            self._least, self._most = np.full((2, len(columns), SLOTS), np.nan)
        since_s = np.nan_to_num(t_s - self._from_s, posinf=0).clip(0) + self._width_s * 1e-6
        while since_s.max() / self._width_s >= SLOTS:
            self._widen()
        slots = (since_s / self._width_s).astype(int)
        starts = np.flatnonzero(np.diff(slots, prepend=-1))
        for column, least, most in zip(columns.values(), self._least, self._most, strict=True):
            np.fmin.at(least, slots[starts], np.fmin.reduceat(column, starts))
            np.fmax.at(most, slots[starts], np.fmax.reduceat(column, starts))

    def times_s(self) -> Floats:
        used = np.flatnonzero(~np.isnan(self._most).all(axis=0))
        return self._from_s + np.arange(used[-1] + 1 if len(used) else 0) * self._width_s

    def extremes(self, name: str) -> tuple[Floats, Floats]:
        row, count = self.names.index(name), len(self.times_s())
        return self._least[row, :count], self._most[row, :count]

    def spans_of(self, name: str) -> list[list[float]]:
        """Where a column of ones and zeros has any one."""
        return spans(self.times_s(), self.extremes(name)[1], self._width_s)

    def _widen(self) -> None:
        self._width_s *= 2
        for values, pick in (self._least, np.fmin), (self._most, np.fmax):
            values[:, : SLOTS // 2] = pick(values[:, ::2], values[:, 1::2])
            values[:, SLOTS // 2 :] = np.nan


def spans(t_s: Floats, marked: Floats, width_s: float) -> list[list[float]]:
    """The start and the end of each unbroken stretch of marked times."""
    starts, ends = np.flatnonzero(np.diff(marked > 0, prepend=False, append=False)).reshape(-1, 2).T
    return np.column_stack([t_s[starts], t_s[ends - 1] + width_s]).round(6).tolist()
