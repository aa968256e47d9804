"""`fit`: learn each sensor's normal behaviour, leaving out what is known not to be normal."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from damtwin.events.blobs import digest_of
from damtwin.events.catalog.predictors import PredictorFitted, RefitFailed
from damtwin.events.catalog.results import Inputs
from damtwin.events.catalog.sensors import Sensor
from damtwin.solver.predict.loads import Loads, Series
from damtwin.solver.predict.predictor import Predictor
from damtwin.twin import times
from damtwin.twin.behaviour import anomalies, models, schedule
from damtwin.twin.behaviour.anomalies import Anomaly
from damtwin.twin.progress import Progress
from damtwin.twin.requests import Decide
from damtwin.twin.rules.fits import FitRequest, decide_fitted, fitted
from damtwin.twin.studies.lessons import Lesson, School, chosen, nothing
from damtwin.twin.view import View


@dataclass
class _Plan:
    """How one sensor is to be fitted. Reading its record settles `until` and adds the notes."""

    sensor: Sensor
    model: str
    until: int
    pinned: bool
    accepted: int
    refit: schedule.Refit | None
    notes: list[str] = field(default_factory=list)


def fit(view: View, request: FitRequest, progress: Progress) -> Decide:
    """Return the command that puts the new models in service."""
    sensors = chosen(view, request.sensors)
    idle = [each.id for each in sensors if not (each.in_service or request.sensors or request.due)]
    skipped = dict.fromkeys(idle, "It is out of service. Name it to fit it.")
    plans = _plans(view, request, [each for each in sensors if each.id not in skipped])
    until = max((plan.until for plan in plans.values()), default=times.END)
    school = School(view, [plan.model for plan in plans.values()], until, request.seed)
    accepted = min((plan.accepted for plan in plans.values()), default=view.position)
    flagged = anomalies.standing(view, accepted)
    lessons = (_lesson(school, plan, flagged.get(name, [])) for name, plan in plans.items())
    versions = {event.sensor: event.version for _, event in fitted(view)}
    done, failed = [], []
    for lesson, found in school.run(_learn, lessons, len(plans), progress):
        plan = plans[lesson.sensor]
        if isinstance(found, str):
            skipped[lesson.sensor] = " ".join([found, *plan.notes])
            failed += [_failure(plan.sensor, plan.refit, found)] if plan.refit else []
        else:
            done.append(_result(school, plan, found, versions.get(lesson.sensor, 0) + 1))
    if not (done or request.due):
        raise nothing("fitted", skipped)
    return partial(decide_fitted, done, failed, skipped, school.warnings)


def _plans(view: View, request: FitRequest, sensors: Sequence[Sensor]) -> dict[str, _Plan]:
    until = times.instant(request.until, view.state.timezone) if request.until else times.END
    due, plans = schedule.due(view) if request.due else {}, {}
    for sensor in sensors:
        fit = view.state.fits.get(sensor.id)
        accepted = fit.event.accepted if fit and not request.accept else view.position
        if fit and (refit := due.get(sensor.id)):
            model, pinned = fit.event.model, fit.event.pinned
            plans[sensor.id] = _Plan(sensor, model, refit.until, pinned, accepted, refit)
        elif not request.due:
            pinned = request.until is not None
            plans[sensor.id] = _Plan(sensor, request.model, until, pinned, accepted, None)
    return plans


def _lesson(school: School, plan: _Plan, flagged: list[Anomaly]) -> Lesson:
    state, series = school.view.state, school.view.series(plan.sensor.id, end=plan.until).measured()
    if plan.until == times.END and len(series):
        plan.until = int(series.time[-1])
    left_out, first = np.zeros(len(series), bool), None
    for anomaly in flagged:
        if anomaly.position > plan.accepted and anomalies.is_open(state, anomaly):
            left_out |= anomalies.affected(state, anomaly, series)
            first = first or (anomaly if left_out.any() else None)
    if first:
        plan.notes.append(
            f"Readings left out for open anomalies: {left_out.sum()}. The first is flagged as "
            f"{first.flag.test} at {times.text(first.time)}. To learn them, fit with --accept."
        )
    readings = Series(series.time[~left_out], series.value[~left_out])
    return school.lesson(plan.sensor, plan.model, readings, plan.until)


def _learn(loads: Loads, lesson: Lesson) -> Predictor:
    return lesson.learn(loads)


def _result(
    school: School, plan: _Plan, predictor: Predictor, version: int
) -> tuple[PredictorFitted, bytes]:
    view, sensor, blob = school.view, plan.sensor, models.pack(predictor)
    kinds = (models.LOAD_KINDS[load] for load in dict.fromkeys(("level", *predictor.loads)))
    names = (sensor.id, *filter(None, map(school.load_sensors.get, kinds)))
    works = [time for time in models.interventions(view.state, sensor) if time <= plan.until]
    start, end = map(times.moment, (predictor.start - predictor.load_look_back, predictor.end))
    return PredictorFitted(
        section=sensor.section,
        sensor=sensor.id,
        model=plan.model,
        version=version,
        inputs=Inputs(position=view.position, sensors=names, start=start, end=end),
        start=times.moment(predictor.start),
        readings=predictor.count,
        until=times.moment(plan.until),
        pinned=plan.pinned,
        loads=school.load_sensors,
        units={name: view.state.sensor(name).unit for name in names},
        interventions=tuple(map(times.moment, works)),
        accepted=plan.accepted,
        scores=predictor.scores,
        notes=(*predictor.notes, *plan.notes),
        blobs=(digest_of(blob),),
    ), blob


def _failure(sensor: Sensor, refit: schedule.Refit, message: str) -> RefitFailed:
    seen = times.moment(refit.seen)
    return RefitFailed(
        section=sensor.section, sensor=sensor.id, cause=refit.cause, seen=seen, message=message
    )
