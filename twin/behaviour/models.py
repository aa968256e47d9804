"""The behaviour models in service, ready to evaluate with NumPy alone."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

import numpy as np
import orjson

from damtwin.events import blobs
from damtwin.events.catalog.sensors import LoadKind, Sensor
from damtwin.solver.predict.factors import Factors
from damtwin.solver.predict.loads import Loads, Series
from damtwin.solver.predict.predictor import Prediction, Predictor
from damtwin.twin import times
from damtwin.twin.errors import Refused
from damtwin.twin.loads import in_load_unit, load_sensor
from damtwin.twin.queries.register import concerns
from damtwin.twin.state.dam import State
from damtwin.twin.state.fits import Fit
from damtwin.twin.times import Times
from damtwin.twin.view import View

LOAD_KINDS: dict[str, LoadKind] = {
    "level": "reservoir_level",
    "air": "air_temperature",
    "water": "water_temperature",
    "rain": "rainfall",
    "tailwater": "tailwater_level",
}
"""The kind of sensor behind each of the solver's loads."""

_MOST_RESTORED = 20_000
_RESTORED: dict[str, Predictor] = {}
_SPAN = 128 * times.DAY
_MOST_TIMES = 50_000
_MOST_SHARED = 4


@dataclass(frozen=True)
class Model:
    """A sensor's predictor, with the ascending times of the interventions that concern it."""

    sensor: Sensor
    fit: Fit
    predictor: Predictor
    interventions: tuple[int, ...]

    @property
    def loads(self) -> dict[str, str]:
        """The sensor behind each load that the predictor reads."""
        event = self.fit.event
        named = {load: event.loads.get(kind, "") for load, kind in LOAD_KINDS.items()}
        return {load: name for load, name in named.items() if name in event.inputs.sensors}


def in_service(view: View, name: str) -> Model | None:
    """Return a sensor's model; None if it has none, or if an input's unit has changed since."""
    state, fit = view.state, view.state.fits.get(name)
    if fit is None or any(state.sensor(of).unit != unit for of, unit in fit.event.units.items()):
        return None
    sensor, predictor = state.sensor(name), _restored(view, fit.event.blobs[0])
    works = interventions(state, sensor)
    if unseen := [time for time in works if time > predictor.end]:
        predictor = replace(predictor, valid_until=unseen[0])
    return Model(sensor, fit, predictor, works)


def required(view: View, name: str) -> Model:
    """Return a sensor's model, or refuse with the remedy."""
    if model := in_service(view, view.state.sensor(name).id):
        return model
    cause = "a model from before a change of unit" if name in view.state.fits else "no model"
    raise Refused(f"{name} has {cause}. Run `damtwin fit`.")


def interventions(state: State, sensor: Sensor) -> tuple[int, ...]:
    """Return when work was done that may have shifted a sensor's readings."""
    notes = (note for note in state.interventions if concerns(note, sensor.id, sensor.section))
    return tuple(sorted({times.instant(note.time) for note in notes}))


def is_response(sensor: Sensor) -> bool:
    """Return whether a sensor measures what the dam does, and not what acts on it."""
    return sensor.kind not in LOAD_KINDS.values()


def load_sensors(state: State) -> dict[str, str]:
    """Return the id of the sensor that gives each kind of load now."""
    return {kind: each.id for kind in LOAD_KINDS.values() if (each := load_sensor(state, kind))}


def read_load(view: View, name: str, start: int, end: int) -> Series:
    """Return a load sensor's readings as the solver takes them."""
    series = view.series(name, start, end).measured()
    return Series(series.time, in_load_unit(view.state.sensor(name), series.value))


def pack(predictor: Predictor) -> bytes:
    """Return a predictor as a blob."""
    settings, arrays = predictor.export()
    text = np.frombuffer(orjson.dumps(settings, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)
    return blobs.from_arrays({"settings": text, **arrays})


def _restored(view: View, digest: str) -> Predictor:
    if (predictor := _RESTORED.get(digest)) is None:
        if len(_RESTORED) >= _MOST_RESTORED:
            _RESTORED.clear()
        arrays = blobs.to_arrays(view.blob(digest))
        settings = orjson.loads(arrays.pop("settings").tobytes())
        predictor = _RESTORED[digest] = Predictor.restore(settings, arrays)
    return predictor


class Forecaster:
    """Predicts from the loads in one view. Sensors that are read together share the work."""

    def __init__(self, view: View) -> None:
        self.view = view
        self._series: dict[tuple[str, int, int], Series] = {}
        self._factors: dict[tuple[object, ...], Factors] = {}

    def predict(self, model: Model, when: Times) -> Prediction:
        """Return a model's prediction from the loads alone, at one or more ascending times."""
        if when.size > _MOST_TIMES:
            parts = [self.predict(model, part) for part in np.array_split(when, 2)]
            names = (field.name for field in fields(Prediction))
            return Prediction(*(np.concatenate([vars(p)[name] for p in parts]) for name in names))
        start = (int(when[0]) - model.predictor.load_look_back) // _SPAN * _SPAN
        loads = model.loads
        key = (start, when.tobytes(), *loads.items())
        if key not in self._factors:
            if len(self._factors) >= _MOST_SHARED:
                del self._factors[next(iter(self._factors))]
            end = (int(when[-1]) // _SPAN + 1) * _SPAN
            self._factors[key] = Factors(self._loads(loads, start, end), when)
        return model.predictor.predict(self._factors[key])

    def _loads(self, sensors: Mapping[str, str], start: int, end: int) -> Loads:
        for name in sensors.values():
            if (name, start, end) not in self._series:
                self._series[name, start, end] = read_load(self.view, name, start, end)
        return Loads(**{load: self._series[name, start, end] for load, name in sensors.items()})
