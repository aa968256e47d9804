"""What new or changed readings mean for a sensor's alarms: now, and in the past."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from damtwin.events.catalog.alarms import Exceedance, Finding, Rule, Span
from damtwin.events.catalog.sensors import Sensor
from damtwin.twin import times
from damtwin.twin.alarms import limits
from damtwin.twin.alarms.draft import Draft, Foreseen
from damtwin.twin.alarms.lifecycle import observe, revise, subject_of
from damtwin.twin.alarms.limits import RANKS, Ranks, Trace
from damtwin.twin.alarms.summary import exceedances
from damtwin.twin.readings.series import Flag
from damtwin.twin.view import View

RECENT = times.HOUR
"""A change of level that arrives within this time rings, even if it is over by then."""
_MOST_CHANGES = 6
"""More changes of level than this in one delivery are summed up, however recent."""


def judge(draft: Draft, before: Foreseen, sensor: Sensor, span: Span) -> Iterator[Exceedance]:
    """Take a sensor's alarms through the readings that came since `before`; yield what is over."""
    known, newest = _last_time(before, sensor), _last_time(draft.view, sensor)
    for rule in limits.guards(sensor):
        trace = limits.trace(draft.view, sensor, rule, span.start, _reach(sensor, rule, span.end))
        yield from _revealed(before, trace.part(trace.time < known))
        ahead = trace.part(trace.time >= known)
        if ahead.time.size:
            if ahead.time[-1] < newest:
                ahead = limits.trace(draft.view, sensor, rule, ahead.time.item(0), times.END)
            yield from _follow(draft, ahead)
    _judge_range(draft, sensor, newest)


def judge_afresh(draft: Draft, sensor: Sensor) -> None:
    """Decide a sensor's present again, since its limits or the meaning of its readings changed."""
    newest = _last_time(draft.view, sensor)
    for rule in limits.RULES:
        subject, guard = subject_of(rule, sensor), limits.guards(sensor).get(rule)
        alarm = draft.board.open.get(subject.key)
        start = min(newest, times.instant(alarm.finding.time)) if alarm else newest
        trace = limits.trace(draft.view, sensor, rule, start, times.END) if guard else None
        if trace is None or not (ranks := trace.ranks()).size or not ranks[-1]:
            observe(draft, subject, None)
            continue
        first = _changes(ranks)[-1]
        finding = trace.finding(first, ranks.item(-1))
        no_wait = trace.guard.model_copy(update={"off_delay": None})
        observe(draft, subject, finding, no_wait, trace.time.item(first))
        revise(draft, subject, finding)
    _judge_range(draft, sensor, newest)


def revealed(draft: Draft, sensor: Sensor, span: Span) -> Iterator[Exceedance]:
    """Yield the exceedances before the present that a correction has brought to light."""
    before = Foreseen(draft.before.twin, draft.before.state, draft.before.position)
    for rule in limits.guards(sensor):
        alarm = draft.board.open.get(subject_of(rule, sensor).key)
        present = times.instant(alarm.finding.time) if alarm and alarm.active else times.END
        end = min(_reach(sensor, rule, span.end), present - 1)
        yield from _revealed(before, limits.trace(draft.view, sensor, rule, span.start, end))


def _reach(sensor: Sensor, rule: Rule, end: int) -> int:
    """Return up to when a reading at `end` bears on a rule."""
    rate = sensor.limits and sensor.limits.rate
    return end + times.length(rate.per) if rate and rule == "rate" else end


def _last_time(view: View, sensor: Sensor) -> int:
    """Return the time of the reading that stands for the present: the last with a number."""
    latest = view.latest(sensor.id)
    if not len(latest):
        return times.BEGINNING
    if np.isfinite(latest.value[0]):
        return int(latest.time[0])
    return min(int(latest.time[0]), view.last_measured(sensor.id) or times.BEGINNING)


def _revealed(before: Foreseen, late: Trace) -> Iterator[Exceedance]:
    """Yield the exceedances among earlier readings that were not known `before`."""
    if not (ranks := late.ranks()).any():
        return
    then = limits.trace(before, late.sensor, late.rule, late.time.item(0), late.time.item(-1))
    _, here, there = np.intersect1d(late.time, then.time, assume_unique=True, return_indices=True)
    was = np.zeros_like(ranks)
    was[here] = then.ranks()[there]
    yield from exceedances(late, np.where(ranks * was >= ranks * ranks, 0, ranks))


def _follow(draft: Draft, trace: Trace) -> Iterator[Exceedance]:
    """Walk an alarm through the last changes of level, and yield the earlier exceedances."""
    subject = subject_of(trace.rule, trace.sensor)
    alarm = draft.board.open.get(subject.key)
    standing = RANKS[alarm.finding.level] if alarm and alarm.active else 0
    ranks = trace.ranks(standing)
    changes = _changes(ranks)
    recent = [index for index in changes if trace.time[index] >= draft.now - RECENT]
    walked = recent if 0 < len(recent) <= _MOST_CHANGES else changes[-1:]
    yield from exceedances(trace, _untold(ranks, standing, walked[0]))
    if standing and not ranks[: walked[0]].all():  # it ended, so what follows is another alarm
        observe(draft, subject, None)
    for index, end in pairwise([*walked, ranks.size]):
        rank = ranks.item(index)
        finding = trace.finding(index, rank) if rank else None
        if end == ranks.size:
            observe(draft, subject, finding, trace.guard, trace.time.item(index))
            continue
        lasted = trace.time.item(end) - trace.time.item(index)
        # A level that is over has rung only if it outlasted its delay.
        observe(draft, subject, finding, trace.guard, draft.now - lasted)


def _untold(ranks: Ranks, standing: int, first_walked: int) -> Ranks:
    """Return the ranks before the walk, but for the ends that an alarm itself tells of."""
    untold = ranks.copy()
    untold[first_walked:] = 0
    for part, rank in (
        (slice(None), standing),
        (slice(first_walked, None, -1), ranks[first_walked]),
    ):
        same_side = np.logical_and.accumulate(ranks[part] * rank > 0)
        untold[part][same_side & (np.abs(ranks[part]) <= abs(rank))] = 0
    return untold


def _changes(ranks: Ranks) -> list[int]:
    """Return where each run of one level begins."""
    return [0, *(np.flatnonzero(np.diff(ranks)) + 1).tolist()]


def _judge_range(draft: Draft, sensor: Sensor, newest: int) -> None:
    subject = subject_of("range", sensor)
    if not (sensor.calibration or sensor.id in draft.state.changes):
        return observe(draft, subject, None)
    last = draft.view.series(sensor.id, newest, newest)
    last, finding = last[last.has(Flag.OUT_OF_RANGE | Flag.UNDEFINED)], None
    if len(last):
        finding = Finding(
            level="out_of_range",
            time=times.moment(newest),
            message=f"{sensor.id} gives {last.raw[0]:.7g}, which its calibration cannot convert.",
            response="Check the gauge, its cable and its channel on the logger.",
            value=last.raw.item(0),
            unit=sensor.raw_unit,
            position=last.position.item(0),
        )
    return observe(draft, subject, finding)
