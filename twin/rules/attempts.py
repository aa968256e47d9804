"""A job that is interrupted is run again, but only so often."""

from damtwin.events.catalog.attempts import JobPaused, JobStarted
from damtwin.twin.requests import Decision
from damtwin.twin.rules.jobs import decide_fail
from damtwin.twin.view import View

MOST_ATTEMPTS = 3


def decide_attempt(number: int, view: View, now: int) -> Decision:
    """Return the start of another attempt or, after too many that were cut short, the failure."""
    if number not in view.state.jobs:
        return Decision()
    steps = [each.event for each in view.twin.log.read(number, kinds=[JobStarted, JobPaused])]
    started = JobStarted(job=number)
    if steps.count(started) - steps.count(JobPaused(job=number)) < MOST_ATTEMPTS:
        return Decision([started])
    message = f"It was cut short {MOST_ATTEMPTS} times, perhaps for want of memory."
    return decide_fail(number, message, view, now)


def decide_pause(number: int, view: View, now: int) -> Decision:
    """Return the record that a job was put down unfinished."""
    return Decision([JobPaused(job=number)] if number in view.state.jobs else [])
