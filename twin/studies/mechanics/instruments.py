"""What the instruments would read. Each has its own zero, so it goes from its last reading."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from damtwin.events.catalog.sensors import LEVELS, Sensor
from damtwin.solver.mesh.elements import Array
from damtwin.twin.loads import load_sensor
from damtwin.twin.readings.calibration import calibrate
from damtwin.twin.readings.series import Series
from damtwin.twin.requests import Answer
from damtwin.twin.studies.band import half_widths
from damtwin.twin.studies.heat import recorded_heat
from damtwin.twin.studies.mechanics.case import Case, as_it_was, moduli_of
from damtwin.twin.studies.mechanics.present import present
from damtwin.twin.studies.mechanics.responses import Parts, loads_of, sensor_parts
from damtwin.twin.studies.mechanics.seepage import piezometers
from damtwin.twin.studies.model import Current, Recent
from damtwin.twin.times import END
from damtwin.twin.units import convert
from damtwin.twin.view import View

_TOTALS: Recent[dict[str, float]] = Recent(64)


def instruments(model: Current, case: Case, parts: Parts) -> dict[str, Answer]:
    """Return each sensor's computed value, its change, and the reading that would follow.

    A reading may be older than the last level, so it is set against the loads of its own time.
    """
    totals, rows = cache(lambda when: _totals(model, case, when)), {}
    now, today = present(model.view), totals(END)
    for name, value in _sums(parts).items():
        sensor = model.view.state.sensors[name]
        reading = now.reading(name) if sensor.in_service else None
        then = totals(reading.time).get(name) if reading else None
        would = reading.value + value - then if reading and then is not None else None
        rows[name] = {
            "unit": sensor.unit,
            "section": sensor.section,
            "value": value,
            "parts": parts[name],
            "change": value - today[name] if name in today else None,
            "reading": reading and reading.value,
            "read_at": reading and reading.time_text,
            "would_read": would,
            "limits_passed": None if would is None else _passed(model, case, sensor, would),
        }
    return rows


def limits_passed(model: Current, case: Case, sensors: dict[str, Answer]) -> dict[str, list[str]]:
    """Return the limits that would be passed, by sensor; those on the water levels included."""
    found = {name: row["limits_passed"] for name, row in sensors.items()}
    levels = {"reservoir_level": case.loads.level, "tailwater_level": case.tailwater}
    for each in model.sensors:
        if each.limits and (level := levels.get(each.kind)) is not None:
            found[each.id] = _passed(model, case, each, convert(level, "m", each.unit))
    return {name: limits for name, limits in found.items() if limits}


def bands(model: Current, case: Case) -> dict[str, Answer]:
    """Return the 95% half-widths that the identified moduli give each value and its change."""
    if case.moduli != moduli_of(model, {}) or not model.view.state.model.covariance:
        return {}
    loads = [loads_of(model, each) for each in (case, _real(model, case, END)) if each]

    def read(moduli: Array) -> Array:
        values = [np.sum([*model.reduced.read(each, moduli).values()], axis=0) for each in loads]
        changes = [values[0] - today for today in values[1:]]
        return np.asarray(np.array([values[0], *changes]) * model.unit_factors)

    widths = np.transpose(np.asarray(half_widths(model, read))).tolist()
    return {
        probe.name: dict(zip(("value_band", "change_band"), row, strict=False))
        for probe, row in zip(model.probes, widths, strict=True)
    }


def _real(model: Current, case: Case, when: int) -> Case | None:
    """Return the real dam at an instant, or at the last level read, if its loads are known."""
    level = present(model.view).load("reservoir_level", when)
    if level is None:
        return None
    when = level.time if when == END else when
    if case.weather is not None and not recorded_heat(model).covers(when):
        return None
    return as_it_was(model, case, level.value, when)


def _totals(model: Current, case: Case, when: int) -> dict[str, float]:
    if (real := _real(model, case, when)) is None:
        return {}
    key = (model.view.twin, model.view.position, model.view.at, real)
    return _TOTALS.get(key, lambda: _sums(sensor_parts(model, real) | piezometers(model, real)))


def _sums(parts: Parts) -> dict[str, float]:
    return {name: sum(each.values()) for name, each in parts.items()}


def _passed(model: Current, case: Case, sensor: Sensor, value: float) -> list[str]:
    beyond = (
        name
        for name, limit in _limits(model, case, sensor)
        if (value > limit if name.startswith("high") else value < limit)
    )
    return [*dict.fromkeys(beyond), *_raw_passed(model, sensor, value)]


def _raw_passed(model: Current, sensor: Sensor, value: float) -> Iterator[str]:
    """Yield the limits on raw values that `value` lies beyond, calibrated as the last reading."""
    bounds = sensor.limits and sensor.limits.raw
    if not bounds or not (last := present(model.view).reading(sensor.id)):
        return
    for name in LEVELS:
        if (limit := getattr(bounds, name)) is not None:
            # A gauge's raw value may fall as its reading rises.
            within = limit + 1e-6 * (abs(limit) or 1) * (-1 if name.startswith("high") else 1)
            edge, inner = _calibrated(model.view, sensor, last.time, np.array([limit, within]))
            if (value - edge) * (edge - inner) > 0:
                yield f"raw_{name}"


def _calibrated(view: View, sensor: Sensor, time: int, raw: Array) -> Array:
    zeros = np.zeros(len(raw), np.int64)
    series = Series(zeros + time, raw.copy(), raw, zeros.copy(), zeros)
    calibrate(sensor, view.state.changes.get(sensor.id, ()), series, partial(view.beside, sensor))
    return series.value


def _limits(model: Current, case: Case, sensor: Sensor) -> Iterator[tuple[str, float]]:
    """Yield a sensor's fixed limits, and those that follow the reservoir's level."""
    if not (limits := sensor.limits):
        return
    yield from ((name, limit) for name in LEVELS if (limit := getattr(limits, name)) is not None)
    if (table := limits.reservoir) and (gauge := load_sensor(model.view.state, "reservoir_level")):
        level = convert(case.loads.level, "m", gauge.unit)
        for name in LEVELS:
            if row := getattr(table, name):
                yield name, float(np.interp(level, table.levels, row))
