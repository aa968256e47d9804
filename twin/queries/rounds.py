"""The sheet for a round of the galleries: what each instrument last showed, and should show."""

import numpy as np

from damtwin.events.catalog.sensors import Sensor
from damtwin.solver.predict.predictor import Band
from damtwin.twin import times
from damtwin.twin.behaviour.models import Forecaster, in_service
from damtwin.twin.readings.series import Flag, Series
from damtwin.twin.requests import Answer, Query
from damtwin.twin.view import View

_LOOK_BACK = 366 * times.DAY
_FEWEST = 3
_MARGIN = 0.1  # of the year's range, so that a slightly new extreme raises no doubt


class RoundQuery(Query):
    """List a section's instruments with their last raw values and the ranges to expect."""

    section: str
    """The section."""


def sheet(view: View, query: RoundQuery) -> Answer:
    """Return a line for each instrument in service, with numbers as its dial shows them."""
    section, forecaster = view.state.section(query.section), Forecaster(view)
    now = times.now() if view.at == times.END else view.at
    sensors = (each for each in view.state.sensors.values() if each.section == section)
    read = [each for each in sensors if each.in_service and not each.formula]
    return {"section": section, "sensors": [_line(view, forecaster, each, now) for each in read]}


def _line(view: View, forecaster: Forecaster, sensor: Sensor, now: int) -> Answer:
    changes = [times.instant(each.since) for each in view.state.changes.get(sensor.id, ())]
    is_converted = bool(sensor.calibration or sensor.raw_unit or changes)
    last = view.last_measured(sensor.id)
    # Raw values from before the instrument was moved or changed say nothing about today's.
    start = max([(last or now) - _LOOK_BACK, *(since for since in changes if since <= now)])
    year = view.series(sensor.id, start).measured()
    model = None if is_converted else in_service(view, sensor.id)
    predicted = model and _predicted(forecaster.predict(model, np.array([now])))
    return {
        "sensor": sensor.id,
        "unit": sensor.raw_unit or (None if sensor.calibration else sensor.unit),
        "last": year.raw[-1].item() if len(year) else None,
        "time": times.text(year.time[-1]) if len(year) else None,
    } | (predicted or _seen(year))


def _predicted(found: Band) -> Answer | None:
    if np.isnan(found.expected.item()):
        return None
    return {"low": found.low.item(), "high": found.high.item(), "basis": "model"}


def _seen(year: Series) -> Answer:
    raw = year.raw[~year.has(Flag.OUTLIER)]
    if raw.size < _FEWEST:
        return {"low": None, "high": None, "basis": None}
    margin = _MARGIN * np.ptp(raw)
    return {"low": float(raw.min() - margin), "high": float(raw.max() + margin), "basis": "history"}
