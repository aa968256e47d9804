"""Identify the zones' moduli from several sensors at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from damtwin.solver.errors import ModelError
from damtwin.solver.inverse.cuckoo import cuckoo_search
from damtwin.solver.inverse.misfit import (
    FEWEST_READINGS,
    Misfit,
    Record,
    Series,
    WaterResponse,
    clean,
    level_knots,
)
from damtwin.solver.inverse.noise import Noise
from damtwin.solver.inverse.posterior import Spread, spread

Array = NDArray[np.float64]

LEAST_LEVEL_RANGE = 1.0
WIDEST_INTERVAL = 1.25


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. `doubt` says why it is not identified, if it is not."""

    value: float
    low: float
    high: float
    doubt: str | None = None

    @property
    def identified(self) -> bool:
        """Whether the records determine the value."""
        return self.doubt is None


@dataclass(frozen=True)
class SensorFit:
    """How one record was fitted. `spikes` indexes its readings that were left out."""

    readings: int
    spikes: NDArray[np.intp]
    rmse: float
    noise: Noise


@dataclass(frozen=True)
class Inversion:
    """Moduli by zone, with the covariance of their logarithms in the same order.

    `sensors` follows the records, with None for one that was too short or frozen.
    """

    zones: Mapping[str, Estimate]
    covariance: Array
    thermal_factor: Estimate | None
    sensors: tuple[SensorFit | None, ...]


def identify(
    water: WaterResponse,
    records: Sequence[Record],
    bounds: Mapping[str, tuple[float, float]],
    *,
    evaluations: int = 10_000,
    seed: int = 0,
    response_error: float = 0.005,
) -> Inversion:
    """Return the moduli that fit the records best, by cuckoo search and a gradient polish.

    `water` takes moduli in the order and unit of `bounds`, and gives sensors in the order of
    `records`. `response_error` is the relative standard error of the computed response.
    """
    low, high = _log_bounds(bounds)
    series = {place: one for place, one in enumerate(map(clean, records)) if one}
    if not series:
        raise ModelError(
            f"No sensor has {FEWEST_READINGS} readings that vary and have a reservoir level. "
            "Choose a longer period."
        )
    levels = np.concatenate([one.levels for one in series.values()])
    knots = level_knots(water, np.exp((low + high) / 2), levels.min(), levels.max())
    misfit = Misfit(water, series, knots)
    logs = cuckoo_search(misfit, low, high, evaluations, np.random.default_rng(seed))
    logs = _polish(misfit, logs, low, high)
    # Only now are there residuals from which to learn how the noise is correlated.
    series = {
        place: replace(series[place], noise=series[place].refit_noise(residuals))
        for place, residuals in _residuals(misfit, logs).items()
    }
    misfit = Misfit(water, series, knots)
    logs = _polish(misfit, logs, low, high)
    errors = spread(misfit, logs, response_error)
    level_range = float(np.ptp(np.quantile(levels, [0.01, 0.99])))
    fits = {place: _fit(series[place], rest) for place, rest in _residuals(misfit, logs).items()}
    return Inversion(
        dict(zip(bounds, _moduli(logs, low, high, errors, level_range), strict=True)),
        errors.covariance[: len(logs), : len(logs)],
        _thermal_factor(misfit, logs, errors),
        tuple(fits.get(place) for place in range(len(records))),
    )


def _log_bounds(bounds: Mapping[str, tuple[float, float]]) -> Array:
    if not bounds:
        raise ModelError("No zone has bounds on its modulus, so there is nothing to identify.")
    for zone, (low, high) in bounds.items():
        if not 0 < low < high < np.inf:
            raise ModelError(f"The bounds of {zone}, {low:g} and {high:g}, must rise from above 0.")
    return np.asarray(np.log(list(bounds.values())).T)


def _polish(misfit: Misfit, logs: Array, low: Array, high: Array) -> Array:
    def residuals(point: Array) -> Array:
        return np.asarray(misfit.residuals(point[None])[0][0])

    def slopes(point: Array) -> Array:
        steps = 1e-4 * np.eye(len(point))
        above, below = np.split(misfit.residuals(point + np.vstack([steps, -steps]))[0], 2)
        return np.asarray((above - below).T / 2e-4)

    # Around the start, so that the tolerances do not depend on the unit of the moduli.
    step = least_squares(
        lambda step: residuals(logs + step),
        np.zeros(len(logs)),
        lambda step: slopes(logs + step),
        bounds=(low - logs, high - logs),
        method="dogbox",
    ).x
    return np.asarray(np.clip(logs + step, low, high))


def _residuals(misfit: Misfit, logs: Array) -> dict[int, Array]:
    factor = misfit.residuals(logs[None])[1][0]
    pairs = zip(misfit.series.items(), misfit.water(logs[None]), strict=True)
    return {place: one.values - water[:, 0] - factor * one.thermal for (place, one), water in pairs}


def _fit(series: Series, residuals: Array) -> SensorFit:
    rmse = np.std(residuals - series.terms @ (series.terms.T @ residuals))
    return SensorFit(len(residuals), series.spikes, float(rmse), series.noise)


def _moduli(
    logs: Array, low: Array, high: Array, errors: Spread, level_range: float
) -> list[Estimate]:
    estimates = []
    for zone, log in enumerate(logs):
        width, room = errors.half_widths[zone], high[zone] - low[zone]
        doubt = None
        if level_range < LEAST_LEVEL_RANGE:
            doubt = f"the level varied by only {level_range:.2f} m"
        elif width > min(np.log(WIDEST_INTERVAL), room / 2):
            doubt = "the sensors do not constrain it"
        elif min(log - low[zone], high[zone] - log) < 1e-3 * room:
            doubt = "the best fit lies on a bound"
        elif abs(errors.pull[zone]) > width:
            doubt = "it makes up for another zone that lies on a bound"
        ends = np.exp(log + min(width, room) * np.array([0, -1, 1]))
        estimates.append(Estimate(float(ends[0]), float(ends[1]), float(ends[2]), doubt))
    return estimates


def _thermal_factor(misfit: Misfit, logs: Array, errors: Spread) -> Estimate | None:
    if not misfit.has_thermal:
        return None
    factor, width = float(misfit.residuals(logs[None])[1][0]), float(errors.half_widths[-1])
    sure = width < (WIDEST_INTERVAL - 1) * factor and abs(errors.pull[-1]) < width
    doubt = None if sure else "the sensors do not constrain it to a positive value"
    return Estimate(factor, factor - width, factor + width, doubt)
