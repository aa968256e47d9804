"""One interface to every behaviour model: `fit`, and the `Predictor` that it returns.

Times are int64 microseconds since 1970 UTC, ascending. Values are in the sensor's own unit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from damtwin.solver.errors import ModelError
from damtwin.solver.predict.ahead import Ahead
from damtwin.solver.predict.behaviour import Behaviour
from damtwin.solver.predict.curve import Curve, Responses
from damtwin.solver.predict.detection import Detector, learn_normal
from damtwin.solver.predict.factors import Factors, Frame, loads_of
from damtwin.solver.predict.learned import SEQUENCE_DAYS, Learned
from damtwin.solver.predict.loads import DAY, Array, Loads, Mask, Series, Times
from damtwin.solver.predict.record import Record, prepare
from damtwin.solver.predict.scores import score
from damtwin.solver.predict.training import MODELS, train

__all__ = [
    "MODELS",
    "Band",
    "Factors",
    "Loads",
    "Prediction",
    "Predictor",
    "Responses",
    "Series",
    "fit",
]

_FORMAT = 1
_WATCHED = {
    "level": "level",
    "air": "air~5",
    "water": "water~5",
    "rain": "rain~5",
    "tailwater": "tailwater",
}


@dataclass(frozen=True)
class Band:
    """Expected values with their 95% limits; all NaN where a needed load is missing or too old."""

    expected: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Prediction(Band):
    """A band from the loads alone. The three parts add up to `expected`.

    `outside` marks loads beyond the range of the fit, and times after an intervention that it did
    not see.
    """

    water: Array
    thermal: Array
    irreversible: Array
    outside: Mask


@dataclass(frozen=True)
class Predictor:
    """A fitted model of one sensor, as plain data.

    It was fitted on `count` readings from `start` to `end`. `scores` come from rolling-origin
    validation, from the loads alone, and `notes` say what could not be used or identified.
    `half_width` is that of the 95% band in validation, which looked up to `horizon` ahead.
    """

    model: str
    start: int
    end: int
    count: int
    scores: dict[str, float | None]
    notes: tuple[str, ...]
    frame: Frame
    behaviour: Behaviour
    detector: Detector
    half_width: float
    horizon: int
    ranges: dict[str, tuple[float, float]]
    valid_until: int | None

    @property
    def loads(self) -> tuple[str, ...]:
        """The fields of `Loads` without which there is no prediction."""
        return loads_of(self.behaviour.terms)

    @property
    def load_look_back(self) -> int:
        """The microseconds of load history needed before the first of the `Factors`' times."""
        sequence = SEQUENCE_DAYS * DAY if self.behaviour.learned else 0
        return self.frame.look_back((*self.behaviour.terms, *self.ranges)) + sequence

    @property
    def reading_look_back(self) -> int:
        """The number of earlier readings that `ahead` and `detector.sudden` use."""
        return self.detector.reading_look_back

    def predict(self, factors: Factors) -> Prediction:
        """Predict from the loads alone. The band widens with the years and outside the range."""
        water, thermal, irreversible = self.behaviour.parts(factors, self.frame)
        expected = water + thermal + irreversible
        excess = np.zeros(expected.size)
        for name, (low, high) in self.ranges.items():
            distance = np.abs(factors.factor(name, self.frame) - (low + high) / 2)
            excess = np.fmax(excess, distance / (high - low) - 0.5)
        beyond = np.maximum((factors.times - self.end) / (1.5 * self.horizon), 0)
        half = self.half_width * np.sqrt(1 + beyond**2) * (1 + 5 * excess)
        outside = excess > 0
        if self.valid_until is not None:
            outside |= factors.times >= self.valid_until
        return Prediction(
            expected, expected - half, expected + half, water, thermal, irreversible, outside
        )

    def ahead(self, times: Times, values: Array, prediction: Band) -> Band:
        """Predict each reading from `prediction`, made for the same times, and the earlier values.

        Put `reading_look_back` earlier readings in front of the new ones, and drop their results.
        A reading with none before it gets the band from the loads alone.
        """
        base = prediction.expected
        shift, half = self.detector.ahead.forecast(times, values - base, base)
        alone = np.isnan(shift)
        expected = np.where(alone, base, base + shift)
        half = np.where(alone, prediction.high - base, half)
        return Band(expected, expected - half, expected + half)

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return settings that JSON can hold, and arrays by name."""
        arrays: dict[str, Array] = {}

        def plain(value: Any, path: str) -> Any:
            if isinstance(value, np.ndarray):
                arrays[path] = value
                return {"array": path}
            if isinstance(value, dict):
                return {key: plain(item, f"{path}.{key}") for key, item in value.items()}
            return list(value) if isinstance(value, tuple) else value

        return {"format": _FORMAT, **plain(asdict(self), "predictor")}, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> "Predictor":
        """Return the predictor that `export` described."""
        if settings.get("format") != _FORMAT:
            raise ModelError(f"This model has format {settings.get('format')}; upgrade damtwin.")
        kinds: dict[str, Any] = {
            "frame": Frame, "behaviour": Behaviour, "curve": Curve, "learned": Learned,
            "detector": Detector, "ahead": Ahead,
        }  # fmt: skip

        def rich(value: Any, name: str) -> Any:
            if not isinstance(value, Mapping):
                return tuple(value) if isinstance(value, list) else value
            if "array" in value:
                return arrays[value["array"]]
            return kinds.get(name, dict)(**{key: rich(item, key) for key, item in value.items()})

        return cls(**{key: rich(item, key) for key, item in settings.items() if key != "format"})


def fit(
    model: str,
    times: Times,
    values: Array,
    loads: Loads,
    *,
    heel: float | None = None,
    interventions: Sequence[int] = (),
    responses: Responses | None = None,
    seed: int = 0,
) -> Predictor:
    """Fit one of MODELS to a sensor's readings.

    The level is clipped at `heel`, which is found from the data if not given. The reading may shift
    at each of the `interventions`. `responses` are needed by the hybrids, and help `auto`.
    """
    if model not in MODELS:
        raise ModelError(f"There is no model {model!r}. Choose from: {', '.join(MODELS)}.")
    readings = Series(times, values)
    record, notes = prepare(readings, loads, heel, interventions, responses)
    behaviour, folds = train(model, record, seed)
    runs = [run for run in (fold.run() for fold in folds) if run[1].size > 1]
    if not runs:
        raise ModelError("Too few late readings have their loads to validate on; import more.")
    errors = np.concatenate([residuals.values for residuals, _ in runs])
    expected = np.concatenate([expected for _, expected in runs])
    detector = learn_normal(runs, record.values)
    end = int(readings.times[-1])
    return Predictor(
        model=model,
        start=int(readings.times[0]),
        end=end,
        count=record.values.size,
        scores=asdict(score(expected + errors, expected)),
        notes=tuple(notes),
        frame=record.frame,
        behaviour=behaviour,
        detector=detector,
        half_width=max(1.96 * detector.scatter, detector.resolution),
        horizon=max(int(np.ptp(residuals.times)) for residuals, _ in runs) + DAY,
        ranges=_ranges(record, behaviour),
        valid_until=next((time for time in record.interventions if time > end), None),
    )


def _ranges(record: Record, behaviour: Behaviour) -> dict[str, tuple[float, float]]:
    """Return the range of each load over the fit, with a margin. A constant level has one too."""
    ranges = {}
    for load in dict.fromkeys(("level", *loads_of(behaviour.terms))):
        values = record.factors.factor(_WATCHED[load], record.frame)
        if np.isfinite(values).any():
            low, high = float(np.nanmin(values)), float(np.nanmax(values))
            margin = 0.02 * (high - low) or 0.5
            ranges[_WATCHED[load]] = (low - margin, high + margin)
    return ranges
