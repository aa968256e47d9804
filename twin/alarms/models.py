"""Alarms from what the models say: flagged readings that persist, and lost stiffness."""

from collections.abc import Sequence

import numpy as np

from damtwin.events.catalog.alarms import Finding, Rule
from damtwin.events.catalog.readings import OutlierFlagged
from damtwin.events.catalog.sensors import Sensor
from damtwin.twin import times
from damtwin.twin.alarms.draft import Draft
from damtwin.twin.alarms.lifecycle import observe, subject_of
from damtwin.twin.alarms.sieve import Arrived
from damtwin.twin.readings.history import channel_of
from damtwin.twin.readings.series import Flag

RULES: tuple[Rule, ...] = ("outlier", "drift", "frozen")
_RULE_OF: dict[str, Rule] = {"drift": "drift", "frozen": "frozen"}
_WORDS = {
    "outlier": ("keeps departing from its expected value", "Compare it with its neighbours."),
    "drift": ("is drifting from its expected value", "Compare it with its neighbours."),
    "frozen": ("repeats one value", "Check the gauge, and read it by hand."),
}


def flagged(
    flags: Sequence[OutlierFlagged], new: Arrived, numbers: dict[str, int], persistence: int
) -> dict[Rule, tuple[str, ...]]:
    """Return, by rule, the sensors with a flag among their last readings."""
    found: dict[Rule, dict[str, None]] = {}
    newest = {(_RULE_OF.get(flag.test, "outlier"), flag.sensor): flag for flag in flags}
    for (rule, name), flag in newest.items():
        later = (new.sensor == numbers[name]) & (new.time > times.instant(flag.time))
        if np.count_nonzero(later) < 2 * persistence:
            found.setdefault(rule, {})[name] = None
    return {rule: tuple(names) for rule, names in found.items()}


def judge_flags(draft: Draft, sensor: Sensor, rule: Rule) -> None:
    """Ring when enough of a sensor's last readings are flagged, and clear when none is."""
    needed = draft.state.policy.persistence
    manual, automatic = (
        draft.view.last_raw(channel_of(sensor.id, by), times.END, 2 * needed, measured=True)
        for by in (True, False)
    )
    last = manual.merged(automatic)[-2 * needed :]
    marked = last[last.has(Flag.OUTLIER)]
    if not len(marked):
        observe(draft, subject_of(rule, sensor), None)
    elif len(marked) >= needed:
        time = marked.time.item(-1)
        value = draft.view.series(sensor.id, time, time).value.item(-1)
        finding = Finding(
            level=rule,
            time=times.moment(time),
            message=f"{sensor.id} {_WORDS[rule][0]}: {len(marked)} of its last {len(last)} "
            "readings are flagged.",
            response=_WORDS[rule][1],
            value=value if np.isfinite(value) else None,
            unit=sensor.unit,
            position=marked.position.item(-1),
        )
        observe(draft, subject_of(rule, sensor), finding)


def judge_stiffness(draft: Draft) -> None:
    """Ring for each zone that has lost stiffness."""
