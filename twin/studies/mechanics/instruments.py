"""What the instruments would read. Each has its own zero, so it goes from its last reading."""

from functools import cache

from damtwin.events.catalog.sensors import Limits, Sensor
from damtwin.twin.requests import Answer
from damtwin.twin.studies.heat import recorded_heat
from damtwin.twin.studies.mechanics.case import Case, as_it_was
from damtwin.twin.studies.mechanics.present import Reading, present
from damtwin.twin.studies.mechanics.responses import Parts, sensor_parts
from damtwin.twin.studies.mechanics.seepage import piezometers
from damtwin.twin.studies.model import Current, Recent

_TOTALS: Recent[dict[str, float]] = Recent(64)


def instruments(model: Current, case: Case, parts: Parts) -> dict[str, Answer]:
    """Return each sensor's computed value, its change, and the reading that would follow.

    A reading may be older than the last level, so it is set against the loads of its own time.
    """
    now = present(model.view)
    latest = now.load("reservoir_level")

    @cache
    def totals(when: int) -> dict[str, float]:
        level = now.load("reservoir_level", when)
        if level is None or (case.weather is not None and not recorded_heat(model).covers(when)):
            return {}
        real = as_it_was(model, case, level.value, when)
        key = (model.view.twin, model.view.position, model.view.at, real)
        return _TOTALS.get(key, lambda: _sums(sensor_parts(model, real) | piezometers(model, real)))

    today, rows = totals(latest.time) if latest else {}, {}
    for name, value in _sums(parts).items():
        sensor = model.view.state.sensors[name]
        reading = now.reading(name) if sensor.in_service else None
        then = totals(reading.time).get(name) if reading else None
        rows[name] = {
            "unit": sensor.unit,
            "section": sensor.section,
            "value": value,
            "parts": parts[name],
            "change": value - today[name] if name in today else None,
            **_forecast(sensor, reading, None if then is None else value - then),
        }
    return rows


def passed(limits: Limits | None, value: float) -> list[str]:
    """Return the names of the limits that a value lies beyond."""
    sides = (("low_low", -1), ("low", -1), ("high", 1), ("high_high", 1))
    return [
        name
        for name, sign in (sides if limits else ())
        if (limit := getattr(limits, name)) is not None and sign * (value - limit) > 0
    ]


def _sums(parts: Parts) -> dict[str, float]:
    return {name: sum(each.values()) for name, each in parts.items()}


def _forecast(sensor: Sensor, reading: Reading | None, change: float | None) -> Answer:
    value = None if reading is None or change is None else reading.value + change
    return {
        "reading": reading and reading.value,
        "read_at": reading and reading.time_text,
        "would_read": value,
        "limits_passed": None if value is None else passed(sensor.limits, value),
    }
