"""Starting, watching and cancelling jobs."""

from collections.abc import Mapping
from functools import partial
from itertools import islice

import orjson
from pydantic import Field, JsonValue

from damtwin.api.operations.base import Call, Operation, command
from damtwin.api.roles import Permission
from damtwin.events.catalog.jobs import JobFinished, JobRequested
from damtwin.events.codec import Record
from damtwin.twin.errors import NotFound, not_found
from damtwin.twin.queries.log import origin
from damtwin.twin.requests import Answer, Query, Request
from damtwin.twin.rules import jobs

_LISTED = 50


class StartJob(Request):
    """Have the server run a long study in the background, and return its id at once."""

    operation: str
    """Such as fit, invert or sensitivity."""
    request: dict[str, JsonValue] = {}
    """The operation's own fields."""


class JobsQuery(Query):
    """List the latest jobs, with the progress of the one that runs."""

    job: int | None = Field(None, ge=1, lt=1 << 62)
    """Show only this job, with its answer."""


def operations(studies: Mapping[str, Operation]) -> tuple[Operation, ...]:
    """Return the operations on jobs, given those that can be run as one."""

    def start(call: Call, asked: StartJob) -> Answer:
        if asked.operation not in studies:
            raise not_found("kind of job", asked.operation, studies)
        request = studies[asked.operation].request.model_validate(asked.request)
        decide = partial(jobs.decide_start, asked.operation, request)
        return call.host.pen.execute(decide, call.actor)

    return (
        Operation("jobs", JobsQuery, Permission.READ, _list, is_live=True),
        Operation("jobs.start", StartJob, Permission.ENGINEER, start, ("operation",), writes=True),
        command("jobs.cancel", jobs.CancelJob, jobs.decide_cancel, arguments=("job",)),
    )


def _list(call: Call, query: JobsQuery) -> Answer:
    view = query.view(call.host.twin)
    log, until = view.twin.log, view.recorded_until
    newest = log.read_back(min(until, query.job or until), JobRequested)
    records = list(islice(newest, 1 if query.job else _LISTED))[::-1]
    if query.job and [record.position for record in records] != [query.job]:
        raise NotFound(f"There is no job {query.job}.")
    later = log.read(records[0].position, until, [JobFinished]) if records else ()
    ends = {each.event.job: each.event for each in later if isinstance(each.event, JobFinished)}
    listed = [_describe(r, ends.get(r.position), call.host.progress_of) for r in records]
    if query.job in ends and (blobs := ends[query.job].blobs):
        listed[0]["answer"] = orjson.loads(view.blob(blobs[0]))
    return {"jobs": listed}


def _describe(record: Record, end: JobFinished | None, progress_of: Mapping[int, float]) -> Answer:
    progress = None if end else progress_of.get(record.position)
    status = end.outcome if end else "waiting" if progress is None else "running"
    asked = record.event.model_dump(mode="json", exclude={"section"}) | origin(record)
    about = {"status": status, "progress": progress, "message": end and end.message}
    return {"job": asked.pop("position")} | asked | about
