"""A job's attempts. They are counted, so that one which kills its server is not run for ever."""

from damtwin.events.catalog.base import Event


class JobStarted(Event):
    """A server began work on a job."""

    kind = "job.started"
    job: int


class JobPaused(Event):
    """The server was stopped in good order, so the attempt does not count against the job."""

    kind = "job.paused"
    job: int
