"""What happened in a period: alarms and responses, changed limits, corrections and notes."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from damtwin.api.reports.wording import exact, names, settings
from damtwin.events.catalog import calibrations, readings
from damtwin.events.catalog.base import Event
from damtwin.events.codec import Record
from damtwin.twin import times
from damtwin.twin.alarms import queries
from damtwin.twin.alarms.history import HistoryQuery, history
from damtwin.twin.queries.register import NotesQuery, notes
from damtwin.twin.readings.history import channel_of
from damtwin.twin.readings.rows import counting, standing
from damtwin.twin.requests import Answer
from damtwin.twin.rules.notes import photo_type
from damtwin.twin.view import View

PHOTO_BYTES = 40_000_000
_OF_INSTRUMENTS: dict[type[Event], str] = {
    calibrations.InstrumentReplaced: "Instrument replaced",
    calibrations.InstrumentRecalibrated: "Recalibrated",
    calibrations.CalibrationCorrected: "Calibration corrected",
}
_CORRECTIONS: tuple[type[Event], ...] = (
    *(readings.ReadingCorrected, readings.ConflictSettled, readings.OutlierDismissed),
    *(calibrations.InstrumentRezeroed, calibrations.InstrumentChangeWithdrawn),
    readings.ImportUndone,
    *_OF_INSTRUMENTS,
)


@dataclass(frozen=True)
class Correction:
    """Something that someone changed about the readings from `time` on, or at that time."""

    record: Record
    sensors: tuple[str, ...]
    time: datetime | None
    act: str


def alarms(view: View, start: int, end: int) -> Answer:
    """Return the alarms that rang in or about the period, and the limits changed since its start.

    Late data ring after the period, and people respond after it, so the later log is read too.
    `later` are the other alarms that are open at the view's position.
    """
    found = history(view, HistoryQuery(start=times.moment(start)))
    rung = [each for each in found["alarms"] if _rang(each) and _concerns(each, start, end)]
    shown, still = {each["id"] for each in rung}, queries.alarms(view, queries.AlarmsQuery())
    later = [each for each in still["alarms"] if each["id"] not in shown]
    return found | {"alarms": rung, "later": later, "changes": [*_limit_changes(found["changes"])]}


def corrections(view: View, start: int, end: int) -> list[Correction]:
    """Return the corrections that were made in the period, or to its readings."""
    found = []
    for record in view.twin.log.read(until=view.position, kinds=_CORRECTIONS):
        first, last = _reach(record)
        touches = first and last and times.instant(first) <= end and times.instant(last) >= start
        if touches or start <= record.recorded <= end:
            event = record.event
            sensors = getattr(event, "sensors", None) or (getattr(event, "sensor", ""),)
            found.append(Correction(record, sensors, first, _act(view, record)))
    return found


def written(view: View, start: int, end: int) -> list[Answer]:
    """Return the notes, with `images` as data addresses for as long as the file has room."""
    query, room = NotesQuery(start=times.moment(start), end=times.moment(end)), PHOTO_BYTES
    found: list[Answer] = notes(view, query)["notes"]
    for note in found:
        note["images"] = dict.fromkeys(note["photos"])
        for digest in note["photos"]:
            if room > 0 and (room := room - len(photo := view.blob(digest))) >= 0:
                encoded = base64.b64encode(photo).decode()
                note["images"][digest] = f"data:{photo_type(photo)};base64,{encoded}"
    return found


def _rang(alarm: Answer) -> bool:
    """Return false for one that never outlasted its on-delay. A closed one has no `rung`."""
    states = {step["state"] for step in alarm["steps"]} or {alarm["state"]}
    return "pending" not in states or bool(states - {"pending", "closed"})


def _concerns(alarm: Answer, start: int, end: int) -> bool:
    def instant(text: str) -> int:
        return times.instant(times.parse(text))

    if instant(alarm["opened"]) <= end:
        return True
    spans = [(each["first"], each["last"]) for each in alarm["past"].values()]
    return any(
        instant(first) <= end and instant(last) >= start
        for first, last in spans or [(alarm["began"], alarm["opened"])]
    )


def _limit_changes(changes: list[Answer]) -> Iterator[Answer]:
    """Yield the changes to limits that existed, and then the first settings, grouped."""
    firsts = defaultdict(list)
    for change in changes:
        was, now = (dict(settings(change[key])) for key in ("was", "now"))
        lines = [
            f"{key}: {was.get(key, _unset(key))} → {now.get(key, _unset(key))}"
            for key in was | now
            if was.get(key) != now.get(key)
        ]
        if was or "in service" in now:
            yield change | {"lines": lines}
        else:
            firsts[change["recorded"], change["actor"]].append(change)
    for group in firsts.values():
        sensors = [each["sensor"] for each in group]
        subject = sensors[0] if len(group) == 1 else f"{len(group):,} sensors"
        yield group[0] | {"sensor": subject, "lines": [f"Limits first set for {names(sensors)}"]}


def _unset(key: str) -> str:
    return "yes" if key == "in service" else "none"


def _reach(record: Record) -> tuple[datetime | None, datetime | None]:
    """Return the first and last time of the readings that an event is about."""
    match event := record.event:
        case readings.ReadingEvent():
            return event.time, event.time
        case calibrations.CalibrationCorrected() if event.until:
            return event.since, event.until
        case calibrations.InstrumentEvent():  # it changed the values that were stored by then
            return event.since, max(event.since, times.moment(record.recorded))
        case readings.ImportUndone():
            return event.start, event.end
    return None, None


def _act(view: View, record: Record) -> str:
    match event := record.event:
        case readings.ReadingCorrected(raw=None):
            return f"Raw value {_replaced(view, record.position, event)} rejected"
        case readings.ReadingCorrected():
            return f"Raw value {_replaced(view, record.position, event)} → {exact(event.raw)}"
        case readings.ConflictSettled():
            return f"Conflict settled for raw value {exact(event.raw)}"
        case readings.OutlierDismissed():
            return "Outlier flag dismissed"
        case readings.ImportUndone():
            return f"Import {event.id} undone"
        case calibrations.InstrumentRezeroed():
            return f"Re-zeroed: raw value {exact(event.before)} → {exact(event.after)}"
        case calibrations.InstrumentChangeWithdrawn():
            return f"The change of event {event.change} withdrawn"
    details = event.model_dump(mode="json", include={"instrument", "calibration"})
    words = ", ".join(f"{key} {value}" for key, value in settings(details))
    return f"{_OF_INSTRUMENTS[type(event)]}: {words}"


def _replaced(view: View, position: int, event: readings.ReadingCorrected) -> str:
    time = times.instant(event.time)
    rows = view.rows(channel_of(event.sensor, event.manual), time, time)
    before = standing(counting(rows, position - 1, rows[0, :0]))
    return exact(before.raw.item() if len(before) else None)
