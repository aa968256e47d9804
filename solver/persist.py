"""Persist anomaly detection as it is published: one threshold, fitted on a training series.

It is the yardstick of the back-test. The live test in `detect` is a streaming relative of it.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from damtwin.solver.errors import ModelError
from damtwin.solver.predict.loads import Array, Mask, Times


@dataclass(frozen=True)
class Persist:
    """Flags d = x - (the `aggregate` of the window before x) where |d| > Q3 + c (Q3 - Q1) of |d|.

    The `window` counts readings, or microseconds if it is a `duration`. It needs `fewest` values:
    by default all of a count, and one of a duration. `side` is the sign to flag, or 0 for both.
    """

    window: int = 1
    coefficient: float = 3
    aggregate: Literal["median", "mean"] = "median"
    side: Literal[-1, 0, 1] = 0
    duration: bool = False
    fewest: int | None = None

    def changes(self, times: Times, values: Array) -> Array:
        """Return d, which is NaN where the reading or too much of its window is missing."""
        rows = np.arange(values.size)
        lengths = rows - times.searchsorted(times - self.window) if self.duration else self.window
        width = max(int(np.max(lengths)), 1)
        windows = sliding_window_view(np.append(np.full(width, np.nan), values[:-1]), width)
        windows = np.where(np.arange(width, 0, -1) <= np.reshape(lengths, (-1, 1)), windows, np.nan)
        enough = np.isfinite(windows).sum(axis=1) >= (
            self.fewest or (1 if self.duration else width)
        )
        centre = np.nanmedian if self.aggregate == "median" else np.nanmean
        baseline = np.full(values.size, np.nan)
        baseline[enough] = centre(windows[enough], axis=1)
        return np.asarray(values - baseline)

    def threshold(self, times: Times, values: Array) -> float:
        """Return the threshold that a training series gives."""
        changes = np.abs(self.changes(times, values))
        if np.isnan(changes).all():
            raise ModelError("No reading has a full window before it; train on a longer series.")
        lower, upper = np.nanquantile(changes, [0.25, 0.75])
        return float(upper + self.coefficient * (upper - lower))

    def flags(self, times: Times, values: Array, threshold: float) -> Mask:
        """Mark the outliers."""
        changes = self.changes(times, values)
        return (self.side * changes if self.side else np.abs(changes)) > threshold
