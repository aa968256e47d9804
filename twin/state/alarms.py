"""The board: open alarms, imports that wait to be judged, and notices that wait to be sent."""

from functools import reduce
from typing import TYPE_CHECKING, Any

from damtwin.events.catalog import alarms as events
from damtwin.events.catalog.alarms import Backlog, Board, BoardListed, Notice, Span
from damtwin.events.catalog.base import Event
from damtwin.events.codec import Record

if TYPE_CHECKING:
    from damtwin.events.log import Log

KINDS: tuple[type[Event], ...] = (
    *events.STEPS,
    *(events.ImportDeferred, events.ImportJudged, events.NoticesQueued, events.NoticeAttempted),
    BoardListed,
)


def evolve(board: Board, record: Record) -> Board:
    """Return the board as it stands after the event."""
    if isinstance(record.event, BoardListed):
        return record.event.board.model_copy(update={"position": record.position, "unlisted": 0})
    counted = {"position": record.position, "unlisted": board.unlisted + 1}
    return board.model_copy(update=counted | _changes(board, record))


def recall(log: "Log", position: int) -> Board:
    """Return the board as it stood at a position, reading on from the last roll call."""
    listed = next(log.read_back(position, BoardListed), None)
    return reduce(evolve, log.read(listed.position - 1 if listed else 0, position, KINDS), Board())


def joined(first: Backlog, second: Backlog) -> Backlog:
    """Return the backlog that covers both."""
    spans = first.spans | second.spans
    for name in first.spans.keys() & second.spans.keys():
        one, other = first.spans[name], second.spans[name]
        spans[name] = Span(start=min(one.start, other.start), end=max(one.end, other.end))
    flagged = {rule: dict(newest) for rule, newest in first.flagged.items()}
    for rule, newest in second.flagged.items():
        known = flagged.setdefault(rule, {})
        known |= {name: max(time, known.get(name, time)) for name, time in newest.items()}
    return Backlog(after=min(first.after, second.after), spans=spans, flagged=flagged)


def _changes(board: Board, record: Record) -> dict[str, Any]:
    match event := record.event:
        case events.AlarmStep(alarm=alarm):
            return {"open": _put(board.open, alarm.subject.key, alarm if alarm.is_open else None)}
        case events.ImportDeferred(source=source, backlog=backlog):
            both = joined(board.deferred.get(source, backlog), backlog)
            return {"deferred": _put(board.deferred, source, both)}
        case events.ImportJudged():
            return {"deferred": _put(board.deferred, event.source, None)}
        case events.NoticesQueued():
            queued = {
                new.contact: _with(board.outbox.get(new.contact), new) for new in event.notices
            }
            return {"routed": event.until, "outbox": board.outbox | queued}
        case events.NoticeAttempted(notice=notice):
            left = _left(board.outbox[notice.contact], event)
            return {"outbox": _put(board.outbox, notice.contact, left)}
    return {}


def _with(waiting: Notice | None, new: Notice) -> Notice:
    """A contact has one notice, which is due at once whenever there is more to tell."""
    if waiting is None:
        return new
    return waiting.model_copy(update={"steps": waiting.steps | new.steps, "due": new.due})


def _left(waiting: Notice, attempt: events.NoticeAttempted) -> Notice | None:
    """Return what is still to be told. More may have been queued during the attempt."""
    tried = attempt.notice
    if attempt.outcome == "failed":
        return tried.model_copy(update={"steps": waiting.steps})
    steps = {alarm: at for alarm, at in waiting.steps.items() if tried.steps.get(alarm) != at}
    return Notice(contact=waiting.contact, steps=steps, due=waiting.due) if steps else None


def _put(items: dict[str, Any], key: str, item: object) -> dict[str, Any]:
    changed = items | {key: item}
    if item is None:
        del changed[key]
    return changed
