"""The loads on a dam as uneven, gappy series, and their delayed effect."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from damtwin.solver.errors import ModelError

Array = NDArray[np.float64]
Times = NDArray[np.int64]
Mask = NDArray[np.bool_]

DAY = 86_400_000_000
YEAR = 36_525 * DAY // 100
MEMORY_DAYS = 365
_LEAST_COVER = 0.8


@dataclass(frozen=True)
class Series:
    """Values at ascending times, in microseconds since 1970 UTC. A NaN is no reading."""

    times: Times
    values: Array

    def __post_init__(self) -> None:
        times, values = np.asarray(self.times, np.int64), np.asarray(self.values, np.float64)
        if times.ndim != 1 or times.shape != values.shape:
            raise ModelError(f"Got {times.size} times and {values.size} values; pair them up.")
        if (times[1:] < times[:-1]).any():
            raise ModelError("The times of a series are out of order; sort it, oldest first.")
        known = np.isfinite(values)
        object.__setattr__(self, "times", times[known])
        object.__setattr__(self, "values", values[known])

    def latest(self, times: Times, max_age: int) -> Array:
        """Return the last value at or before each time, or NaN if it is older than `max_age`."""
        if not self.times.size:
            return np.full(times.shape, np.nan)
        index = np.searchsorted(self.times, times, "right") - 1
        fresh = (index >= 0) & (times - self.times[index] <= max_age)
        return np.where(fresh, self.values[index], np.nan)

    def between(self, start: int, end: int) -> "Series":
        """Return the readings from `start` to `end`, both included."""
        first, last = np.searchsorted(self.times, [start, end + 1])
        return Series(self.times[first:last], self.values[first:last])


NO_READINGS = Series(np.empty(0, np.int64), np.empty(0))


@dataclass(frozen=True)
class Loads:
    """Reservoir and tailwater level, air and water temperature, and rainfall per reading.

    Any unit will do, as long as fitting and predicting use the same one.
    """

    level: Series | None = None
    air: Series | None = None
    water: Series | None = None
    rain: Series | None = None
    tailwater: Series | None = None

    def series(self, name: str) -> Series:
        """Return the load of that name, which is empty if the site lacks it."""
        return getattr(self, name) or NO_READINGS


class History:
    """A load summed by UTC day, from which its delayed values at `times` follow.

    A reading stands until the next one, for at most `hold`. With `amounts`, as for rain, each
    reading is a quantity that arrives at its instant.
    """

    def __init__(self, series: Series, times: Times, hold: int, amounts: bool) -> None:
        days = times // DAY
        first = int(days.min()) - MEMORY_DAYS
        midnights = np.arange(first, days.max() + 1) * DAY
        series = series.between(int(midnights[0]) - hold, int(times.max()))
        # Row 0 sums the load, and row 1 the time for which it is known.
        totals = _integrate(series, np.concatenate([midnights - amounts, times]), hold, amounts)
        self._daily = np.diff(totals[:, : midnights.size])
        self._today = totals[:, midnights.size :] - totals[:, days - first]
        self._day = days - first - MEMORY_DAYS
        self._elapsed = (times - days * DAY) / DAY

    def delayed(self, days: float) -> Array:
        """Return z with `days` dz/dt + z = load, or NaN where over a fifth of it is unknown.

        The kernel ends after a year, so that older loads have no effect at all.
        """
        kernel = _kernel(days)
        start = np.array([np.convolve(row, kernel, "valid")[self._day] for row in self._daily])
        total, cover = start + kernel[0] * (self._today - self._elapsed * start)
        return np.asarray(total / np.where(cover >= _LEAST_COVER, cover, np.nan))


@cache
def _kernel(days: float) -> Array:
    weights = np.exp(-np.arange(MEMORY_DAYS) / days)
    return np.asarray(weights / weights.sum())


def _integrate(series: Series, times: Times, hold: int, amounts: bool) -> Array:
    if not series.times.size:
        return np.zeros((2, times.size))
    index = np.searchsorted(series.times, times, "right") - 1
    rates = np.array([series.values, np.ones(series.times.size)])
    spans = np.minimum(np.diff(series.times, prepend=series.times[0]), hold) / DAY
    before = np.cumsum(np.roll(rates, 1, axis=1) * spans, axis=1)
    since = np.minimum(times - series.times[index], hold) / DAY
    totals = before[:, index] + rates[:, index] * since
    if amounts:
        totals[0] = np.cumsum(series.values)[index]
    return np.where(index >= 0, totals, 0.0)
