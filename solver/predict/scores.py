"""How close predictions come to the readings."""

from dataclasses import dataclass

import numpy as np

from damtwin.solver.errors import ModelError
from damtwin.solver.predict.loads import Array


@dataclass(frozen=True)
class Scores:
    """Errors in the sensor's unit. `r2` is 1 - SSE/SST, and None for constant readings."""

    count: int
    rmse: float
    mae: float
    maxe: float
    r2: float | None


def score(values: Array, expected: Array) -> Scores:
    """Score the readings that have a prediction."""
    known = np.isfinite(values - expected)
    if not known.any():
        raise ModelError("No reading has a prediction to score; check that the loads cover them.")
    errors = np.abs(values - expected)[known]
    squared = float(np.mean(errors**2))
    r2 = 1 - squared / float(values[known].var()) if np.ptp(values[known]) else None
    return Scores(errors.size, squared**0.5, float(errors.mean()), float(errors.max()), r2)


def coverage(values: Array, low: Array, high: Array) -> float:
    """Return the share of the readings with a band that lie within it."""
    return float(((low <= values) & (values <= high))[np.isfinite(values - low)].mean())
