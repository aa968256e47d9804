"""Alarms on the twin's own work: jobs, deliveries and live sources that fail."""

from collections.abc import Mapping
from datetime import timedelta

from damtwin.events.catalog.alarms import Finding, NoticeAttempted, Rule, Subject
from damtwin.events.catalog.jobs import JobFinished
from damtwin.events.catalog.sensors import Guard
from damtwin.twin import times
from damtwin.twin.alarms.draft import Draft
from damtwin.twin.alarms.lifecycle import AT_ONCE, observe
from damtwin.twin.requests import Decision
from damtwin.twin.view import View

_RECONNECTING = Guard(on_delay=timedelta(minutes=2), off_delay=timedelta(minutes=2))


def judge_outcome(draft: Draft, event: JobFinished | NoticeAttempted) -> None:
    """A failure rings, and the next success of the same job or contact clears it."""
    if isinstance(event, JobFinished):
        subject, what = Subject(rule="job", name=event.operation), f"The job {event.operation}"
    else:
        subject = Subject(rule="delivery", name=event.notice.contact)
        what = f"A message to {event.notice.contact}"
    if event.outcome == "failed":
        observe(draft, subject, _failure(draft, f"{what} failed. {event.message}"))
    elif event.outcome != "cancelled":
        observe(draft, subject, None)


def decide_problems(rule: Rule, problems: Mapping[str, str], view: View, now: int) -> Decision:
    """Return the steps that leave a rule ringing for these problems, by name, and no others."""
    draft = Draft(view, (), now)
    rung = [alarm.subject.name for alarm in draft.board.open.values() if alarm.subject.rule == rule]
    for name in dict.fromkeys((*problems, *rung)):
        finding = _failure(draft, problems[name]) if name in problems else None
        guard = _RECONNECTING if rule == "source" else AT_ONCE
        observe(draft, Subject(rule=rule, name=name), finding, guard)
    return Decision(draft.added)


def _failure(draft: Draft, message: str) -> Finding:
    return Finding(level="failed", time=times.moment(draft.now), message=message.strip())
