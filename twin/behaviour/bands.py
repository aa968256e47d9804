"""Expected values for stored readings."""

import numpy as np

from damtwin.twin import times
from damtwin.twin.behaviour.models import Forecaster, Model, in_service
from damtwin.twin.readings.history import channel_of
from damtwin.twin.readings.series import Array, Flag, Series
from damtwin.twin.view import View


def ahead(view: View, sensor: str, series: Series) -> Array:
    """Return expected, low and high, one reading ahead, with shape (3, readings).

    They are NaN without a model, a value or the loads. Manual and automatic readings each follow
    their own kind, so that neither of two at one instant informs the other.
    """
    band = np.full((3, len(series)), np.nan)
    model = in_service(view, sensor)
    if model is None or not len(series):
        return band
    forecaster = Forecaster(view)
    known = view.series(sensor, _start(view, model, int(series.time[0])), int(series.time[-1]))
    for manual in (False, True):
        own = known[known.has(Flag.MANUAL) == manual].measured()
        rows = np.flatnonzero((series.has(Flag.MANUAL) == manual) & np.isfinite(series.value))
        if rows.size:
            first = int(own.time.searchsorted(series.time[rows[0]]))
            own = own[max(first - model.predictor.reading_look_back, 0) :]
            found = model.predictor.ahead(own.time, own.value, forecaster.predict(model, own.time))
            places = np.searchsorted(own.time, series.time[rows])
            band[:, rows] = found.expected[places], found.low[places], found.high[places]
    return band


def _start(view: View, model: Model, first: int) -> int:
    """Return from when to read, to have the readings that a forecast at `first` rests on."""
    sensor, count = model.sensor, model.predictor.reading_look_back
    if sensor.formula or sensor.calibration or sensor.id in view.state.changes:
        return times.BEGINNING  # its raw readings do not tell which have a value
    channels = (channel_of(sensor.id, manual) for manual in (False, True))
    earlier = (view.last_raw(name, first - 1, count, measured=True) for name in channels)
    return min((int(each.time[0]) for each in earlier if len(each)), default=first)
