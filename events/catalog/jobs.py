"""Long work that a server has taken on. It is done once, whatever restarts come between."""

from typing import Literal

from pydantic import JsonValue

from damtwin.events.catalog.base import Event


class JobRequested(Event):
    """An operation is to be run with this request. The job's id is this event's position."""

    kind = "job.requested"
    operation: str
    request: dict[str, JsonValue]


class JobFinished(Event):
    """A job ended, in one transaction with its results. A blob holds its answer as JSON."""

    kind = "job.finished"
    job: int
    operation: str
    outcome: Literal["done", "failed", "cancelled"]
    message: str = ""
    blobs: tuple[str, ...] = ()
