"""Mending held rows, or giving them up."""

import re

from damtwin.events.catalog.base import Event, Reason
from damtwin.events.catalog.readings import (
    HeldRow,
    RowsHeld,
    RowsReleased,
)
from damtwin.twin.batch import RecordReadings
from damtwin.twin.errors import Refused, not_found
from damtwin.twin.requests import Decision, Request
from damtwin.twin.rules.held import Held, still_held
from damtwin.twin.rules.readings import COUNTS, decide_readings
from damtwin.twin.state.dam import State
from damtwin.twin.typed import batch_of
from damtwin.twin.units import convert
from damtwin.twin.view import View


class Discard(Request):
    """Close held rows without taking them. They stay in the log."""

    rows: tuple[str, ...] = ()
    """The ids that `damtwin held` lists."""
    named: str | None = None
    """Instead of ids: all the rows that name this sensor."""
    reason: Reason
    """Why, for the log."""


class Release(Discard):
    """Take held rows as readings, as they are or mended."""

    sensor: str | None = None
    """The sensor that they belong to."""
    time: str | None = None
    """The right time of a single row."""
    value: float | None = None
    """The right value of a single row, in the unit that `damtwin held` lists for it."""


def decide_discard(request: Discard, view: View, now: int) -> Decision:
    """Return the event that closes the rows."""
    rows = tuple(_chosen(view, request))
    event = RowsReleased(rows=rows, discarded=True, reason=request.reason)
    return Decision([event], {"discarded": len(rows)})


def decide_release(request: Release, view: View, now: int) -> Decision:
    """Return the release and the readings, unless a row would only be held again."""
    chosen = _chosen(view, request)
    if len(chosen) > 1 and (request.time or request.value is not None):
        raise Refused("A time or a value mends one row. Release the others separately.")
    origins: dict[tuple[str, bool], list[Held]] = {}
    for held in chosen.values():
        origins.setdefault((held.event.source, held.event.manual), []).append(held)
    commands = [_mended(view, request, rows) for rows in origins.values()]
    decisions = decide_readings(view, commands, now, held_ids=set)
    events: list[Event] = [event for decision in decisions for event in decision.events]
    for event in events:
        if isinstance(event, RowsHeld):
            row = event.rows[0]
            raise Refused(f"{row.sensor} at {row.time} still cannot be taken: {row.reason}")
    counts = {name: sum(decision.answer[name] for decision in decisions) for name in COUNTS}
    released = RowsReleased(rows=tuple(chosen), discarded=False, reason=request.reason)
    return Decision([released, *events], counts)


def _chosen(view: View, request: Discard) -> dict[str, Held]:
    waiting = still_held(view)
    for name in request.rows:
        if name not in waiting:
            raise not_found("held row", name, waiting)
    wanted = set(request.rows)
    chosen = {n: h for n, h in waiting.items() if n in wanted or h.row.sensor == request.named}
    if not chosen:
        raise Refused("No held row was chosen. Give ids from `damtwin held`, or --named SENSOR.")
    return chosen


def _mended(view: View, request: Release, held: list[Held]) -> RecordReadings:
    """Return the rows as readings, in the units that their sensors report in."""
    state, rows = view.state, [each.row for each in held]
    named = [_name_and_unit(state, row) for row in rows]
    typed = (
        (
            request.sensor or name,
            request.time or row.time,
            row.value if request.value is None else request.value,
        )
        for row, (name, _) in zip(rows, named, strict=True)
    )
    batch = batch_of(typed, state.timezone)
    for index, number in enumerate((batch.row - 1).tolist()):
        row, unit = rows[number], named[number][1]
        batch.row[index] = row.row
        if sensor := state.sensors.get(batch.sensors[batch.sensor[index]]):
            was_code = row.no_data and request.value is None
            is_code = was_code if sensor.no_data is None else batch.raw[index] in sensor.no_data
            batch.void[index] |= is_code
            if unit and not batch.void[index]:
                batch.raw[index] = convert(batch.raw.item(index), unit, sensor.reported_unit)
    return RecordReadings(batch, "", held[0].event.source, held[0].event.manual)


def _name_and_unit(state: State, row: HeldRow) -> tuple[str, str]:
    """A live source gives the unit of an unknown sensor in its name, as in `PZ9 [ft]`."""
    found = re.fullmatch(r"(.+?) *[(\[](.+)[)\]]", row.sensor)
    if found and row.sensor not in state.sensors and not row.unit:
        return found[1], found[2]
    return row.sensor, row.unit
