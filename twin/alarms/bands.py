"""The band of a sensor's raw values inside which none of its alarms can change."""

from collections.abc import Mapping
from functools import partial
from itertools import product

import numpy as np

from damtwin.events.catalog.calibrations import Calibration, Polynomial, VibratingWire
from damtwin.events.catalog.sensors import Bounds, ReservoirLimits, Sensor
from damtwin.twin import lineage, times
from damtwin.twin.alarms import limits
from damtwin.twin.alarms.draft import Foreseen
from damtwin.twin.loads import load_sensor
from damtwin.twin.readings.calibration import calibrate, in_force
from damtwin.twin.readings.series import Array, Series
from damtwin.twin.state.dam import State

Band = tuple[float, float]
ANYTHING: Band = (-np.inf, np.inf)
NOTHING: Band = (np.inf, -np.inf)

_STEPS = 2.0 ** (np.arange(-80, 40) / 4)


def leans_on(state: State, sensor: Sensor) -> set[str]:
    """Return the other sensors that it takes to tell whether this one is within its limits."""
    if not (sensor.limits and sensor.in_service):
        return set()
    gauge = load_sensor(state, "reservoir_level") if sensor.limits.reservoir else None
    return lineage.sources(state, sensor) | (
        {gauge.id, *lineage.sources(state, gauge)} if gauge else set()
    )


def fixed(state: State, sensor: Sensor) -> Band | None:
    """Return the band of a sensor for which it follows from the limits alone."""
    given = sensor.limits
    if not sensor.in_service:
        return ANYTHING
    if sensor.calibration or sensor.id in state.changes:
        return None
    if given and (given.rate or given.reservoir or sensor.raw_unit or sensor.formula):
        return None
    return _shared(_inside(given), _inside(given.raw)) if given else ANYTHING


def last_reading(view: Foreseen, sensor: Sensor) -> Series | None:
    """Return the reading to draw a band around: the last, if later ones convert as it does."""
    last, changes = view.latest(sensor.id), view.state.changes.get(sensor.id, ())
    settled = max((times.instant(c.until or c.since) for c in changes), default=times.BEGINNING)
    return (
        last
        if len(last) and np.isfinite(last.raw + last.value)[0] and settled <= last.time[0]
        else None
    )


def normal(view: Foreseen, sensor: Sensor, last: Series, others: Mapping[str, Band]) -> Band:
    """Return the band around a reading, for as long as other sensors' values stay in theirs."""
    given, values = sensor.limits, _inside(sensor.limits)
    if given and given.rate:
        window = limits.rate_window(
            view, sensor, times.length(given.rate.per), *[last.time.item()] * 2
        )
        values = NOTHING if others else _shared(values, _calm(_inside(given.rate), window.value))
    if given and given.reservoir and (gauge := load_sensor(view.state, "reservoir_level")):
        values = _shared(values, _at_levels(given.reservoir, others[gauge.id]))
    return _shared(giving(view, sensor, last, values, others), _inside(given and given.raw))


def giving(
    view: Foreseen, sensor: Sensor, last: Series, values: Band, others: Mapping[str, Band]
) -> Band:
    """Convert ever more distant raw values, and return how far they give `values` on each side.

    Compensations are linear, so their extremes lie at the ends of the other sensors' bands.
    """
    changes, time, raw = view.state.changes.get(sensor.id, ()), last.time.item(), last.raw.item()
    turns, steps = (
        _turning_points(in_force(sensor, changes, time).calibration),
        (abs(raw) or 1) * _STEPS,
    )
    tried = np.sort(np.concatenate([raw - steps, [raw], raw + steps, turns]))
    good, zeros = np.ones(tried.size, bool), np.zeros(tried.size, np.int64)
    for corner in product(*others.values()):
        series = Series(zeros + time, tried.copy(), tried, zeros.copy(), zeros)
        calibrate(
            sensor, changes, series, partial(_constant, dict(zip(others, corner, strict=True)))
        )
        good &= (series.value >= values[0]) & (series.value <= values[1])
    run, here = np.cumsum(~good), np.searchsorted(tried, raw)
    inside = tried[good & (run == run[here])]
    return (inside[0], inside[-1]) if good[here] else NOTHING


def _constant(values: Mapping[str, float], name: str, time: times.Times) -> Series:
    value, zeros = np.full(time.size, values.get(name, 0.0)), np.zeros_like(time)
    return Series(time, value, value, zeros, zeros)


def _shared(one: Band, other: Band) -> Band:
    return max(one[0], other[0]), min(one[1], other[1])


def _inside(bounds: Bounds | None) -> Band:
    """Return the range in which a value is normal, whatever came before it."""
    if bounds is None:
        return ANYTHING
    low = next((x for x in (bounds.low, bounds.low_low) if x is not None), -np.inf)
    high = next((x for x in (bounds.high, bounds.high_high) if x is not None), np.inf)
    return low + bounds.deadband, high - bounds.deadband


def _calm(rate: Band, window: Array) -> Band:
    """A rate is normal while all its values lie closer together than its limits allow."""
    room = (min(-rate[0], rate[1]) - np.ptp(window)) / 2
    return (window.min() - room, window.max() + room) if room > 0 else NOTHING


def _at_levels(table: ReservoirLimits, levels: Band) -> Band:
    """Return the range that is normal at every level between two."""
    kinks, (low, high) = np.clip([*levels, *table.levels], *levels), ANYTHING
    if lows := table.low or table.low_low:
        low = np.interp(kinks, table.levels, lows).max()
    if highs := table.high or table.high_high:
        high = np.interp(kinks, table.levels, highs).min()
    return low + table.deadband, high - table.deadband


def _turning_points(calibration: Calibration | None) -> Array:
    """Return the raw values between which a calibration only rises or only falls."""
    if isinstance(calibration, Polynomial):
        return np.asarray(np.roots(np.polyder(calibration.coefficients[::-1])).real, float)
    if isinstance(calibration, VibratingWire) and calibration.polynomial:
        digits = np.abs(np.roots(np.polyder([*calibration.polynomial, 0])))
        return np.asarray(np.sqrt(1000 * digits) if calibration.reads == "hz" else digits, float)
    return np.empty(0)
