"""The jobs that are not finished yet."""

from damtwin.events.catalog.base import Value
from damtwin.events.catalog.jobs import JobFinished, JobRequested
from damtwin.events.codec import Record

KINDS = (JobRequested, JobFinished)


class Job(Value):
    """A request, and who made it."""

    event: JobRequested
    actor: str


def evolve(jobs: dict[int, Job], record: Record) -> dict[int, Job]:
    """Return the open jobs, by id, as they stand after the event."""
    match event := record.event:
        case JobRequested():
            return jobs | {record.position: Job(event=event, actor=record.actor)}
        case JobFinished():
            return {number: job for number, job in jobs.items() if number != event.job}
    return jobs
