"""An alarm's life, whatever rule rings it: delays, ringing, clearing, the shelf and escalation."""

from datetime import datetime, timedelta
from typing import Any

from damtwin.events.catalog import alarms as steps
from damtwin.events.catalog.alarms import SEVERITIES, Alarm, Coming, Finding, Policy, Rule, Subject
from damtwin.events.catalog.sensors import Guard, Sensor
from damtwin.twin import times
from damtwin.twin.alarms.draft import Draft

AT_ONCE = Guard()
NORMAL = "normal"
"""The level of an alarm that was shelved before it rang."""
_RINGING: dict[str, Any] = {"acknowledged_by": None, "escalated": False, "shelf": None}


def subject_of(rule: Rule, sensor: Sensor) -> Subject:
    """Return the subject of a rule's alarm on a sensor."""
    elevation = sensor.position[2] if sensor.position else None
    where = {"section": sensor.section, "elevation": elevation}
    return Subject(rule=rule, name=sensor.id, sensor=sensor.id, **where)


def step(
    kind: type[steps.AlarmStep], alarm: Alarm, time: datetime, reason: str = "", **changes: Any
) -> steps.AlarmStep:
    """Return the event that changes an alarm."""
    after = alarm.model_copy(update=changes)
    return kind(section=after.subject.section, alarm=after, time=time, reason=reason)


def observe(
    draft: Draft,
    subject: Subject,
    finding: Finding | None,
    guard: Guard = AT_ONCE,
    since: int = times.END,
) -> None:
    """Bring a subject's alarm into line with what has held `since` then; None is normal."""
    alarm, now = draft.board.open.get(subject.key), times.moment(draft.now)
    if alarm is None:
        if finding is None:
            return
        alarm = Alarm(id=draft.position + 1, subject=subject, finding=finding)
    standing = alarm.finding if alarm.active else None
    if _level(finding) == _level(standing):
        if alarm.coming:
            draft.add(step(steps.AlarmDelayed, alarm, now, coming=None))
        return
    worse = _is_worse(finding, standing)
    delay = (guard.on_delay if worse else guard.off_delay) or timedelta()
    due = times.moment(min(since, draft.now)) + delay
    if alarm.coming and _is_worse(alarm.coming.finding, standing) == worse:
        if worse or finding:  # the value has been on this side for that much longer
            due = min(due, alarm.coming.due)
        if due > now and _level(alarm.coming.finding) == _level(finding):
            return
    if due > now:
        draft.add(step(steps.AlarmDelayed, alarm, now, coming=Coming(finding=finding, due=due)))
    else:
        draft.add(_change(alarm, finding, now))


def revise(draft: Draft, subject: Subject, finding: Finding | None) -> None:
    """Give an alarm the numbers that now hold, if it stays at its level."""
    alarm, now = draft.board.open.get(subject.key), times.moment(draft.now)
    stays = alarm and alarm.active and _level(finding) == alarm.finding.level
    if alarm and stays and (alarm.subject, alarm.finding) != (subject, finding):
        draft.add(step(steps.AlarmRevised, alarm, now, subject=subject, finding=finding))


def withdraw(draft: Draft, alarm: Alarm, reason: str) -> None:
    """Close an alarm whose sensor is no longer watched."""
    closed = dict.fromkeys(("rung", "shelf", "coming")) | {"active": False}
    draft.add(step(steps.AlarmWithdrawn, alarm, times.moment(draft.now), reason, **closed))


def unshelving(alarm: Alarm, time: datetime, reason: str = "") -> steps.AlarmStep:
    """Return the end of an alarm's shelf: it rings afresh, unless its cause has gone."""
    changes = _RINGING | {"rung": time} if alarm.active else {"shelf": None}
    return step(steps.AlarmUnshelved, alarm, time, reason, **changes)


def next_due(alarm: Alarm, policy: Policy) -> datetime | None:
    """Return when the clock will next change an alarm."""
    coming = alarm.coming.due if alarm.coming else None
    back = alarm.shelf.until if alarm.shelf else None
    return min(filter(None, (coming, back, _escalation(alarm, policy))), default=None)


def run_timers(draft: Draft, key: str, until: int) -> None:
    """Take an alarm through every step that falls due up to an instant, each at its own time."""
    while alarm := draft.board.open.get(key):
        due = next_due(alarm, draft.state.policy)
        if due is None or times.instant(due) > until:
            return
        if alarm.coming and alarm.coming.due == due:
            draft.add(_change(alarm, alarm.coming.finding, due))
        elif alarm.shelf:
            draft.add(unshelving(alarm, due))
        else:
            draft.add(step(steps.AlarmEscalated, alarm, due, escalated=True))


def _escalation(alarm: Alarm, policy: Policy) -> datetime | None:
    if alarm.rung and alarm.state == "unacknowledged" and alarm.finding.severity != "notice":
        return alarm.rung + policy.escalate_after
    return None


def _change(alarm: Alarm, finding: Finding | None, time: datetime) -> steps.AlarmStep:
    if finding is None:
        return step(steps.AlarmCleared, alarm, time, active=False, coming=None)
    changes: dict[str, Any] = {"finding": finding, "active": True, "coming": None}
    if not _is_worse(finding, alarm.finding if alarm.active else None) or _is_shelved(
        alarm, finding
    ):
        return step(steps.AlarmRevised, alarm, time, **changes)
    changes |= _RINGING | {"rung": time}
    is_repeat = alarm.state == "cleared" and not _is_worse(finding, alarm.finding)
    if is_repeat and not alarm.acknowledged_by:  # coming and going must not put off escalation
        changes |= {"rung": alarm.rung, "escalated": alarm.escalated}
    return step(steps.AlarmWorsened if alarm.active else steps.AlarmRaised, alarm, time, **changes)


def _is_shelved(alarm: Alarm, finding: Finding) -> bool:
    """A shelf covers the side and the severity that its owner saw, and no more."""
    return bool(
        alarm.shelf
        and _side(alarm.finding) in (_side(finding), NORMAL)
        and SEVERITIES.index(finding.severity) <= SEVERITIES.index(alarm.shelf.severity)
    )


def _is_worse(finding: Finding | None, standing: Finding | None) -> bool:
    if finding is None or standing is None:
        return finding is not None
    rises = SEVERITIES.index(finding.severity) > SEVERITIES.index(standing.severity)
    return rises or _side(finding) != _side(standing)


def _side(finding: Finding) -> str:
    return finding.level.partition("_")[0]


def _level(finding: Finding | None) -> str | None:
    return finding.level if finding else None
