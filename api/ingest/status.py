"""How each live source is doing."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from damtwin.api.failures import failure
from damtwin.twin import times
from damtwin.twin.requests import Answer
from damtwin.twin.rules.readings import COUNTS

_log = logging.getLogger(__name__)


@dataclass
class Status:
    """A source since the server started. `note` is the last thing that went wrong and passed."""

    name: str
    kind: str
    where: str
    last_delivery: int | None = None
    problem: str | None = None
    note: str | None = None
    counts: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(COUNTS, 0)))

    @property
    def route(self) -> str:
        """The source's name in the log."""
        return f"{self.kind}:{self.name}"

    def delivered(self, answer: Answer) -> None:
        """Count a commit."""
        self.counts.update({count: answer[count] for count in COUNTS})
        self.last_delivery = times.now()

    def report(self, problem: str | None) -> None:
        """Set or clear the present problem, and log it if it is news."""
        if problem != self.problem:
            _log.warning("Source %s: %s", self.name, problem or "It works again.")
        self.problem = problem

    def row(self) -> Answer:
        """Return the status as JSON types."""
        last = self.last_delivery and times.text(self.last_delivery // times.SECOND * times.SECOND)
        about = {"name": self.name, "kind": self.kind, "where": self.where, "last_delivery": last}
        return about | dict(self.counts) | {"problem": self.problem, "note": self.note}


RUNNING: WeakKeyDictionary[object, list[Status]] = WeakKeyDictionary()
"""The sources of each server, by its service."""


def reason(error: Exception) -> str:
    """Return why a source failed. An unexpected error is logged in full."""
    return f"{str(error).rstrip('.')}." if isinstance(error, OSError) else failure(error)[1]
