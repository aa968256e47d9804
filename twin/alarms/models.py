"""Alarms from what the models say: flags that persist, lasting faults and lost stiffness."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from damtwin.events.catalog.alarms import Finding, Rule, Subject
from damtwin.events.catalog.readings import OutlierFlagged
from damtwin.events.catalog.sensors import Sensor
from damtwin.twin import times
from damtwin.twin.alarms.draft import Draft
from damtwin.twin.alarms.lifecycle import observe, revise, subject_of
from damtwin.twin.alarms.sieve import Arrived
from damtwin.twin.behaviour.models import Forecaster, in_service
from damtwin.twin.readings.history import channel_of
from damtwin.twin.readings.series import Flag, Series

_WORDS: dict[Rule, tuple[str, str]] = {
    "outlier": ("keeps departing from what is expected", "Compare it with its neighbours."),
    "step": ("has jumped and stayed there", "Look for work on the gauge, and at its neighbours."),
    "drift": ("is drifting from what is expected", "Compare it with its neighbours."),
    "frozen": ("repeats one value", "Check the gauge, and read it by hand."),
}
RULES = tuple(_WORDS)
_RULE_OF: dict[str, Rule] = {rule: rule for rule in RULES}
_LASTS = 60 * times.DAY
"""A drift is flagged again every four weeks. One that has missed two turns may be over."""
_LAST_FEW = 3
"""The newest reading's loads may be yet to come."""


class Tally:
    """Counts each sensor's readings and flags, so that a lone outlier costs no look at history."""

    def __init__(self, numbers: dict[str, int]) -> None:
        self._numbers = numbers
        self._seen = np.zeros(len(numbers), np.int64)
        self._newest = np.full(len(numbers), times.BEGINNING)
        self._marks: dict[str, list[int]] = {}

    def take(
        self, new: Arrived, flags: Sequence[OutlierFlagged], persistence: int
    ) -> dict[Rule, dict[str, int]]:
        """Return, by rule and sensor, the time of the newest flag that may bear on the present."""
        self._seen += self._count_after(new, self._newest)
        np.maximum.at(self._newest, new.sensor, new.time)
        found: dict[Rule, dict[str, int]] = {}
        for flag in sorted(flags, key=lambda flag: flag.time):
            rule = _RULE_OF.get(flag.test, "outlier")
            found.setdefault(rule, {})[flag.sensor] = times.instant(flag.time)
        if lone := found.pop("outlier", None):
            since = np.full(self._seen.size, times.END)
            since[[self._numbers[name] for name in lone]] = list(lone.values())
            ages, counts = self._count_after(new, since), Counter(flag.sensor for flag in flags)
            for name, time in lone.items():
                if self._may_persist(
                    name, ages.item(self._numbers[name]), counts[name], persistence
                ):
                    found.setdefault("outlier", {})[name] = time
        return found

    def _count_after(self, new: Arrived, time: times.Times) -> NDArray[np.int64]:
        return np.bincount(new.sensor[new.time > time[new.sensor]], minlength=time.size)

    def _may_persist(self, name: str, age: int, count: int, needed: int) -> bool:
        """Note `count` flags, the newest of which has `age` readings after it."""
        seen, window = self._seen.item(self._numbers[name]), 2 * needed
        marks = (*self._marks.get(name, ()), *[seen - age] * count)
        self._marks[name] = [mark for mark in marks if mark > seen - window]
        return seen < window or len(self._marks[name]) >= needed


def judge_flags(draft: Draft, sensor: Sensor, rule: Rule, time: int = times.BEGINNING) -> None:
    """Bring a rule's alarm up to date, given the time of a new flag, if there is one."""
    subject = subject_of(rule, sensor)
    alarm = draft.board.open.get(subject.key)
    if alarm and alarm.active:
        time = max(time, times.instant(alarm.finding.time))
    if time == times.BEGINNING:
        return
    if rule != "outlier":
        # The tests for these ask for persistence themselves, so one flag is enough.
        finding = _finding(draft, sensor, rule, _lasting(draft, sensor, rule, time))
        observe(draft, subject, finding)
        if finding and alarm and finding.time > alarm.finding.time:
            revise(draft, subject, finding)
        return
    needed = draft.state.policy.persistence
    last = _last(draft, sensor, 2 * needed)
    if not 0 < len(marked := last[last.has(Flag.OUTLIER)]) < needed:
        observe(draft, subject, _finding(draft, sensor, rule, marked))


def judge_stiffness(draft: Draft) -> None:
    """Ring for each section that has lost stiffness against the reference model."""
    losses, critical = draft.state.model.losses(), draft.state.policy.critical_loss
    rung = (a.subject.name for a in draft.board.open.values() if a.subject.rule == "stiffness")
    for section in dict.fromkeys((*losses, *rung)):
        subject, finding = Subject(rule="stiffness", name=section, section=section), None
        if loss := losses.get(section):
            finding = Finding(
                level="loss_severe" if loss.fraction >= critical else "loss",
                severity="critical" if loss.fraction >= critical else "warning",
                time=times.moment(draft.now),
                message=loss.message,
                response="Inspect it. If the loss is understood, approve a new reference.",
                value=100 * loss.fraction,
                unit="%",
            )
        observe(draft, subject, finding)
        alarm = draft.board.open.get(subject.key)
        if finding and alarm and finding.message != alarm.finding.message:
            revise(draft, subject, finding)


def _last(draft: Draft, sensor: Sensor, count: int) -> Series:
    manual, automatic = (
        draft.view.last_raw(channel_of(sensor.id, by), times.END, count, measured=True)
        for by in (True, False)
    )
    return manual.merged(automatic)[-count:]


def _lasting(draft: Draft, sensor: Sensor, rule: Rule, time: int) -> Series:
    """Return the flagged reading, unless its fault is over, dismissed or accepted by a fit."""
    reading, last = draft.view.series(sensor.id, time, time), _last(draft, sensor, 1)
    fit, newest = draft.state.fits.get(sensor.id), last.time.max(initial=time)
    stands = reading.has(Flag.OUTLIER) & (reading.position > (fit.event.accepted if fit else 0))
    if rule == "frozen":
        return reading[stands & np.isin(reading.raw, last.raw)]
    alarm = draft.board.open.get(subject_of(rule, sensor).key)
    holds = newest - time <= _LASTS or bool(alarm and alarm.active and not _is_back(draft, sensor))
    return reading[stands & holds]


def _is_back(draft: Draft, sensor: Sensor) -> bool:
    """Return whether a sensor follows its model again. Flags also stop when data is missing."""
    is_stored = draft.state.fits is draft.before.state.fits  # a new model's blob is not yet
    if not (is_stored and (model := in_service(draft.view, sensor.id))):
        return sensor.id not in draft.state.fits
    if not (when := _last(draft, sensor, _LAST_FEW).time).size:
        return False
    last = draft.view.series(sensor.id, when.item(0), when.item(-1))
    off = np.abs(last.value - Forecaster(draft.view).predict(model, last.time).expected)
    return bool((off[np.isfinite(off)][-1:] <= model.predictor.detector.drift_limit).any())


def _finding(draft: Draft, sensor: Sensor, rule: Rule, marked: Series) -> Finding | None:
    if not len(marked):
        return None
    time = marked.time.item(-1)
    value = draft.view.series(sensor.id, time, time).value.item(-1)
    return Finding(
        level=rule,
        time=times.moment(time),
        message=f"{sensor.id} {_WORDS[rule][0]}.",
        response=_WORDS[rule][1],
        value=value if np.isfinite(value) else None,
        unit=sensor.unit,
        position=marked.position.item(-1),
    )
