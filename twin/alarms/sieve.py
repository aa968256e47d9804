"""Sifting arriving readings for the few that can change an alarm, on arrays.

Each sensor has a band of raw values inside which nothing can ring. It follows from the limits
alone for a sensor that reports in its own unit. For a calibration or a limit on rate it is drawn
around the last reading whenever one was judged, and holds until a reading leaves it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from damtwin.events.catalog.alarms import Span
from damtwin.events.catalog.calibrations import Calibration, Polynomial, VibratingWire
from damtwin.events.catalog.readings import ReadingsRecorded
from damtwin.events.catalog.sensors import Bounds, Sensor
from damtwin.twin import lineage, times
from damtwin.twin.alarms import limits
from damtwin.twin.alarms.draft import Foreseen
from damtwin.twin.loads import load_sensor
from damtwin.twin.readings.calibration import in_force
from damtwin.twin.readings.series import Array
from damtwin.twin.state.dam import State

_ANYTHING, _NOTHING = (-np.inf, np.inf), (np.inf, -np.inf)
_STEPS = 2.0 ** (np.arange(-80, 40) / 4)


@dataclass(frozen=True)
class Arrived:
    """The readings of some events that have a value. `sensor` numbers the register's."""

    sensor: NDArray[np.int64]
    time: times.Times
    raw: Array


class Sieve:
    """The bands of one register. Being only a short cut, they are never stored."""

    def __init__(self, state: State) -> None:
        self.state, self.names = state, list(state.sensors)
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.feeds = _feeds(state)
        bands = [self._first_band(sensor) for sensor in state.sensors.values()]
        self._low, self._high = np.array(bands).reshape(-1, 2).T.copy()
        self._since = np.full(len(bands), times.BEGINNING)
        self.is_idle = all(band == _ANYTHING for band in bands)

    def arrived(self, events: Sequence[ReadingsRecorded]) -> Arrived:
        """Return the readings of events as one table."""
        named = chain.from_iterable(event.sensors for event in events)
        sensor = np.fromiter(map(self.numbers.__getitem__, named), np.int64)
        raw, time, void, _ = np.concatenate([event.columns for event in events], axis=1)
        if sensor.size < time.size:
            counts = chain.from_iterable(event.sensors.values() for event in events)
            sensor = np.repeat(sensor, np.fromiter(counts, np.int64))
        kept = void == 0 if void.any() else slice(None)
        return Arrived(sensor[kept], time[kept], raw[kept].view(np.float64))

    def suspects(self, new: Arrived, ringing: Sequence[int]) -> dict[str, Span]:
        """Return the spans of readings that are outside their band, or of `ringing` sensors."""
        low = self._low.copy()
        low[ringing] = np.inf
        safe = (new.raw >= low[new.sensor]) & (new.raw <= self._high[new.sensor])
        unsafe = ~safe | (new.time < self._since[new.sensor])
        if not unsafe.any():
            return {}
        start, end = np.full(low.size, times.END), np.full(low.size, times.BEGINNING)
        np.minimum.at(start, new.sensor[unsafe], new.time[unsafe])
        np.maximum.at(end, new.sensor, new.time)
        spans: dict[str, Span] = {}
        for number in np.flatnonzero(start < times.END).tolist():
            for name, reach in self._affected(self.names[number]):
                first, last = start.item(number) - reach, end.item(number) + reach
                old = spans.get(name) or Span(start=first, end=last)
                spans[name] = Span(start=min(first, old.start), end=max(last, old.end))
        return spans

    def redraw(self, view: Foreseen, sensor: Sensor) -> None:
        """Draw the band of a sensor that was just judged, if it is of the kind that moves."""
        if _is_plain(self.state, sensor) or sensor.id in self.feeds or _leans(self.state, sensor):
            return
        number, last = self.numbers[sensor.id], view.latest(sensor.id)
        self._low[number], self._high[number] = _NOTHING
        changes = self.state.changes.get(sensor.id, ())
        settled = max((times.instant(c.until or c.since) for c in changes), default=times.BEGINNING)
        if len(last) and np.isfinite(last.value[0]) and settled <= (time := last.time.item()):
            self._low[number], self._high[number] = _band_around(
                view, sensor, time, last.raw.item()
            )
            self._since[number] = time + 1 if sensor.limits and sensor.limits.rate else settled

    def _first_band(self, sensor: Sensor) -> tuple[float, float]:
        if sensor.id in self.feeds or not _is_plain(self.state, sensor):
            return _NOTHING
        if not (sensor.limits and sensor.in_service):
            return _ANYTHING
        (low, high), (raw_low, raw_high) = _inside(sensor.limits), _inside(sensor.limits.raw)
        return max(low, raw_low), min(high, raw_high)

    def _affected(self, name: str) -> Iterator[tuple[str, int]]:
        yield name, 0
        yield from self.feeds.get(name, {}).items()


