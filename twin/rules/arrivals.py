"""The readings of several commands as one table, sorted by channel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from damtwin.events.catalog.readings import HeldRow
from damtwin.events.catalog.sensors import Sensor
from damtwin.twin import times
from damtwin.twin.batch import RecordReadings
from damtwin.twin.readings.history import channel_of, sensor_of
from damtwin.twin.state.dam import State
from damtwin.twin.view import View

Integers = NDArray[np.int64]

CLOCK_LEAD = 600 * times.SECOND
"""How far ahead of this machine's clock a logger's may run."""
_EARLIEST = -170 * 365 * times.DAY  # about 1800
_NOBODY = Sensor.model_construct(id="", kind="other", unit="", raw_unit=None)
_COLUMNS = ("channel", "command", "time", "raw", "void", "row")


@dataclass(frozen=True, slots=True)
class Arrivals:
    """Readings by channel and, within a channel, in their order of arrival.

    `channels`, `sensors` and `last_time` (of what is stored already) have an entry per channel,
    which `channel` indexes. The other columns have one per reading.
    """

    channels: list[str]
    sensors: list[Sensor]
    last_time: Integers
    channel: Integers
    command: Integers
    time: Integers
    raw: NDArray[np.float64]
    void: NDArray[np.bool_]
    row: Integers

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, index: slice | NDArray[Any]) -> "Arrivals":
        return replace(self, **{name: getattr(self, name)[index] for name in _COLUMNS})

    def where(self, chosen: NDArray[np.bool_]) -> "Arrivals":
        """Return the chosen readings."""
        return self if chosen.all() else self[chosen]

    def opens(self) -> NDArray[np.bool_]:
        """Return which readings are the first of their channel."""
        return np.append(True, self.channel[1:] != self.channel[:-1])[: len(self)]

    def is_late(self) -> NDArray[np.bool_]:
        """Return which readings are no later than the one before them, arriving or stored."""
        before, first = np.roll(self.time, 1), np.flatnonzero(self.opens())
        before[first] = self.last_time[self.channel[first]]
        return self.time <= before

    def late(self) -> Iterator[tuple[int, slice]]:
        """Yield each channel that has a late reading, with the place of all its readings."""
        for number in np.unique(self.channel[self.is_late()]).tolist():
            yield number, slice(*np.searchsorted(self.channel, (number, number + 1)))


def gather(
    view: View, commands: Sequence[RecordReadings], now: int
) -> tuple[Arrivals, dict[int, list[HeldRow]]]:
    """Return the readings that can be taken and, by command, those that must be held."""
    arrivals, state = _table(view, commands), view.state
    for number, sensor in enumerate(arrivals.sensors):
        if sensor.no_data:
            part = slice(*np.searchsorted(arrivals.channel, (number, number + 1)))
            arrivals.void[part] |= np.isin(arrivals.raw[part], sensor.no_data)
    takes = np.array([not (s is _NOBODY or s.formula) for s in arrivals.sensors], bool)
    good = takes[arrivals.channel] & (arrivals.void | np.isfinite(arrivals.raw))
    good &= (arrivals.time <= now + CLOCK_LEAD) & (arrivals.time > _EARLIEST)
    held: dict[int, list[HeldRow]] = {}
    for index in np.flatnonzero(~good).tolist():
        held.setdefault(arrivals.command.item(index), []).append(_held(state, arrivals, index))
    return arrivals.where(good), held


def _table(view: View, commands: Sequence[RecordReadings]) -> Arrivals:
    batches, numbers = [command.batch for command in commands], dict[str, int]()
    named = [
        numbers.setdefault(channel_of(name, True) if command.manual else name, len(numbers))
        for command in commands
        for name in command.batch.sensors
    ]
    command = np.repeat(np.arange(len(batches)), [batch.time.size for batch in batches])
    offsets = np.cumsum([0, *(len(batch.sensors) for batch in batches)])
    sensor, *columns = (
        np.concatenate([getattr(batch, name) for batch in batches])
        for name in ("sensor", *_COLUMNS[2:])
    )
    channel, channels = np.array(named, np.int64)[sensor + offsets[command]], list(numbers)
    known = view.state.sensors
    sensors = [known.get(name) or known.get(sensor_of(name), _NOBODY) for name in channels]
    last_time = np.array(view.twin.read(lambda history: history.last_times(channels)), np.int64)
    table = Arrivals(channels, sensors, last_time, channel, command, *columns)
    return table[np.argsort(channel, stable=True)] if (channel[1:] < channel[:-1]).any() else table


def _held(state: State, arrivals: Arrivals, index: int) -> HeldRow:
    time, raw = arrivals.time.item(index), arrivals.raw.item(index)
    name = sensor_of(arrivals.channels[arrivals.channel[index]])
    if name not in state.sensors:
        reason = "the sensor is retired" if name in state.retired else "the sensor is unknown"
    elif state.sensors[name].formula:
        reason = "the sensor is a derived channel, which takes no readings"
    elif not (arrivals.void[index] or np.isfinite(raw)):
        reason = "the value is not a finite number"
    else:
        reason = "the time lies " + ("in the future" if time > _EARLIEST else "before 1800")
    stamp = np.datetime_as_string(np.datetime64(time, "us"), "us" if time % 10**6 else "s", "UTC")
    sensor = state.sensors.get(name) or state.retired.get(name, _NOBODY)
    return HeldRow(
        sensor=name[:200],
        time=str(stamp),
        value=repr(raw),
        reason=reason,
        row=arrivals.row.item(index),
        unit=sensor.reported_unit,
        no_data=arrivals.void.item(index),
    )
