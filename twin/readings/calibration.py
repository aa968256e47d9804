"""From raw values to measurements, by the calibration in force at each reading's time."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from damtwin.events.catalog.calibrations import (
    Calibration,
    InstrumentRecalibrated,
    InstrumentReplaced,
    Linear,
    Polynomial,
    Thermistor,
    VibratingWire,
)
from damtwin.events.catalog.sensors import Sensor
from damtwin.twin import times
from damtwin.twin.readings.series import INHERITED, Array, Flag, Series
from damtwin.twin.state.dam import Change
from damtwin.twin.units import convert

KPA_PER_METRE = 9.80665
Beside = Callable[[str, times.Times], Series]
"""Gives another sensor's readings at the same times."""


def calibrate(
    sensor: Sensor, changes: Sequence[Change], series: Series, beside: Beside | None
) -> None:
    """Turn the raw values of `series` into the sensor's unit, in place.

    Without `beside`, the thermal and barometric terms are left out.
    """
    calibrated = [change for change in changes if change.calibration]
    ruling = np.zeros(len(series), np.intp)
    for number, change in enumerate(calibrated, start=1):
        ruling[_period(series, change, end_of(change, changes))] = number
    calibrations = [sensor.calibration, *(change.calibration for change in calibrated)]
    edges = np.flatnonzero(np.diff(ruling, prepend=-1, append=-1))
    for start, end in pairwise(edges):
        _apply(sensor, calibrations[ruling[start]], series[start:end], beside)
    for change in changes:
        if change.shift:
            series.value[_period(series, change, end_of(change, changes))] += change.shift


def end_of(change: Change, changes: Sequence[Change]) -> int:
    """Return the instant at which a change stops applying."""
    if change.until:
        return times.instant(change.until)
    enders = [InstrumentReplaced.kind] + [InstrumentRecalibrated.kind] * bool(change.calibration)
    later = (other.since for other in changes if other.kind in enders)
    return min((times.instant(t) for t in later if t > change.since), default=times.END)


def in_force(sensor: Sensor, changes: Sequence[Change], time: int) -> Change:
    """Return the instrument, calibration and shift at `time`, and the calibration's position."""
    applying = [c for c in changes if times.instant(c.since) <= time < end_of(c, changes)]
    first = Change(
        position=0, kind="sensor.described", since=times.moment(0), calibration=sensor.calibration
    )
    ruling = next((change for change in reversed(applying) if change.calibration), first)
    installed = [c for c in changes if c.instrument and times.instant(c.since) <= time]
    latest = max(installed, key=lambda change: (change.since, change.position), default=sensor)
    shift = sum(change.shift for change in applying)
    return ruling.model_copy(update={"instrument": latest.instrument, "shift": shift})


def to_sensor_unit(values: Array, calibration: Calibration, sensor: Sensor) -> Array:
    """Return a calibration's results in the sensor's unit, or raise Refused if none converts."""
    unit = calibration.unit or sensor.unit
    if calibration.tip_elevation_m is not None:
        values = calibration.tip_elevation_m + convert(values, unit, "kPa") / KPA_PER_METRE
        unit = "m"
    return convert(values, unit, sensor.unit)


def _period(series: Series, change: Change, end: int) -> slice:
    return slice(*np.searchsorted(series.time, (times.instant(change.since), end)))


def _apply(
    sensor: Sensor, calibration: Calibration | None, part: Series, beside: Beside | None
) -> None:
    if calibration is None:
        part.value[:] = convert(part.value, sensor.raw_unit or sensor.unit, sensor.unit)
        return
    if calibration.valid:
        faulty = (part.value < calibration.valid[0]) | (part.value > calibration.valid[1])
        part.flags[faulty] |= Flag.OUT_OF_RANGE.value
        part.value[faulty] = np.nan
    had_value = np.isfinite(part.value)
    with np.errstate(all="ignore"):
        result = _formula(calibration, part, beside) + calibration.offset
        part.value[:] = to_sensor_unit(result, calibration, sensor)
    lost = had_value & ~np.isfinite(part.value)
    part.flags[lost & ~part.has(Flag.INPUT_MISSING)] |= Flag.UNDEFINED.value
    part.value[lost] = np.nan


def _formula(calibration: Calibration, part: Series, beside: Beside | None) -> Array:
    match calibration:
        case Linear():
            return calibration.gain * (part.value - calibration.zero)
        case Polynomial():
            return np.asarray(np.polyval(calibration.coefficients[::-1], part.value), float)
        case Thermistor(a=a, b=b, c=c):
            log = np.log(np.where(part.value > 0, part.value, np.nan))
            return 1 / (a + log * (b + c * log * log)) - 273.15
        case VibratingWire():
            return _vibrating_wire(calibration, part, beside)


def _vibrating_wire(wire: VibratingWire, part: Series, beside: Beside | None) -> Array:
    plucked = np.where(part.value > 0, part.value, np.nan)  # a dead wire reads zero
    digits = plucked**2 / 1000 if wire.reads == "hz" else plucked
    sign = -1 if wire.convention == "R0-R" else 1
    square, linear = wire.polynomial or (0, sign * (wire.gauge_factor or 0))
    result = (square * (digits + wire.zero_digits) + linear) * (digits - wire.zero_digits)
    for term, direction in ((wire.thermal, 1), (wire.barometric, -1)):
        if term and beside:
            other = beside(term.sensor, part.time)
            result += direction * term.factor * (other.value - term.zero)
            part.flags[:] |= other.flags & (INHERITED | Flag.INPUT_MISSING).value
    return result
