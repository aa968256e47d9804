"""Which sensor a live source means by a name, and in which unit it sends."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial

from damtwin.api.ingest.files.vocabulary import fold, split_unit
from damtwin.events.catalog.sensors import Sensor
from damtwin.twin.errors import Refused
from damtwin.twin.units import convert

Match = tuple[str, Callable[[float], float] | None]
"""A sensor's id, or the name itself if it means none; and the conversion of its values."""


class Names:
    """Matches as a file's headings do: by id or `column`, in any case, with a unit in brackets."""

    def __init__(self) -> None:
        self._cached: tuple[object, Callable[[str], Match]] = (None, partial(_match, {}))

    def match(self, sensors: Mapping[str, Sensor], name: str) -> Match:
        """Return what `name` means among the sensors."""
        known, match = self._cached
        if sensors is not known:
            names = {fold(key): sensor for key, sensor in sensors.items()}
            names |= {fold(each.column): each for each in sensors.values() if each.column}
            match = lru_cache(2**16)(partial(_match, {**names, **sensors}))
            self._cached = sensors, match
        return match(name[:400])


def printable(text: str) -> str:
    """Return text that the log can store. JSON can spell half of a surrogate pair."""
    return text.encode(errors="backslashreplace").decode()


def _match(sensors: Mapping[str, Sensor], name: str) -> Match:
    """Return the id that a name means, and the conversion from the unit that it states."""
    for stem, unit in ((name, None), split_unit(name)):
        if sensor := sensors.get(stem) or sensors.get(fold(stem)):
            if not unit:
                return sensor.id, None
            with suppress(Refused):  # Under its full name, it is held as an unknown sensor.
                _converted(sensor, unit, 1.0)
                return sensor.id, partial(_converted, sensor, unit)
    return printable(name), None


def _converted(sensor: Sensor, unit: str, value: float) -> float:
    if value in (sensor.no_data or ()):
        return value
    return float(convert(value, unit, sensor.reported_unit))
