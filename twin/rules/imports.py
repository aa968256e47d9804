"""An import is a run of chunks under one id. It can be resumed, or undone as a whole."""

from collections.abc import Iterator
from dataclasses import dataclass

from damtwin.events.catalog.base import Reason
from damtwin.events.catalog.readings import (
    TIME,
    ImportFinished,
    ImportStarted,
    ImportUndone,
    ReadingCorrected,
    ReadingsRecorded,
    RowsHeld,
)
from damtwin.events.codec import Record
from damtwin.twin import times
from damtwin.twin.errors import not_found
from damtwin.twin.requests import Decision, Request
from damtwin.twin.rules.results import with_outdated
from damtwin.twin.view import View


class UndoImport(Request):
    """Make a whole import stop counting. Its events stay in the log."""

    id: str
    """The id that `damtwin imports` lists."""
    reason: Reason
    """Why, for the log."""


@dataclass
class Import:
    """An import as far as the log tells of it."""

    record: Record
    started: ImportStarted
    finished: ImportFinished | None = None
    undone: bool = False

    @property
    def status(self) -> str:
        """Whether it is finished, unfinished or undone."""
        return "undone" if self.undone else "finished" if self.finished else "unfinished"


def imports(view: View) -> dict[str, Import]:
    """Return all imports by id, oldest first."""
    found: dict[str, Import] = {}
    kinds = (ImportStarted, ImportFinished, ImportUndone)
    for record in view.twin.log.read(until=view.position, kinds=kinds):
        match event := record.event:
            case ImportStarted():
                found.setdefault(event.id, Import(record, event))
            case ImportFinished():
                found[event.id].finished = event
            case ImportUndone():
                found[event.id].undone = True
    return found


def decide_undo(request: UndoImport, view: View, now: int) -> Decision:
    """Return the undoing of an import; repeating it records nothing."""
    if request.id not in (known := imports(view)):
        raise not_found("import", request.id, known)
    positions, sensors, extremes, undone = [], set[str](), [], set(view.state.undone)
    kinds, start = (ReadingsRecorded, RowsHeld), known[request.id].record.position
    for record in view.twin.log.read(start, view.position, kinds):
        if vars(event := record.event)["source"] == request.id and record.position not in undone:
            positions.append(record.position)
            if isinstance(event, ReadingsRecorded):
                sensors.update(event.sensors)
                extremes += [event.columns[TIME].min(), event.columns[TIME].max()]
    if not positions:
        return Decision()
    undoing = ImportUndone(
        id=request.id,
        positions=tuple(positions),
        sensors=tuple(sorted(sensors)),
        start=times.moment(min(extremes)) if extremes else None,
        end=times.moment(max(extremes)) if extremes else None,
        reason=request.reason,
    )
    answer = {
        "events_undone": len(positions),
        "warnings": list(_side_effects(view, undoing, known)),
    }
    return with_outdated(view, [undoing], answer)


def _side_effects(view: View, undoing: ImportUndone, known: dict[str, Import]) -> Iterator[str]:
    """Yield what else goes with an import: later files' repeats of it, and its corrections."""
    start, positions = known[undoing.id].record.position, set(undoing.positions)
    for each in known.values():
        if (
            each.record.position > start
            and not each.undone
            and each.finished
            and each.finished.duplicates
        ):
            yield f"{each.started.file} repeated earlier readings. Import it again to keep those."
    for record in view.twin.log.read(start, view.position, [ReadingCorrected]):
        if isinstance(event := record.event, ReadingCorrected) and event.supersedes in positions:
            yield f"The correction of {event.sensor} at {event.time} lapses with its reading."
