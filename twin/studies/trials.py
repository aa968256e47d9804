"""`evaluate` and `backtest`: how the models do on readings that they have not seen."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from damtwin.solver.errors import ModelError
from damtwin.solver.predict.backtest import compare
from damtwin.solver.predict.factors import Factors
from damtwin.solver.predict.loads import Array, Loads, Series
from damtwin.solver.predict.scores import coverage, score
from damtwin.solver.predict.training import MODELS, NEED_RESPONSES
from damtwin.twin import times
from damtwin.twin.progress import Progress
from damtwin.twin.requests import Answer
from damtwin.twin.rules.trials import Backtest, Evaluate
from damtwin.twin.studies.lessons import Lesson, School, chosen, nothing
from damtwin.twin.view import View

TABLES = ("from_loads", "one_reading_ahead")
_MOST_DRAWN = 1500


@dataclass(frozen=True)
class Trial:
    """One model's scores for each of TABLES, and some of the later readings to draw.

    `bands` has the shape (TABLES, expected and low and high, those readings).
    """

    sensor: str
    model: str
    scores: list[Answer]
    later: Series
    bands: Array


def evaluate(view: View, request: Evaluate, progress: Progress) -> Answer:
    """Return the errors of each model and sensor on the later readings."""
    return tried(view, request, progress)[0]


def tried(view: View, request: Evaluate, progress: Progress) -> tuple[Answer, list[Trial]]:
    """Return what `evaluate` does, and the trials behind it."""
    split, kinds = times.instant(request.split, view.state.timezone), request.model or MODELS
    sensors, school = chosen(view, request.sensor), School(view, kinds, split, request.seed)
    pairs = {
        sensor.id: [
            kind
            for kind in dict.fromkeys(kinds)
            if request.model or kind not in NEED_RESPONSES or school.has_responses(sensor)
        ]
        for sensor in sensors
    }

    def lessons() -> Iterator[Lesson]:
        for sensor in sensors:
            readings = school.readings(sensor)
            yield from (school.lesson(sensor, kind, readings, split) for kind in pairs[sensor.id])

    trials, skipped = list[Trial](), dict[tuple[str, str], list[str]]()
    for lesson, found in school.run(_score, lessons(), sum(map(len, pairs.values())), progress):
        if isinstance(found, str):
            skipped.setdefault((lesson.sensor, found), []).append(lesson.model)
        else:
            trials.append(found)
    if not trials:
        raise nothing("evaluated", dict(skipped.keys()))
    answer: Answer = {"split": times.text(split)}
    for index, table in enumerate(TABLES):
        answer[table] = [
            {"sensor": each.sensor, "model": each.model} | each.scores[index] for each in trials
        ]
    rows = [
        {"sensor": name, "models": kinds, "reason": why} for (name, why), kinds in skipped.items()
    ]
    return answer | {"skipped": rows, "warnings": school.warnings}, trials


def backtest(view: View, request: Backtest, progress: Progress) -> Answer:
    """Return how well each test finds each kind of injected fault."""
    split = times.instant(request.split, view.state.timezone) if request.split else times.END
    sensors, school = (
        chosen(view, request.sensor),
        School(view, [request.model], split, request.seed),
    )

    def lessons() -> Iterator[Lesson]:
        for sensor in sensors:
            readings, until = school.readings(sensor), split
            if readings.times.size and not request.split:
                until = int(readings.times[0] + 2 * np.ptp(readings.times) // 3)
            yield school.lesson(sensor, request.model, readings, until)

    results, skipped = list[Answer](), dict[str, str]()
    for lesson, found in school.run(_inject, lessons(), len(sensors), progress):
        if isinstance(found, str):
            skipped[lesson.sensor] = found
        else:
            results += found
    if not results:
        raise nothing("back-tested", skipped)
    rows = [{"sensor": name, "reason": why} for name, why in skipped.items()]
    return {"results": results, "skipped": rows, "warnings": school.warnings}


def _score(loads: Loads, lesson: Lesson) -> Trial:
    when, values = lesson.readings.times, lesson.readings.values
    first = int(when.searchsorted(lesson.until, "right"))
    if first == when.size:
        raise ModelError("It has no readings after the split; choose an earlier one.")
    predictor = lesson.learn(loads)
    start = max(first - predictor.reading_look_back, 0)
    alone = predictor.predict(Factors(loads, when[start:]))
    both = alone, predictor.ahead(when[start:], values[start:], alone)
    bands = np.array([[band.expected, band.low, band.high] for band in both])[..., first - start :]
    when, values = when[first:], values[first:]
    scores = [
        asdict(score(values, expected)) | {"in_band": coverage(values, low, high)}
        for expected, low, high in bands
    ]
    drawn = slice(None, None, when.size // _MOST_DRAWN + 1)
    later = Series(when[drawn], values[drawn])
    return Trial(lesson.sensor, lesson.model, scores, later, bands[..., drawn].copy())


def _inject(loads: Loads, lesson: Lesson) -> list[Answer]:
    tests = compare(lesson.learn(loads), loads, lesson.readings, lesson.seed)
    return [
        {"sensor": lesson.sensor, "test": test, "fault": str(fault.name).lower()}
        | {"injected": found.injected, "precision": found.precision, "recall": found.recall}
        | {"f1": found.f1, "false_alarms_per_year": found.false_alarms_per_year}
        | {"days_to_detection": found.days_to_detection}
        for test, outcomes in tests.items()
        for fault, found in outcomes.items()
    ]
