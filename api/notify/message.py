"""What a notice says. It is plain text, and short enough to read on a telephone."""

from collections.abc import Sequence
from dataclasses import dataclass

from damtwin.events.catalog.alarms import SEVERITIES, AlarmStep, Severity
from damtwin.events.catalog.layout import clock_rule
from damtwin.twin.state.dam import State

_MOST_SHOWN = 15
_LONGEST_TITLE = 200


@dataclass(frozen=True)
class Message:
    """A title of one line and a body. Without a severity, it is an all-clear."""

    title: str
    body: str
    severity: Severity | None


def compose(state: State, steps: Sequence[AlarmStep]) -> Message:
    """Return one message on the steps, the most severe first."""
    steps = sorted(steps, key=_gravity, reverse=True)
    first, others = steps[0], len(steps) - 1
    site = state.name + " (simulated)" * state.simulated
    title = f"{site}: {_heading(first)}" + f", and {others} more" * bool(others)
    paragraphs = [_paragraph(step, state.timezone) for step in steps[:_MOST_SHOWN]]
    if len(steps) > _MOST_SHOWN:
        paragraphs.append(f"There are {len(steps) - _MOST_SHOWN} more. See `damtwin alarms`.")
    severity = first.alarm.finding.severity if first.alarm.active else None
    return Message(_line(title)[:_LONGEST_TITLE], "\n\n".join(paragraphs), severity)


def _gravity(step: AlarmStep) -> tuple[bool, int]:
    return step.alarm.active, SEVERITIES.index(step.alarm.finding.severity)


def _heading(step: AlarmStep) -> str:
    alarm = step.alarm
    word = alarm.finding.severity if alarm.active else "cleared"
    escalated = ", escalated" * (alarm.active and alarm.escalated)
    what = f"{alarm.subject.name} {alarm.finding.level.replace('_', ' ')}".strip()
    return f"{(word + escalated).upper()} {what}"


def _paragraph(step: AlarmStep, timezone: str) -> str:
    alarm, subject, finding = step.alarm, step.alarm.subject, step.alarm.finding
    height = "" if subject.elevation is None else f", elevation {subject.elevation:g} m"
    time = finding.time.astimezone(clock_rule(timezone)).isoformat(" ", "minutes")
    lines = (
        f"{_heading(step)} (alarm {alarm.id})",
        finding.message if alarm.active else f"No longer so: {finding.message}",
        f"Section {subject.section}{height}, at {time}.",
        finding.response if alarm.active else "",
    )
    return "\n".join(_line(line) for line in lines if line)


def _line(text: str) -> str:
    """Keep users' text from starting a header, or a line that passes for another alarm."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
