"""Sifting arriving readings for the few that can change an alarm, on arrays.

Each sensor has a band of raw values inside which nothing can ring. For a calibration, a rate or
a limit by reservoir level it is drawn around the last reading that was judged. It holds until a
reading leaves it, or until a sensor that it leans on leaves a steady band of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from damtwin.events.catalog.alarms import Span
from damtwin.events.catalog.readings import ReadingsRecorded
from damtwin.events.catalog.sensors import Sensor
from damtwin.twin import lineage, times
from damtwin.twin.alarms import bands, limits
from damtwin.twin.alarms.bands import NOTHING, Band
from damtwin.twin.alarms.draft import Foreseen
from damtwin.twin.readings.series import Array
from damtwin.twin.state.dam import State

_STEADY = 1.0
"""How far a level, a temperature or an air pressure may move, in its unit, and count as steady."""


@dataclass(frozen=True)
class Arrived:
    """The readings of some events that have a value. `sensor` numbers the register's."""

    sensor: NDArray[np.int64]
    time: times.Times
    raw: Array


class _Bands:
    """A band for each sensor, and the time from which it holds."""

    def __init__(self, first: Sequence[Band]) -> None:
        self.low, self.high = np.array(first).reshape(-1, 2).T.copy()
        self.since = np.full(len(first), times.BEGINNING)

    def draw(self, number: int, band: Band, since: int) -> None:
        self.low[number], self.high[number], self.since[number] = *band, since

    def leaving(self, new: Arrived) -> NDArray[np.bool_]:
        inside = (new.raw >= self.low[new.sensor]) & (new.raw <= self.high[new.sensor])
        return np.asarray(~inside | (new.time < self.since[new.sensor]))


class Sieve:
    """The bands of one register. Being only a short cut, they are never stored."""

    def __init__(self, state: State) -> None:
        self._state, self._names = state, list(state.sensors)
        self.numbers = {name: number for number, name in enumerate(self._names)}
        self.leaning = {
            sensor.id: sources
            for sensor in state.sensors.values()
            if (sources := bands.leans_on(state, sensor) & state.sensors.keys())
        }
        links = [
            (self.numbers[source], self.numbers[name], reach)
            for name, sources in self.leaning.items()
            for reach in [_reach(state, (name, *sources))]
            for source in sources
        ]
        self._links = np.array(links, np.int64).reshape(-1, 3).T
        fixed = [bands.fixed(state, sensor) for sensor in state.sensors.values()]
        self._normal = _Bands([band or NOTHING for band in fixed])
        self._steady, self._steady_values = _Bands([NOTHING] * len(fixed)), dict[str, Band]()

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

    def suspects(self, new: Arrived, ringing: NDArray[np.bool_]) -> dict[str, Span]:
        """Return the spans that must be judged. All the readings of `ringing` sensors must."""
        unsafe = self._normal.leaving(new) | ringing[new.sensor]
        if not (self.leaning or unsafe.any()):
            return {}
        start, end = np.full(ringing.size, times.END), np.full(ringing.size, times.BEGINNING)
        np.minimum.at(start, new.sensor[unsafe], new.time[unsafe])
        np.maximum.at(end, new.sensor, new.time)
        if self.leaning:
            self._spread(new, ringing, start, end)
        return {
            self._names[number]: Span(start=start.item(number), end=end.item(number))
            for number in np.flatnonzero(start < times.END).tolist()
        }

    def redraw(self, view: Foreseen, sensor: Sensor) -> None:
        """Draw the band of a sensor that was just judged, if it is of the kind that moves."""
        if sensor.formula or bands.fixed(self._state, sensor):
            return
        self._normal.draw(number := self.numbers[sensor.id], NOTHING, times.BEGINNING)
        sources = self.leaning.get(sensor.id, set())
        if all(self._is_steady(view, self._state.sensors[name]) for name in sources) and (
            last := bands.last_reading(view, sensor)
        ):
            band = bands.normal(
                view, sensor, last, {name: self._steady_values[name] for name in sources}
            )
            since = (self._steady.since.item(self.numbers[name]) for name in sources)
            self._normal.draw(number, band, max([last.time.item(), *since]))

    def _spread(
        self, new: Arrived, ringing: NDArray[np.bool_], start: times.Times, end: times.Times
    ) -> None:
        """Widen the spans of the sensors that lean on one whose readings may matter to them."""
        (source, leaner, reach), normal = self._links, self._normal
        moved = np.bincount(new.sensor[self._steady.leaving(new)], minlength=ringing.size) > 0
        self._steady.low[moved], normal.low[leaner[moved[source]]] = np.inf, np.inf
        first = np.full(ringing.size, times.END)
        np.minimum.at(first, new.sensor, new.time)
        holds = (normal.low <= normal.high) & ~ringing
        matters = (first[source] < times.END) & ~(
            holds[leaner] & (first[source] >= normal.since[leaner])
        )
        np.minimum.at(start, leaner[matters], (first[source] - reach)[matters])
        np.maximum.at(end, leaner[matters], (end[source] + reach)[matters])

    def _is_steady(self, view: Foreseen, source: Sensor) -> bool:
        """Return whether a sensor has a steady band, drawing one if it can."""
        steady, number = self._steady, self.numbers[source.id]
        is_drawn = steady.low[number] <= steady.high[number]
        if not (is_drawn or lineage.inputs_of(self._state, source)) and (
            last := bands.last_reading(view, source)
        ):
            values = last.value.item() - _STEADY, last.value.item() + _STEADY
            steady.draw(number, bands.giving(view, source, last, values, {}), last.time.item())
            self._steady_values[source.id] = values
        return bool(steady.low[number] <= steady.high[number])


def _reach(state: State, names: Sequence[str]) -> int:
    """Return how far apart in time readings of these sensors can be, and still go together."""
    waits = (state.sensors[name].tolerance or state.sensors[name].interval for name in names)
    return limits.LEVEL_LASTS + sum(map(times.length, filter(None, waits)))
