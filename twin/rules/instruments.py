"""Re-zeroing, replacing, recalibrating and correcting the past: four acts, four events."""

from dataclasses import replace
from typing import Any

import numpy as np

from damtwin.events.catalog.base import Name, Reason
from damtwin.events.catalog.calibrations import (
    Calibration,
    CalibrationCorrected,
    Instrument,
    InstrumentEvent,
    InstrumentRecalibrated,
    InstrumentReplaced,
    InstrumentRezeroed,
    Linear,
)
from damtwin.events.codec import Record
from damtwin.twin import lineage, times
from damtwin.twin.errors import Refused
from damtwin.twin.readings.calibration import end_of, in_force
from damtwin.twin.requests import Decision, SensorRequest
from damtwin.twin.rules.results import with_outdated
from damtwin.twin.rules.site import check_calibration
from damtwin.twin.state.dam import evolve
from damtwin.twin.times import Time
from damtwin.twin.view import View


class _Act(SensorRequest):
    since: Time
    """The first instant that the change applies to."""
    reason: Reason
    """Why, for the log."""
    dry_run: bool = False
    """Show the effect on stored readings and models, and record nothing."""


class Rezero(_Act):
    """Record that an instrument was re-centred, so that its series stays continuous."""

    before: float
    """The raw reading just before it was moved."""
    after: float
    """The raw reading just after."""


class Replace(_Act):
    """Record that another instrument took over a measuring point."""

    serial: Name
    """The new instrument's serial number."""
    maker: Name | None = None
    """Its maker."""
    model: Name | None = None
    """Its model."""
    calibration: Calibration | None = None
    """Its calibration, as in dam.toml. Needed if the old instrument had one."""


class Recalibrate(_Act):
    """Give an instrument a new calibration from a date on."""

    calibration: Calibration
    """The calibration, as in dam.toml."""


class CorrectCalibration(Recalibrate):
    """Mend a calibration that was recorded wrongly for a past period."""

    until: Time | None = None
    """The end of the period, itself excluded. Left out, it is the instrument's next change."""


def decide_rezero(request: Rezero, view: View, now: int) -> Decision:
    """Return the re-zeroing, with the shift that it takes in the sensor's unit."""
    subject = _subject(view, request)
    since = times.instant(subject["since"])
    before, after = view.convert(request.sensor, since, [request.before, request.after]).tolist()
    if not np.isfinite(before - after):
        raise Refused("The readings before and after do not convert. Give them as raw values.")
    if _repeats(view, subject, before - after):
        return Decision()
    return _decide(view, request, InstrumentRezeroed(**subject, shift=before - after))


def decide_replace(request: Replace, view: View, now: int) -> Decision:
    """Return the replacement."""
    subject, sensor = _subject(view, request), view.state.sensor(request.sensor)
    changes = view.state.changes.get(sensor.id, ())
    old = in_force(sensor, changes, times.instant(subject["since"])).calibration
    as_read = Linear(unit=sensor.raw_unit) if old is None else old
    if request.calibration is None and as_read != Linear(unit=sensor.raw_unit):
        raise Refused(f"The old instrument of {sensor.id} was calibrated. Give the new one's too.")
    instrument = Instrument(maker=request.maker, model=request.model, serial=request.serial)
    calibration = request.calibration or as_read
    event = InstrumentReplaced(**subject, instrument=instrument, calibration=calibration)
    return _decide(view, request, event)


def decide_recalibrate(request: Recalibrate, view: View, now: int) -> Decision:
    """Return the recalibration."""
    event = InstrumentRecalibrated(**_subject(view, request), calibration=request.calibration)
    return _decide(view, request, event)


def decide_correct_calibration(request: CorrectCalibration, view: View, now: int) -> Decision:
    """Return the correction. Its period must lie within one instrument's life."""
    subject, until = _subject(view, request), None
    if request.until:
        until = times.moment(times.instant(request.until, view.state.timezone))
        if until <= subject["since"]:
            raise Refused("The period ends before it starts. Swap `since` and `until`.")
        for change in view.state.changes.get(request.sensor, ()):
            if change.instrument and subject["since"] < change.since < until:
                raise Refused(f"The instrument was replaced at {change.since}. End by then.")
    event = CalibrationCorrected(**subject, until=until, calibration=request.calibration)
    return _decide(view, request, event)


def _subject(view: View, request: _Act) -> dict[str, Any]:
    sensor = view.state.sensor(request.sensor)
    if sensor.formula:
        raise Refused(f"{sensor.id} is a derived channel, and has no instrument.")
    since = times.moment(times.instant(request.since, view.state.timezone))
    return {
        "section": sensor.section,
        "sensor": sensor.id,
        "since": since,
        "reason": request.reason,
    }


def _repeats(view: View, subject: dict[str, Any], shift: float) -> bool:
    """Shifts add up, so a request that is sent again must not count twice."""
    return any(
        change.since == subject["since"] and np.isclose(change.shift, shift)
        for change in view.state.changes.get(subject["sensor"], ())
    )


def _decide(view: View, request: _Act, event: InstrumentEvent) -> Decision:
    """Check the event, and measure its effect on what is stored."""
    after = replace(view, state=evolve(view.state, Record(view.position + 1, 0, "", b"", event)))
    sensor, changes = after.state.sensor(event.sensor), after.state.changes[event.sensor]
    if calibration := changes[-1].calibration:
        check_calibration(sensor, calibration)
        lineage.check(after.state, sensor)
    period = times.instant(event.since), end_of(changes[-1], changes) - 1
    old, new = (each.series(sensor.id, *period).value for each in (view, after))
    effect = {
        "readings_changed": int(np.sum((old != new) & ~(np.isnan(old) & np.isnan(new)))),
        "largest_change": float(np.fmax.reduce(np.abs(new - old), initial=0)),
        "unit": sensor.unit,
    }
    decision = with_outdated(view, [event], effect)
    return replace(decision, events=()) if request.dry_run else decision