def _feeds(state: State) -> dict[str, dict[str, int]]:
    """Return the sensors whose limits rest on each other sensor, and over what length of time."""
    feeds: dict[str, dict[str, int]] = {}
    gauge = load_sensor(state, "reservoir_level")
    for sensor in state.sensors.values():
        if sensor.in_service and _leans(state, sensor):
            sources = lineage.sources(state, sensor)
            if gauge and sensor.limits and sensor.limits.reservoir:
                sources |= {gauge.id, *lineage.sources(state, gauge)}
            involved = [sensor, *map(state.sensor, sources)]
            waits = (each.tolerance or each.interval for each in involved)
            reach = limits.LEVEL_LASTS + sum(map(times.length, filter(None, waits)))
            for source in sources:
                feeds.setdefault(source, {})[sensor.id] = reach
    return feeds


def _leans(state: State, sensor: Sensor) -> bool:
    """Return whether a sensor's own raw value is not enough to tell that it is within limits."""
    return bool(sensor.limits and (sensor.limits.reservoir or lineage.inputs_of(state, sensor)))


def _is_plain(state: State, sensor: Sensor) -> bool:
    if sensor.calibration or sensor.id in state.changes:
        return False
    given = sensor.limits
    return not (given and (given.rate or given.reservoir or sensor.raw_unit))


def _inside(bounds: Bounds | None) -> tuple[float, float]:
    """Return the range in which a value is normal, whatever came before it."""
    if bounds is None:
        return _ANYTHING
    low = next((x for x in (bounds.low, bounds.low_low) if x is not None), -np.inf)
    high = next((x for x in (bounds.high, bounds.high_high) if x is not None), np.inf)
    return low + bounds.deadband, high - bounds.deadband


def _band_around(view: Foreseen, sensor: Sensor, time: int, raw: float) -> tuple[float, float]:
    """Convert ever more distant raw values, and return how far they stay normal on each side."""
    calibration = in_force(sensor, view.state.changes.get(sensor.id, ()), time).calibration
    steps = (abs(raw) or 1) * _STEPS
    tried = np.sort([*(raw - steps), raw, *(raw + steps), *_turning_points(calibration)])
    value = view.convert(sensor.id, time, tried.tolist())
    low, high = _normal_values(view, sensor, time)
    raw_low, raw_high = _inside(sensor.limits and sensor.limits.raw)
    normal = (value >= low) & (value <= high) & (tried >= raw_low) & (tried <= raw_high)
    if not normal[here := np.searchsorted(tried, raw)]:
        return _NOTHING
    run = np.cumsum(~normal)
    inside = tried[normal & (run == run[here])]
    return inside[0], inside[-1]


def _normal_values(view: Foreseen, sensor: Sensor, time: int) -> tuple[float, float]:
    """A rate stays normal while all its values lie closer together than its limits allow."""
    low, high = _inside(sensor.limits)
    if not (rate := sensor.limits and sensor.limits.rate):
        return low, high
    window = limits.rate_window(view, sensor, times.length(rate.per), time, time).value
    fall, rise = _inside(rate)
    room = (min(-fall, rise) - np.ptp(window)) / 2
    return (max(low, window.min() - room), min(high, window.max() + room)) if room > 0 else _NOTHING


def _turning_points(calibration: Calibration | None) -> Array:
    """Return the raw values between which a calibration only rises or only falls."""
    if isinstance(calibration, Polynomial):
        return np.asarray(np.roots(np.polyder(calibration.coefficients[::-1])).real, float)
    if isinstance(calibration, VibratingWire) and calibration.polynomial:
        digits = np.abs(np.roots(np.polyder([*calibration.polynomial, 0])))
        return np.asarray(np.sqrt(1000 * digits) if calibration.reads == "hz" else digits, float)
    return np.empty(0)
