"""The concrete's temperature on each day of the record, and what it does to the sensors."""

from dataclasses import dataclass

import numpy as np

from damtwin.events.catalog.sensors import LoadKind, Sensor
from damtwin.solver.fe.expansion import thermal_readings
from damtwin.solver.fe.thermal import Temperatures, Weather, conduct
from damtwin.solver.mesh.elements import Array
from damtwin.twin import physics
from damtwin.twin.errors import Refused
from damtwin.twin.studies.model import Current, Recent, current
from damtwin.twin.times import DAY, Times
from damtwin.twin.units import convert
from damtwin.twin.view import View

_YEAR_DAYS = 365
_FEWEST_DAYS = 30
_HELD = 3 * DAY
_WATER_SHARE = 0.7
_POSSIBLE_C = (-70, 70)


@dataclass(frozen=True, eq=False)
class Heat:
    """The temperatures at `times`, noon UTC of each day, computed from the sensors `inputs`.

    The dam counts as free of stress at `reference`, the mean air temperature of the first year.
    """

    times: Times
    temperatures: Temperatures
    reference: float
    inputs: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ThermalResponses:
    """The thermal part of each probed sensor at `heat.times`, in the sensor's unit."""

    heat: Heat
    values: dict[str, Array]

    def at(self, sensor: str, when: Times) -> Array:
        """Return a sensor's thermal part at `when`; NaN over three days outside the record."""
        days = self.heat.times
        inside = (when >= days[0] - _HELD) & (when <= days[-1] + _HELD)
        return np.where(inside, np.interp(when, days, self.values[sensor]), np.nan)


_HEATS: Recent[Heat] = Recent()
_RESPONSES: Recent[ThermalResponses] = Recent()


def thermal_responses(view: View) -> ThermalResponses:
    """Return what the recorded air, water and level do to displacements, strains and stresses.

    Refused without a geometry, or without a month of air temperatures and a level.
    """
    model = current(view)
    heat = recorded_heat(model)

    def build() -> ThermalResponses:
        values = thermal_readings(model.body, heat.temperatures, model.probes, heat.reference)
        names = (probe.name for probe in model.probes)
        return ThermalResponses(heat, dict(zip(names, (values * factors).T, strict=True)))

    factors = model.unit_factors
    return _RESPONSES.get((heat, model.body, tuple(model.probes), factors.tobytes()), build)


def recorded_heat(model: Current) -> Heat:
    """Return the temperatures up to the last whole day of the record."""
    days, weather, inputs, notes = _weather(model.view)
    zones, properties = physics.heat_properties(model.structure, model.view.state.volumes)

    def build() -> Heat:
        temperatures = conduct(model.mesh, zones, weather, properties)
        reference = float(weather.air[:_YEAR_DAYS].mean())
        return Heat(days * DAY + DAY // 2, temperatures, reference, inputs, notes)

    record = np.array([days, weather.air, weather.water, weather.level]).tobytes()
    return _HEATS.get((model.mesh, zones, properties, record, inputs, notes), build)


def load_sensor(view: View, kind: LoadKind) -> Sensor | None:
    """Return the first sensor of a kind that is in service."""
    sensors = view.state.sensors.values()
    return next((each for each in sensors if each.kind == kind and each.in_service), None)


def _weather(view: View) -> tuple[Times, Weather, tuple[str, ...], tuple[str, ...]]:
    kinds: tuple[LoadKind, ...] = ("air_temperature", "water_temperature", "reservoir_level")
    sensors = [load_sensor(view, kind) for kind in kinds]
    air, water, level = map(_daily_means, [view] * 3, sensors, ("degC", "degC", "m"))
    if len(air[0]) < 2 or np.ptp(air[0]) < _FEWEST_DAYS or not len(level[0]):
        raise Refused(
            f"Temperatures in the dam need {_FEWEST_DAYS} days of an air_temperature sensor, "
            "and a reservoir_level. Describe them in dam.toml, and import their readings."
        )
    days, notes = np.arange(int(air[0][0]), int(air[0][-1]) + 1), []
    in_air = _filled(days, *air)
    if len(water[0]):
        in_water = _filled(days, *water).clip(0)
    else:
        in_water = (_WATER_SHARE * in_air).clip(0)
        notes.append(f"No water temperature is recorded: it is {_WATER_SHARE} times the air's.")
    if len(days) < _YEAR_DAYS:
        notes.append("The air's record is under a year long, so the core's temperature is a guess.")
    weather = Weather(in_air, in_water, np.interp(days + 0.5, *level))
    return days, weather, tuple(each.id for each in sensors if each), tuple(notes)


def _daily_means(view: View, sensor: Sensor | None, unit: str) -> tuple[Array, Array]:
    """Return the mean time in days and the mean value of each day's readings."""
    if sensor is None:
        return np.empty(0), np.empty(0)
    series = view.series(sensor.id).measured()
    time, values = series.time / DAY, convert(series.value, sensor.unit, unit)
    kept = (unit == "m") | ((values > _POSSIBLE_C[0]) & (values < _POSSIBLE_C[1]))
    # The last day may have only begun, and each new reading would start the solve again.
    kept &= time < np.floor(time.max(initial=0)) if len(time) > 1 else True
    _, day, counts = np.unique(np.floor(time[kept]), return_inverse=True, return_counts=True)
    return np.bincount(day, time[kept]) / counts, np.bincount(day, values[kept]) / counts


def _filled(days: Times, time: Array, values: Array) -> Array:
    """Return a temperature at each noon. Through a gap it follows the record's own season."""
    both = 2 * np.pi / 365.25 * np.concatenate([time, days + 0.5])
    waves = np.column_stack([np.ones_like(both), np.sin(both), np.cos(both)])
    waves = waves if np.ptp(time) > _YEAR_DAYS / 2 else waves[:, :1]
    season = waves @ np.linalg.lstsq(waves[: len(time)], values)[0]
    anomaly = np.interp(days + 0.5, time, values - season[: len(time)])
    return np.asarray(season[len(time) :] + anomaly)
