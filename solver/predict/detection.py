"""Faults that show in a model's residuals. A verdict uses its reading and earlier ones only."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from damtwin.solver.predict.ahead import READINGS, Ahead, calibrate
from damtwin.solver.predict.loads import DAY, YEAR, Array, Mask, Series, Times

Verdicts = NDArray[np.int64]

_YEARS_PER_CHANCE_SPIKE = 50
_DRIFT_DAYS = 60
_MOST_REPEATS = 200


class Fault(IntFlag):
    """The bits of a verdict.

    A sudden departure is a SPIKE when it arrives. If the next reading stays with it, that reading
    is a STEP, and the departure was the step's beginning.
    """

    SPIKE = 1
    STEP = 2
    FROZEN = 4
    DRIFT = 8


@dataclass(frozen=True)
class Detector:
    """What is normal for one sensor's residuals.

    `scatter` is their standard deviation in validation, taken from the 95% quantile, and
    `drift_limit` bounds their recent mean. `repeats` is how many equal readings in a row the gauge
    gives at its `resolution`.
    """

    ahead: Ahead
    scatter: float
    drift_limit: float
    resolution: float
    repeats: int

    @property
    def reading_look_back(self) -> int:
        """The number of earlier readings that `sudden` uses."""
        return max(READINGS + 1, self._frozen_run)

    @property
    def drift_look_back(self) -> int:
        """The microseconds of earlier readings that `drifting` uses."""
        return _drift_window(self.ahead)

    @property
    def _frozen_run(self) -> int:
        return 2 * self.repeats + 2

    @property
    def _departure(self) -> float:
        """The limit in 95% half-widths: the more often a gauge is read, the wider."""
        chance = min(self.ahead.spacing / (_YEARS_PER_CHANCE_SPIKE * YEAR), 5e-4)
        return -NormalDist().inv_cdf(chance / 2) / 1.96

    def sudden(self, times: Times, values: Array, expected: Array) -> Verdicts:
        """Find spikes, steps and a frozen gauge, given the values expected from the loads alone."""
        residuals = values - expected
        centre, half = self.ahead.forecast(times, residuals, expected)
        error, limit = residuals - centre, self._departure * half
        # A reading close to either of the last two is a return or a sequel, not a departure.
        nearest = np.fmin(*(np.abs(residuals - _before(residuals, lag)) for lag in (1, 2)))
        spike = (np.abs(error) > limit) & ~(nearest < 0.7 * limit)
        departure = _before(np.where(spike, error, np.nan), 1)
        step = (residuals - _before(centre, 1)) / departure > 0.6
        return np.asarray(
            Fault.SPIKE.value * spike
            + Fault.STEP.value * (step & ~spike)
            + Fault.FROZEN.value * self._frozen(values, expected)
        )

    def _frozen(self, values: Array, expected: Array) -> Mask:
        changes = np.cumsum(values != _before(values, 1), dtype=np.float64)
        still = changes == _before(changes, self._frozen_run)
        moved = np.abs(expected - _before(expected, self._frozen_run)) > 3 * self.resolution
        return np.asarray(still & (moved | (self.repeats == 1)))

    def drifting(self, times: Times, values: Array, expected: Array, outside: Mask) -> Mask:
        """Mark where the mean residual of the last two months is off, under loads seen in the fit.

        Each residual counts for twice the limit at most, so that spikes do not add up to a drift.
        """
        residuals = np.where(outside, np.nan, values - expected)
        bounded = np.clip(residuals, -2 * self.drift_limit, 2 * self.drift_limit)
        return np.abs(_recent_mean(times, bounded, self.ahead)) > self.drift_limit

    def classify(self, times: Times, values: Array, expected: Array, outside: Mask) -> Verdicts:
        """Return the verdicts of `sudden` and `drifting` together."""
        drift = self.drifting(times, values, expected, outside)
        return self.sudden(times, values, expected) + Fault.DRIFT.value * drift


def shared(times: Times, neighbours: Sequence[Times], within: int = DAY) -> Mask:
    """Mark the times of a sensor's changes that its neighbours share.

    `neighbours` holds the ascending times of each neighbour's changes. Two of them, or one if there
    are no more than two, must have changed at that time or up to `within` before it.
    """
    agreeing = np.zeros(times.size, np.int64)
    for changes in neighbours:
        agreeing += np.searchsorted(changes, times, "right") > np.searchsorted(
            changes, times - within
        )
    return agreeing >= (2 if len(neighbours) > 2 else 1)


def learn_normal(runs: list[tuple[Series, Array]], values: Array) -> Detector:
    """Set the limits from runs of out-of-sample residuals with their expected values.

    `values` are the readings of the fit, which show the gauge's resolution.
    """
    steps = np.diff(np.unique(values))
    least = 1e-9 * max(float(np.abs(values).max()), 1e-3)
    resolution = max(float(steps.min()) if steps.size > 1 else 0.0, least)
    ahead = calibrate(runs, resolution)
    errors = np.abs(np.concatenate([run.values for run, _ in runs]))
    # Later runs come from models that have learned more.
    weights = np.repeat(np.arange(1, len(runs) + 1), [run.values.size for run, _ in runs])
    scatter = float(np.quantile(errors, 0.95, weights=weights, method="inverted_cdf")) / 1.96
    means = np.concatenate([_recent_mean(run.times, run.values, ahead) for run, _ in runs])
    wander = float(np.sqrt(np.nanmean(means**2))) if np.isfinite(means).any() else scatter
    changes = np.flatnonzero(np.diff(values, prepend=np.nan, append=np.nan))
    repeats = int(np.quantile(np.diff(changes), 0.99, method="higher"))
    return Detector(
        ahead=ahead,
        scatter=scatter,
        drift_limit=max(float(np.clip(4 * wander, 1.5 * scatter, 2 * scatter)), resolution),
        resolution=resolution,
        repeats=min(repeats, _MOST_REPEATS),
    )


def _before(values: Array, lag: int) -> Array:
    shifted = np.full(values.size, np.nan)
    shifted[lag:] = values[:-lag]
    return shifted


def _drift_window(ahead: Ahead) -> int:
    return max(_DRIFT_DAYS * DAY, int(4.5 * ahead.spacing))


def _recent_mean(times: Times, residuals: Array, ahead: Ahead) -> Array:
    """Return the mean over the drift window, where it has three readings and is half spanned."""
    window = _drift_window(ahead)
    first = np.searchsorted(times, times - window)
    known = np.isfinite(residuals)
    sums = np.cumsum(np.pad([np.where(known, residuals, 0), known], ((0, 0), (1, 0))), axis=1)
    total, count = sums[:, 1:] - sums[:, first]
    enough = (count >= 3) & (times - times[first] >= window // 2) & known
    return np.asarray(total / np.where(enough, count, np.nan))
