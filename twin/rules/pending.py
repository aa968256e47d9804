"""The twin as it will be once some arriving readings are stored."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from damtwin.twin import times
from damtwin.twin.readings.series import Series
from damtwin.twin.rules.arrivals import Arrivals
from damtwin.twin.view import View


@dataclass(frozen=True, kw_only=True)
class Pending(View):
    """A view that also holds the `new` readings of the commands `first` to `last`, and before.

    `places` says where each channel's readings are in `new`.
    """

    new: Arrivals
    places: dict[str, slice]
    first: int
    last: int

    def raw(self, channel: str, start: int, end: int) -> Series:
        """Return a channel's raw readings, stored and arriving."""
        return super().raw(channel, start, end).merged(self.arrived(channel, start, end))

    def arrived(self, channel: str, start: int, end: int) -> Series:
        """Return a channel's arriving readings. They take positions in the order of `new`."""
        rows = self._rows(channel, 0)
        time = self.new.time[rows]
        index = np.flatnonzero((time >= start) & (time <= end))
        index = rows.start + index[np.argsort(time[index], stable=True)]
        raw, position = self.new.raw[index], self.position + 1 + index
        return Series(self.new.time[index], raw, raw.copy(), 0 * index, position)

    def arriving(self, channel: str) -> slice:
        """Return where in `new` a channel's readings of the commands `first` to `last` are."""
        return self._rows(channel, self.first)

    def _rows(self, channel: str, first: int) -> slice:
        place = self.places.get(channel, slice(0, 0))
        start, stop = place.start + self.new.command[place].searchsorted((first, self.last + 1))
        return slice(int(start), int(stop))


def stages(
    view: View, new: Arrivals, judged: Collection[int], loads: set[str], others: set[str]
) -> Iterator[Pending]:
    """Cut the commands into as few stages as keep any `judged` channel from seeing the future.

    A stage ends before a command that brings one of the `loads` for an instant that it has
    judged already, or any reading of the `others`, which are matched to the nearest instant.
    """
    count = int(new.command.max()) + 1
    edges = np.searchsorted(new.channel, np.arange(len(new.channels) + 1)).tolist()
    places = dict(zip(new.channels, map(slice, edges, edges[1:]), strict=True))
    latest, earliest = np.full(count, times.BEGINNING), np.full(count, times.END)
    for number, (sensor, place) in enumerate(zip(new.sensors, places.values(), strict=True)):
        if count > 1 and number in judged:
            np.maximum.at(latest, new.command[place], new.time[place])
        if sensor.id in others:
            earliest[new.command[place]] = times.BEGINNING + 1
        elif sensor.id in loads:
            np.minimum.at(earliest, new.command[place], new.time[place])
    starts, reached = [0], times.BEGINNING
    for command, (brings, judges) in enumerate(np.column_stack([earliest, latest]).tolist()):
        if brings <= reached:
            starts.append(command)
            reached = times.BEGINNING
        reached = max(reached, judges)
    for first, end in zip(starts, [*starts[1:], count], strict=True):
        yield Pending(
            view.twin, view.state, view.position, new=new, places=places, first=first, last=end - 1
        )
