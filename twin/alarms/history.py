"""The record of alarms for an auditor: what rang, who was told, and what people did."""

from collections.abc import Iterator
from itertools import islice

from pydantic import Field

from damtwin.events.catalog import alarms as events
from damtwin.events.catalog.alarms import STEPS, Alarm, AlarmStep, NoticeAttempted
from damtwin.events.catalog.sensors import Sensor, SensorDescribed
from damtwin.events.codec import Record
from damtwin.events.log import Log
from damtwin.twin import times
from damtwin.twin.alarms.queries import row, step_row
from damtwin.twin.requests import Answer, Period, Query
from damtwin.twin.state.alarms import recall
from damtwin.twin.view import View

MOST_RECORDS = 10_000
_STEP = ("position", "step", "at", "recorded", "actor", "reason", "level", "value", "state")


class HistoryQuery(Query, Period):
    """List the alarms that were open in a period, their steps, who was told, and changed limits."""

    sensor: str | None = None
    """List only what concerns this sensor."""
    alarm: int | None = Field(None, ge=1)
    """List only this alarm."""


def history(view: View, query: HistoryQuery) -> Answer:
    """Return the period's alarms, oldest first. Steps count from when they were recorded."""
    log, (start, end) = view.twin.log, query.period(view)
    until = min(view.recorded_until, log.recorder.position_at(end))
    after = min(until, max(log.recorder.position_at(start - 1), (query.alarm or 1) - 1))
    sensor = query.sensor and view.state.sensor(query.sensor).id

    def is_wanted(alarm: Alarm) -> bool:
        named = (None, alarm.subject.sensor, *alarm.finding.sensors)
        return query.alarm in (None, alarm.id) and sensor in named

    found = {a.id: _entry(log, a) for a in recall(log, after).open.values() if is_wanted(a)}
    records = list(islice(log.read(after, until, (*STEPS, NoticeAttempted)), MOST_RECORDS))
    for record in records:
        if isinstance(event := record.event, NoticeAttempted):
            for number in found.keys() & event.notice.steps.keys():
                found[number]["deliveries"].append(_delivery(record, event, number))
        elif isinstance(event, AlarmStep) and is_wanted(alarm := event.alarm):
            _add_step(
                found.get(alarm.id) or found.setdefault(alarm.id, _entry(log, alarm)), record, event
            )
    more = times.text(records[-1].recorded) if len(records) == MOST_RECORDS else None
    changes = [] if query.alarm else list(_changes(log, after, until, sensor))
    return {
        "alarms": sorted(found.values(), key=lambda each: each["id"]),
        "changes": changes,
        "more_from": more,
    }


def _entry(log: Log, alarm: Alarm) -> Answer:
    """Return an alarm with its beginning, which may lie before the period."""
    (first,) = log.read(alarm.id - 1, alarm.id)
    finding = first.event.alarm.finding if isinstance(first.event, AlarmStep) else alarm.finding
    arrived = log.head(finding.position).recorded if finding.position else None
    return row(alarm) | {
        "began": times.text(times.instant(finding.time)),
        "arrived": arrived and times.text(arrived),
        "opened": times.text(first.recorded),
        "steps": [],
        "deliveries": [],
    }


def _add_step(entry: Answer, record: Record, step: AlarmStep) -> None:
    said = step_row(record, step)
    shelf = {"until": said["shelved_until"]} if isinstance(step, events.AlarmShelved) else {}
    entry["steps"].append({key: said[key] for key in _STEP} | shelf)
    entry |= row(step.alarm)
    if isinstance(step, events.AlarmWithdrawn):
        entry["state"] = step.reason.replace(" ", "_")


def _delivery(record: Record, attempt: NoticeAttempted, alarm: int) -> Answer:
    return {
        "position": record.position,
        "recorded": times.text(record.recorded),
        "contact": attempt.notice.contact,
        "of_step": attempt.notice.steps[alarm],
        "outcome": attempt.outcome,
        "message": attempt.message,
    }


def _changes(log: Log, after: int, until: int, only: str | None) -> Iterator[Answer]:
    """Yield each change to a sensor's limits or to whether it is in service."""
    known: dict[str, Sensor] = {}
    for record in log.read(0, until, [SensorDescribed]):
        if isinstance(event := record.event, SensorDescribed) and only in (None, event.sensor.id):
            was, now = _watch_on(known.get(event.sensor.id)), _watch_on(event.sensor)
            known[event.sensor.id] = event.sensor
            if record.position > after and was != now:
                who = {"recorded": times.text(record.recorded), "actor": record.actor}
                what = {"sensor": event.sensor.id, "was": was, "now": now, "reason": event.reason}
                yield {"position": record.position} | who | what


def _watch_on(sensor: Sensor | None) -> Answer:
    if sensor is None:
        return {}
    return sensor.model_dump(mode="json", include={"limits", "in_service"}, exclude_defaults=True)
