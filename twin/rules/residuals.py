"""The test of arriving readings against their sensors' behaviour models.

A verdict follows from the model and from the readings that arrived before it, and from nothing
that a restart would lose. Within one command, loads count as known before the responses.
"""

import threading
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from damtwin.events.catalog.readings import OutlierFlagged
from damtwin.solver.predict.detection import CHECK_EVERY, Fault, Finding
from damtwin.solver.predict.loads import Mask
from damtwin.twin import lineage, times
from damtwin.twin.behaviour.models import Forecaster, Model
from damtwin.twin.readings.calibration import calibrate
from damtwin.twin.readings.series import Series
from damtwin.twin.rules.arrivals import Arrivals
from damtwin.twin.rules.pending import Pending, stages
from damtwin.twin.times import Times
from damtwin.twin.view import View

Flags = list[tuple[int, OutlierFlagged]]
_NO_TIMES = np.empty(0, np.int64)
_THREAD = threading.local()
"""Saves the chunks of an import from working out the same factors again."""


def judge(view: View, new: Arrivals, models: dict[int, Model]) -> tuple[Flags, dict[int, Times]]:
    """Test the channels that have models, by number.

    Returns each outlier with the number of its command. Also returns, by channel, the times of
    the readings that its model could not test, as when a load is missing or late, and that moved
    further than any load would have taken them.
    """
    state, flags, suspect = view.state, Flags(), dict[int, Times]()
    loads = {name for model in models.values() for name in model.fit.event.inputs.sensors[1:]}
    read = (*map(state.sensor, loads), *(model.sensor for model in models.values()))
    others = {name for sensor in read for name in lineage.sources(state, sensor)}
    for pending in stages(view, new, models, loads, others) if len(new) else ():
        forecaster = Forecaster(pending, vars(_THREAD).setdefault("shared", []))
        for number, model in models.items():
            for known, own, findings in _runs(view, pending, forecaster, model, number):
                flags += _events(pending, model, known, own, findings)
                if (missed := own & np.isnan(findings[Fault.SPIKE].departure)).any():
                    missed &= ~model.predictor.detector.loads_may_explain(known.time, known.value)
                if missed.any():
                    suspect[number] = np.append(known.time[missed], suspect.get(number, _NO_TIMES))
    return flags, suspect


def _runs(
    view: View, pending: Pending, forecaster: Forecaster, model: Model, number: int
) -> Iterator[tuple[Series, Mask, dict[Fault, Finding]]]:
    """For each rising run of arrivals, yield what it could see, its own rows and the findings."""
    place, detector = pending.arriving(pending.new.channels[number]), model.predictor.detector
    arriving = pending.new.time[place]
    if not arriving.size:
        return
    known, checks = _known(view, pending, model, number)
    prediction = forecaster.predict(model, known.time)
    # An outdated model may be off by a constant or a factor, which would pass for a drift.
    expected, outside = prediction.expected, prediction.outside | model.fit.outdated
    rank = known.position - (pending.position + 1 + place.start)
    edges = [0, *(np.flatnonzero(np.diff(arriving) < 0) + 1).tolist(), arriving.size]
    for start, stop in pairwise(edges):
        seen: slice | Times = slice(None)
        if len(edges) > 2:
            seen = np.flatnonzero((rank < stop) & (known.time <= arriving[stop - 1]))
            if not (checks & (rank >= start))[seen].any():
                first = int(np.argmax(rank[seen] >= start))
                seen = seen[max(first - detector.reading_look_back, 0) :]
        part, own = known[seen], rank[seen] >= start
        columns = part.time, part.value, expected[seen], outside[seen], checks[seen] & own
        yield part, own, detector.examine(*columns)


def _known(view: View, pending: Pending, model: Model, number: int) -> tuple[Series, Mask]:
    """Return the readings that verdicts rest on, and which were the first of their period."""
    new, detector = pending.new, model.predictor.detector
    channel, count = new.channels[number], detector.reading_look_back
    place = pending.arriving(channel)
    first, last = int(new.time[place].min()), int(new.time[place].max())
    end, ranked = (last // CHECK_EVERY + 1) * CHECK_EVERY - 1, pending.position + 1 + place.start

    def read(since: int) -> tuple[Series, Mask]:
        stored = view.last_raw(channel, since - 1, count, measured=True)
        if new.last_time[number] >= since:
            stored = stored.merged(view.raw(channel, since, end).measured())
        known = stored.merged(pending.arrived(channel, times.BEGINNING, end))
        known = known[max(int(known.time.searchsorted(since)) - count, 0) :]
        return known, _first_arrivals(known) & (known.position >= ranked)

    # A live reading seldom opens a period, and so seldom needs the months before it.
    found = None if last - first > CHECK_EVERY else read(first)
    known, checks = (
        found if found and not found[1].any() else read(first - detector.drift_look_back)
    )
    stop = int(known.time.searchsorted(last, "right"))
    known, changes = known[:stop], view.state.changes.get(model.sensor.id, ())
    calibrate(model.sensor, changes, known, partial(pending.beside, model.sensor))
    return known, checks[:stop]


def _first_arrivals(known: Series) -> Mask:
    """Mark the reading that arrived first in each period between checks for lasting faults."""
    period = known.time // CHECK_EVERY
    starts = np.flatnonzero(np.append(True, period[1:] != period[:-1]))
    earliest = np.minimum.reduceat(known.position, starts)
    return np.asarray(known.position == np.repeat(earliest, np.diff(starts, append=len(known))))


def _events(
    pending: Pending, model: Model, known: Series, own: Mask, findings: dict[Fault, Finding]
) -> Iterator[tuple[int, OutlierFlagged]]:
    sensor, new = model.sensor, pending.new
    for fault, (found, departure, limit) in findings.items():
        for row in np.flatnonzero(found & own).tolist():
            time, value = known.time.item(row), known.value.item(row)
            baseline, since = value - departure.item(row), known.time.item(max(row - 2, 0))
            announced = any(since < work <= time for work in model.interventions)
            if np.isfinite(baseline + limit.item(row)) and not announced:
                index = known.position.item(row) - pending.position - 1
                event = OutlierFlagged(
                    section=sensor.section,
                    sensor=sensor.id,
                    time=times.moment(time),
                    manual=new.channels[new.channel[index]] != sensor.id,
                    raw=known.raw.item(row),
                    value=value,
                    baseline=baseline,
                    threshold=limit.item(row),
                    test=str(fault.name).lower(),
                )
                yield new.command.item(index), event
