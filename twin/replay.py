"""The twin in memory: restored from a snapshot, and kept in step with the log."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from damtwin.events import derived
from damtwin.events.chain import Head
from damtwin.events.codec import Record
from damtwin.events.database import Database
from damtwin.events.errors import DerivedDataLost, Unavailable, WriterBusy
from damtwin.events.log import Log
from damtwin.twin import snapshot, times
from damtwin.twin.errors import Refused
from damtwin.twin.progress import Progress, silent
from damtwin.twin.readings.history import History
from damtwin.twin.state.alarms import recall
from damtwin.twin.state.dam import FOLDED, State, evolve, fold
from damtwin.twin.view import View

_Answer = TypeVar("_Answer")

_TAIL_ROWS = 2_000_000
_TAIL_EVENTS = 50_000
"""A longer tail is compacted at once. This bounds memory, and the replay after a crash."""
_FAR_BEHIND = 10_000


class Twin:
    """One dam's state and history, as far as its log has been read. Safe across threads.

    Whoever holds the database's claim also saves snapshots; any other process only reads them.
    """

    def __init__(self, database: Database) -> None:
        self.database = database
        self.log = Log(database)
        self._lock = threading.RLock()
        self._reset()

    @classmethod
    def open(cls, database: Database) -> "Twin":
        """Return the twin at the end of the log."""
        twin = cls(database)
        twin._recover()
        return twin

    @property
    def unsaved_events(self) -> int:
        """How many events a restart would have to replay."""
        return self.head.position - self._compacted

    def view(self, at: int = times.END, known: int | None = None) -> View:
        """Return the twin at the instant `at`, as known at a position; by default as it is."""
        with self._lock:
            head, state = self.head, self.state
        if known is not None and known > head.position:
            raise Refused(f"The log ends at position {head.position}, before {known}.")
        position = head.position if known is None else known
        if position < head.position or at < head.recorded:
            state = fold(self.log.read(until=position, kinds=FOLDED), at)
            recorded = min(position, self.log.recorder.position_at(at))
            state = state.but(alarms=recall(self.log, recorded))
        return View(self, state, position, at)

    def read(self, question: Callable[[History], _Answer]) -> _Answer:
        """Answer a question from the history, mending it first if it proves damaged."""
        with self._lock:
            try:
                return question(self._history)
            except DerivedDataLost:
                self._recover()
            try:
                return question(self._history)
            except DerivedDataLost:
                self._repair()
            return question(self._history)

    def catch_up(self) -> None:
        """Apply the events that another process has recorded since."""
        with self._lock:
            behind = self.log.head().position - self.head.position
            if not self.database.claimed and (behind > _FAR_BEHIND or self._history.unsaved):
                self._recover()  # the writer's snapshot is quicker, and keeps memory flat
            elif behind:
                self.read(lambda _: self._replay())

    def apply(self, records: Iterable[Record]) -> None:
        """Advance by events that are in the log, and that follow the head."""
        with self._lock:
            for record in records:
                if record.position > self.head.position:  # unless a repair has read it already
                    self._advance(record)

    def save(self, if_due: bool = False) -> None:
        """Compact the history and, with the claim, store it with a snapshot."""
        if self._is_due() if if_due else self.unsaved_events:
            self.read(lambda _: self._save())

    def rebuild(self, progress: Progress = silent) -> None:
        """Forget all derived data, and replay the whole log."""
        with self._lock:
            before = dict(vars(self))
            self._reset()
            try:
                if self.database.claimed:
                    derived.clear(self.database)
                self._replay(progress)
                self._save()
            except BaseException:
                vars(self).update(before)  # never answer from a part of the log
                raise

    def _reset(self) -> None:
        self.head, self.state, self._compacted = Head(), State(), 0
        self._history = History(partial(derived.load_chunks, self.database))

    def _recover(self) -> None:
        """Start again from the stored snapshot, which a writer may have replaced."""
        stored = derived.load_snapshot(self.database)
        found = snapshot.decode(stored) if stored else None
        if found is None or self.log.head(found[0].position) != found[0]:
            return self._repair()
        before = dict(vars(self))
        self._reset()
        self.head, self.state, self._history.channels = found
        self._compacted = self.head.position
        try:
            return self._replay()
        except BaseException as error:
            vars(self).update(before)
            if not isinstance(error, DerivedDataLost):
                raise
        return self._repair()

    def _repair(self) -> None:
        """Rebuild, and store the result too if nobody else is writing."""
        borrowed = not self.database.claimed
        with suppress(WriterBusy, Unavailable):
            self.database.claim()
        try:
            self.rebuild()
        finally:
            if borrowed:
                self.database.release()

    def _replay(self, progress: Progress = silent) -> None:
        total = self.log.head().position if progress is not silent else 0
        for record in self.log.follow(self.head):
            self._advance(record)
            progress(record.position, total)
            if self._is_due():
                self._save()

    def _advance(self, record: Record) -> None:
        self.state = evolve(self.state, record)
        self._history.add(record)
        self.head = Head(record.position, record.hash, record.recorded)

    def _is_due(self) -> bool:
        return self._history.tail_rows > _TAIL_ROWS or self.unsaved_events > _TAIL_EVENTS

    def _save(self) -> None:
        history = self._history
        history.compact()
        self._compacted = self.head.position
        if self.database.claimed:
            content = snapshot.encode(self.head, self.state, history.channels)
            with suppress(Unavailable):  # the log has it all, and the next save tries again
                derived.save(self.database, content, history.unsaved, history.obsolete)
                history.unsaved, history.obsolete = {}, []
