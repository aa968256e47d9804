"""The readings that a scenario is set against."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from damtwin.events.catalog.sensors import LoadKind
from damtwin.solver.mesh.elements import Mask
from damtwin.twin import times
from damtwin.twin.loads import in_load_unit, load_sensor, load_series
from damtwin.twin.readings.series import Flag, Series
from damtwin.twin.studies.model import Recent
from damtwin.twin.view import View

_LOOK_BACK = 366 * times.DAY


@dataclass(frozen=True)
class Reading:
    """A sensor's last value. It is `doubtful` if it is an outlier that nobody has cleared."""

    time: int
    value: float
    doubtful: bool

    @cached_property
    def time_text(self) -> str:
        """The time in ISO 8601."""
        return times.text(self.time)


class Present:
    """The last readings in a view, each looked up once."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.reading, self.load = cache(self._reading), cache(self._load)

    @cached_property
    def observed(self) -> tuple[float, float] | None:
        """The lowest and highest reservoir level on record in m, without outliers."""
        series = load_series(self._view, "reservoir_level")
        levels = series.value[~_doubtful(series)]
        return (float(levels.min()), float(levels.max())) if len(levels) else None

    def _reading(self, name: str, end: int = times.END) -> Reading | None:
        last = self._last(name, end)
        if not len(last):
            return None
        return Reading(last.time.item(), last.value.item(), bool(_doubtful(last)))

    def _load(self, kind: LoadKind, end: int = times.END) -> Reading | None:
        sensor = load_sensor(self._view.state, kind)
        found = self.reading(sensor.id, end) if sensor else None
        if not (sensor and found):
            return None
        value = in_load_unit(sensor, np.array([found.value])).item()
        return Reading(found.time, value, found.doubtful)

    def _last(self, name: str, end: int) -> Series:
        last = self._view.latest(name, end)
        if len(last) and not len(last.measured()):
            return self._view.series(name, last.time.item() - _LOOK_BACK, end).measured()[-1:]
        return last


_PRESENTS: Recent[Present] = Recent()


def present(view: View) -> Present:
    """Return the last readings in `view`."""
    return _PRESENTS.get((view.twin, view.position, view.at), lambda: Present(view))


def _doubtful(series: Series) -> Mask:
    return series.has(Flag.OUTLIER) & ~series.has(Flag.DISMISSED | Flag.VERIFIED)
