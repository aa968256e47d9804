"""`estimate`: the hybrid's displacement at a point that has no sensor."""

import math

import numpy as np

from damtwin.events.catalog.sensors import Point
from damtwin.solver.fe.expansion import thermal_readings
from damtwin.solver.fe.probes import Probe
from damtwin.solver.predict.loads import Array
from damtwin.solver.predict.transfer import transfer
from damtwin.solver.reduced import Reduced
from damtwin.twin import physics, times
from damtwin.twin.behaviour.models import Forecaster, in_service
from damtwin.twin.errors import Refused
from damtwin.twin.loads import load_series
from damtwin.twin.progress import Progress
from damtwin.twin.readings.series import Series
from damtwin.twin.requests import Answer
from damtwin.twin.rules.trials import Estimate
from damtwin.twin.studies.heat import recorded_heat
from damtwin.twin.studies.model import Current, current
from damtwin.twin.units import convert
from damtwin.twin.view import View

_NEAREST = 4
_LEVELS = 121
_ALIGNED = 0.9
"""The least cosine between the direction that is asked for and that of a sensor."""


@physics.refusing()
def estimate(view: View, request: Estimate, progress: Progress) -> Answer:
    """Return the point's displacement in mm since the period's start, at each reservoir level."""
    model, point = current(view), Probe("at that position", request.position, request.direction)
    level = load_series(view, "reservoir_level", *request.period(view))
    if not len(level):
        raise Refused("No reservoir level is recorded in that period. Import some.")
    fitted = {each.name: found for each in model.probes if (found := in_service(view, each.name))}
    near = [each for each in model.probes if each.name in fitted and _guides(each, point.direction)]
    near = sorted(near, key=lambda each: math.dist(each.position, point.position))[:_NEAREST]
    computed, forecaster = _computed(model, [point, *near], level), Forecaster(view)
    if not near:
        raise Refused(
            "That needs a displacement sensor with a position, about the same direction and a "
            "model. Describe one, and run `damtwin fit`."
        )
    expected = [
        convert(forecaster.predict(own, level.time).expected, own.sensor.unit, "mm")
        for own in (fitted[each.name] for each in near)
    ]
    distances = np.array([math.dist(each.position, point.position) for each in near])
    values = transfer(computed[0], computed[1:], np.array(expected), distances)
    first = int(np.argmax(np.isfinite(values)))
    rows = zip(times.texts(level.time), values, computed[0] - computed[0, first], strict=True)
    return {
        "unit": "mm",
        "since": times.text(level.time[first]),
        "sensors": [each.name for each in near],
        "estimates": [
            {"time": time, "change": float(value), "fe_alone": float(plain)}
            for time, value, plain in rows
        ],
    }


def _guides(probe: Probe, direction: Point) -> bool:
    lengths = math.hypot(*probe.direction) * math.hypot(*direction)
    aligned = abs(float(np.dot(probe.direction, direction))) >= _ALIGNED * lengths
    return probe.quantity == "displacement" and aligned


def _computed(model: Current, probes: list[Probe], level: Series) -> Array:
    """Return the FE response to water and heat in mm, a row for each probe."""
    levels = np.linspace(level.value.min(), level.value.max(), _LEVELS)
    water = Reduced(model.body, probes).water(model.materials.modulus[None], levels)[0]
    heat = recorded_heat(model)
    thermal = thermal_readings(model.body, heat.temperatures, probes, heat.reference)
    covered = np.abs(level.time.clip(heat.times[0], heat.times[-1]) - level.time) <= 3 * times.DAY
    rows = [
        np.interp(level.value, levels, by_level) + np.interp(level.time, heat.times, by_day)
        for by_level, by_day in zip(water.T, thermal.T, strict=True)
    ]
    return np.where(covered, 1e3 * np.array(rows), np.nan)
