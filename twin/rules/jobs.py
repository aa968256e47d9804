"""A job is requested once and finished once, in the same transaction as its results."""

from dataclasses import replace
from typing import Literal

import orjson
from pydantic import Field

from damtwin.events.blobs import digest_of
from damtwin.events.catalog.jobs import JobFinished, JobRequested
from damtwin.twin.errors import NotFound, Refused
from damtwin.twin.requests import Answer, Decide, Decision, Request
from damtwin.twin.view import View

MOST_OPEN = 20


class CancelJob(Request):
    """Stop a job. It stores nothing."""

    job: int = Field(ge=1)
    """Its id."""


def decide_start(operation: str, request: Request, view: View, now: int) -> Decision:
    """Return the request for a job. If the same one is open already, that is the answer."""
    fields = request.model_dump(mode="json", by_alias=True, exclude_unset=True)
    event = JobRequested(operation=operation, request=fields)
    for number, job in view.state.jobs.items():
        if job.event == event:
            return Decision(answer={"job": number})
    if len(view.state.jobs) >= MOST_OPEN:
        raise Refused(f"{MOST_OPEN} jobs are open already. Wait for them, or cancel some.")
    return Decision([event], {"job": view.position + 1})


def decide_finish(number: int, found: Answer | Decide, view: View, now: int) -> Decision:
    """Return a job's results with its end; or nothing, if it was cancelled meanwhile."""
    if number not in view.state.jobs:
        return Decision()
    decision = found(view, now) if callable(found) else Decision(answer=found)
    position = view.position + len(decision.events) + 1
    answer = orjson.dumps(decision.answer | {"position": position})
    end = _end(view, number, "done").model_copy(update={"blobs": (digest_of(answer),)})
    return replace(decision, events=[*decision.events, end], blobs=[*decision.blobs, answer])


def decide_fail(number: int, message: str, view: View, now: int) -> Decision:
    """Return the end of a job that failed."""
    return Decision([_end(view, number, "failed", message)] if number in view.state.jobs else [])


def decide_cancel(request: CancelJob, view: View, now: int) -> Decision:
    """Return the end of a job that nobody wants any more."""
    if request.job not in view.state.jobs:
        raise NotFound(f"There is no open job {request.job}.")
    return Decision([_end(view, request.job, "cancelled")])


def _end(
    view: View, number: int, outcome: Literal["done", "failed", "cancelled"], message: str = ""
) -> JobFinished:
    operation = view.state.jobs[number].event.operation
    return JobFinished(job=number, operation=operation, outcome=outcome, message=message)
