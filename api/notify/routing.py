"""Which contacts are told of which steps, and when a failed message is tried again."""

from collections.abc import Iterator

from damtwin.api.notify.settings import Contact, Notify, Route
from damtwin.events.catalog.alarms import (
    SEVERITIES,
    STEPS,
    Alarm,
    AlarmStep,
    AlarmUnshelved,
    Notice,
    NoticeAttempted,
    NoticesQueued,
    Outcome,
)
from damtwin.twin import times
from damtwin.twin.requests import Decision
from damtwin.twin.state.dam import State
from damtwin.twin.view import View

_NEWS_FOR = times.DAY
"""An older step is told only if its alarm still waits for an acknowledgement."""
_FIRST_RETRY, _LONGEST_RETRY = 15 * times.SECOND, 1800 * times.SECOND
_TOLD = [kind for kind in STEPS if kind.told]


def queue(settings: Notify, view: View, after: int, now: int) -> NoticesQueued | None:
    """Return the notices of the steps after a position that were not routed yet, if any."""
    wanted: dict[str, dict[int, int]] = {}
    for position, step in _news(view, max(after, view.state.alarms.routed), now):
        for contact in recipients(settings, view.state, step.alarm):
            wanted.setdefault(contact.name, {})[step.alarm.id] = position
    due = times.moment(now)
    notices = tuple(Notice(contact=name, steps=steps, due=due) for name, steps in wanted.items())
    return NoticesQueued(until=view.position, notices=notices) if notices else None


def recipients(settings: Notify, state: State, alarm: Alarm) -> list[Contact]:
    """Return whom the routes name. If that is nobody, all hear of a critical or escalated alarm."""
    failing = alarm.subject.name if alarm.subject.rule == "delivery" else None
    contacts = [each for each in reachable(settings, state) if each.name != failing]
    routes = [route for route in settings.routes if _takes(route, alarm)]
    named = [each for each in contacts if any(_names(route, each) for route in routes)]
    is_for_all = not settings.routes or alarm.escalated or alarm.finding.severity == "critical"
    return named or contacts * is_for_all


def reachable(settings: Notify, state: State) -> Iterator[Contact]:
    """Yield the contacts with their roles and departments, but for users who were removed."""
    for contact in settings.contacts:
        if contact.user is None:
            yield contact
        elif user := state.users.get(contact.user):
            yield contact.model_copy(update={"role": user.role, "department": user.department})


def idle_routes(settings: Notify, state: State) -> Iterator[str]:
    """Yield what is wrong with contacts and routes that can never tell anyone."""
    contacts = list(reachable(settings, state))
    for contact in settings.contacts:
        if contact.user and contact.user not in state.users:
            yield f"The contact {contact.name} is the user {contact.user}, who does not exist."
    for number, route in enumerate(settings.routes, start=1):
        if not any(_names(route, contact) for contact in contacts):
            yield f"Route {number} matches no contact."
        for section in sorted(set(route.sections) - set(state.sections)):
            yield f"Route {number} names the section {section}, which does not exist."


def decide_outcome(notice: Notice, outcome: Outcome, why: str, view: View, now: int) -> Decision:
    """Return the record of an attempt. Each failure doubles the wait for the next."""
    if (
        notice.contact not in view.state.alarms.outbox
    ):  # it was recorded, though that seemed to fail
        return Decision()
    if outcome != "failed":
        return Decision([NoticeAttempted(notice=notice, outcome=outcome, message=why)])
    due = times.moment(now + min(_FIRST_RETRY << min(notice.failures, 20), _LONGEST_RETRY))
    again = notice.model_copy(update={"due": due, "failures": notice.failures + 1})
    return Decision([NoticeAttempted(notice=again, outcome=outcome, message=why)])


def _news(view: View, after: int, now: int) -> Iterator[tuple[int, AlarmStep]]:
    log, alarms = view.twin.log, view.state.alarms.open.values()
    waiting = {each.id for each in alarms if not (each.acknowledged_by or each.shelf)}
    old = log.recorder.position_at(now - _NEWS_FOR)
    for record in log.read(max(after, min([old + 1, *waiting]) - 1), view.position, _TOLD):
        if isinstance(step := record.event, AlarmStep):
            is_quiet = step.alarm.shelf or (type(step) is AlarmUnshelved and not step.alarm.active)
            if not is_quiet and (record.position > old or step.alarm.id in waiting):
                yield record.position, step


def _takes(route: Route, alarm: Alarm) -> bool:
    return (
        SEVERITIES.index(alarm.finding.severity) >= SEVERITIES.index(route.severity)
        and _allows(route.concerns, alarm.subject.concern)
        and _allows(route.sections, alarm.subject.section)
        and (alarm.escalated or not route.escalated)
    )


def _names(route: Route, contact: Contact) -> bool:
    return (
        _allows(route.departments, contact.department)
        and _allows(route.roles, contact.role)
        and _allows(route.contacts, contact.name)
    )


def _allows(listed: tuple[str, ...], name: str | None) -> bool:
    return not listed or (name or "").casefold() in map(str.casefold, listed)
