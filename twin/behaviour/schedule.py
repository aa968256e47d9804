"""When a model in service is due for a refit, and on which readings."""

from dataclasses import dataclass

from damtwin.twin import lineage, times
from damtwin.twin.behaviour.models import air_sensors, interventions, is_response, load_sensors
from damtwin.twin.readings.history import channel_of
from damtwin.twin.state.fits import Fit
from damtwin.twin.view import View

_AGE = 365 * times.DAY
_PROBATION = 180 * times.DAY
"""Readings are watched this long before they are learned, or a slow drift would never show."""
_SETTLING = _RETRY = 30 * times.DAY


@dataclass(frozen=True)
class Refit:
    """Why a refit is due, how far it is to read, and the time of the sensor's last reading."""

    cause: str
    until: int
    seen: int


def due(view: View) -> dict[str, Refit]:
    """Return the refits that are due, by sensor. This reads nothing from the database."""
    state, found = view.state, {}
    loads, airs = load_sensors(state), air_sensors(state)
    for name, fit in state.fits.items():
        sensor = state.sensors.get(name)
        air = fit.event.loads.get("air_temperature")
        own = loads | {"air_temperature": air} if air and air in airs else loads
        refit = sensor and sensor.in_service and is_response(sensor) and _refit(view, fit, own)
        if refit and not _has_just_failed(fit, refit):
            found[name] = refit
    return found


def _refit(view: View, fit: Fit, loads: dict[str, str]) -> Refit | None:
    event, sensor = fit.event, view.state.sensors[fit.event.sensor]
    names = lineage.sources(view.state, sensor) if sensor.formula else [sensor.id]
    channels = [channel_of(name, manual) for name in names for manual in (False, True)]
    until = times.instant(event.until)
    seen = max(until, *view.twin.read(lambda history: history.last_times(channels)))
    settled = until if event.pinned else max(until, seen - _SETTLING)
    works = {time for time in interventions(view.state, sensor) if time <= settled}
    if unseen := works - set(map(times.instant, event.interventions)):
        return Refit("intervention", seen if max(unseen) > until else until, seen)
    if fit.outdated:
        return Refit("outdated", until, seen)
    if loads != event.loads:
        return Refit("other load sensors", until, seen)
    if seen - until > _AGE and not event.pinned:
        return Refit("age", seen - _PROBATION, seen)
    return None


def _has_just_failed(fit: Fit, refit: Refit) -> bool:
    if fit.failed is None or fit.failed.cause != refit.cause:
        return False
    return refit.seen - times.instant(fit.failed.seen) < _RETRY
