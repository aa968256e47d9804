"""How well a detector finds faults injected into a sensor's own later readings."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from damtwin.solver.detect import LOOK_BACK, persist
from damtwin.solver.errors import ModelError
from damtwin.solver.persist import Persist
from damtwin.solver.predict.detection import Fault, Verdicts
from damtwin.solver.predict.factors import Factors
from damtwin.solver.predict.loads import DAY, YEAR, Array, Loads, Mask, Series, Times
from damtwin.solver.predict.predictor import Predictor

_ALL = ~Fault(0)
_TRIALS = 20
_SPIKE_EVERY = 20
_FROZEN_READINGS = 20
_QUIET = 90 * DAY


@dataclass(frozen=True)
class Outcome:
    """One kind of fault over all trials. `days_to_detection` is a median; None if never found."""

    injected: int
    found: int
    false_alarms: int
    false_alarms_per_year: float
    days_to_detection: float | None

    @property
    def precision(self) -> float:
        """The share of the alarms that were injected faults."""
        return self.found / max(self.found + self.false_alarms, 1)

    @property
    def recall(self) -> float:
        """The share of the injected faults that were found."""
        return self.found / self.injected

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return 2 * self.found / (self.injected + self.found + self.false_alarms)


def compare(
    predictor: Predictor, loads: Loads, readings: Series, seed: int = 0
) -> dict[str, dict[Fault, Outcome]]:
    """Back-test the readings after a fit: with its model, and with persist detection for spikes."""
    past = readings.between(int(readings.times[0]), predictor.end)
    times, values = readings.times[past.times.size :], readings.values[past.times.size :]
    _require_length(times)
    prediction, published = predictor.predict(Factors(loads, times)), Persist()
    if np.isnan(prediction.expected).all():
        raise ModelError("No later reading has its loads; import them.")
    threshold = published.threshold(past.times, past.values)
    history = np.append(np.full(LOOK_BACK, np.nan), past.values)[-LOOK_BACK:]

    def on_residuals(faulty: Array) -> Verdicts:
        return predictor.detector.classify(times, faulty, prediction.expected, prediction.outside)

    def on_stream(faulty: Array) -> Verdicts:
        found = persist(np.append(history, faulty), LOOK_BACK + np.arange(faulty.size)).which
        return Fault.SPIKE.value * np.bincount(found, minlength=faulty.size)

    def as_published(faulty: Array) -> Verdicts:
        return Fault.SPIKE.value * published.flags(times, faulty, threshold).astype(np.int64)

    scatter = float(np.nanstd(values - prediction.expected))
    return {
        "model": backtest(on_residuals, times, values, scatter, seed),
        "persist": backtest(on_stream, times, values, scatter, seed, Fault.SPIKE),
        "published persist": backtest(as_published, times, values, scatter, seed, Fault.SPIKE),
    }


def backtest(
    judge: Callable[[Array], Verdicts],
    times: Times,
    values: Array,
    scatter: float,
    seed: int = 0,
    faults: Fault = _ALL,
) -> dict[Fault, Outcome]:
    """Inject each kind of fault into `values`, and score the verdicts that `judge` gives on them.

    Spikes and steps measure 2 to 4 times the root mean square change between readings. A drift
    grows by three times `scatter` in a year, and is tried if the readings span more than that.
    Every alarm on the untouched record counts as false, and never as finding a fault.
    """
    _require_length(times)
    random = np.random.default_rng(seed)
    untouched, years = judge(values), float(times[-1] - times[0]) / YEAR
    outcomes = {}
    for fault in faults if years > 1 else faults & ~Fault.DRIFT:
        usual: Mask = untouched & fault.value > 0
        delays, false_alarms = [], 0
        for _ in range(_TRIALS):
            faulty, spans = _inject(fault, times, values, scatter, random)
            flagged: Mask = judge(faulty) & fault.value > 0
            for first, last in spans:
                hits = times[first:last][(flagged & ~usual)[first:last]]
                delays.append((hits[0] - times[first]) / DAY if hits.size else np.nan)
                flagged[first : None if fault is Fault.DRIFT else last] = False
            false_alarms += _alarms(fault, times[flagged])
        found = np.array(delays)[np.isfinite(delays)]
        outcomes[fault] = Outcome(
            injected=len(delays),
            found=found.size,
            false_alarms=false_alarms,
            false_alarms_per_year=_alarms(fault, times[usual]) / years,
            days_to_detection=float(np.median(found)) if found.size else None,
        )
    return outcomes


def _require_length(times: Times) -> None:
    if times.size < 2 * _FROZEN_READINGS or times[-1] == times[0]:
        raise ModelError(
            f"A back-test needs {2 * _FROZEN_READINGS} readings after the fit; got {times.size}."
        )


def _alarms(fault: Fault, times: Times) -> int:
    """Count alarms. A lasting fault raises a new one only after a quiet season."""
    if fault in Fault.SPIKE | Fault.STEP or not times.size:
        return times.size
    return 1 + int((np.diff(times) > _QUIET).sum())


def _inject(
    fault: Fault, times: Times, values: Array, scatter: float, random: np.random.Generator
) -> tuple[Array, list[tuple[int, int]]]:
    """Return faulty values, and for each fault the rows in which finding it counts."""
    faulty = values.copy()
    change = float(np.sqrt(np.mean(np.diff(values) ** 2)))
    sizes = random.uniform(2, 4, values.size) * random.choice([-change, change], values.size)
    first = int(random.integers(3, values.size - _FROZEN_READINGS))
    if fault is Fault.SPIKE:
        rows = random.choice(np.arange(3, values.size), values.size // _SPIKE_EVERY, replace=False)
        faulty[rows] += sizes[rows]
        return faulty, [(row, row + 1) for row in rows]
    if fault is Fault.STEP:
        faulty[first:] += sizes[0]
        return faulty, [(first, first + 3)]
    if fault is Fault.FROZEN:
        faulty[first : first + _FROZEN_READINGS] = values[first]
        return faulty, [(first, first + _FROZEN_READINGS)]
    start = random.integers(times[0], times[-1] - YEAR)
    faulty += np.sign(sizes[0]) * 3 * scatter * np.maximum(times - start, 0) / YEAR
    first, last = np.searchsorted(times, [start, start + YEAR + 1])
    return faulty, [(first, last)]
