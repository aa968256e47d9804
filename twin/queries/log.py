"""The events themselves, as people read them."""

from itertools import islice, takewhile

import orjson
from pydantic import Field

from damtwin.events.catalog import readings as stored
from damtwin.events.catalog.alarms import AlarmStep
from damtwin.events.catalog.base import Event
from damtwin.events.codec import KINDS, Record
from damtwin.twin import times
from damtwin.twin.errors import not_found
from damtwin.twin.requests import Answer, Query
from damtwin.twin.view import View


class EventsQuery(Query):
    """List the log's events, oldest first."""

    after: int = Field(0, ge=0, lt=1 << 62)
    """Start after this position."""
    before: int | None = Field(None, ge=1, lt=1 << 62)
    """End before this position."""
    newest: bool = False
    """List the newest first."""
    text: str | None = None
    """Only events that hold this text, in any letter case."""
    kind: str | None = None
    """Only this kind, such as outlier.flagged, or this family, such as outlier."""
    section: str | None = None
    """Only this section's stream."""
    sensor: str | None = None
    """Only events that name this sensor."""
    actor: str | None = None
    """Only this actor's events."""
    limit: int = Field(10_000, ge=1, le=100_000)
    """List at most this many; `more` then says that there are further ones."""


def events(view: View, query: EventsQuery) -> Answer:
    """Return the events that were recorded by the view's time and position."""
    kinds = [cls for name, cls in KINDS.items() if query.kind in (name, name.partition(".")[0])]
    if query.kind and not kinds:
        raise not_found("kind of event", query.kind, KINDS)
    log, sections = view.twin.log, [query.section] if query.section else []
    if query.section and not log.recorder.select_events(query.section, limit=1):
        view.state.section(query.section)
    sensor = view.state.sensor(query.sensor).id if query.sensor else None
    until = min(view.recorded_until, (query.before or 1 << 62) - 1)
    records = log.read(query.after, until, kinds, sections)
    if query.newest:
        backwards = log.read_back(until, *kinds, sections=sections)
        records = takewhile(lambda record: record.position > query.after, backwards)
    found = (
        describe(record)
        for record in records
        if query.actor in (None, record.actor) and (sensor is None or names(record.event, sensor))
    )
    if text := (query.text or "").casefold():
        found = (event for event in found if text in orjson.dumps(event).decode().casefold())
    listed = list(islice(found, query.limit + 1))
    return {"events": listed[: query.limit], "more": len(listed) > query.limit}


def origin(record: Record) -> Answer:
    """Return where, when and by whom an event was recorded."""
    recorded = times.text(record.recorded)
    return {"position": record.position, "recorded": recorded, "actor": record.actor}


def describe(record: Record) -> Answer:
    """Return an event as JSON types. Readings are given by their count and period."""
    event = record.event
    details = event.model_dump(mode="json", exclude={"section"})
    if isinstance(event, stored.ReadingsRecorded):
        time = event.columns[stored.TIME]
        details |= {
            "count": time.size,
            "from": times.text(time.min()),
            "to": times.text(time.max()),
        }
    about = {"kind": event.kind, "section": event.section, "hash": record.hash.hex()}
    return origin(record) | about | {"details": details}


def names(event: Event, sensor: str) -> bool:
    """Return whether an event names a sensor."""
    named = getattr(event.alarm.subject if isinstance(event, AlarmStep) else event, "sensor", None)
    return sensor == getattr(named, "id", named) or sensor in getattr(event, "sensors", ())
