"""One pass through a file: every cell is spooled as a reading, held, or found to be empty."""

from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import compress, islice

import numpy as np
from numpy.typing import NDArray

from damtwin.api.ingest.files.cells import Times, read_times, read_values
from damtwin.api.ingest.files.clock import SKIPPED, second_time_round
from damtwin.api.ingest.files.holding import Parsed, hold
from damtwin.api.ingest.files.numbers import NUMBER, Numbers
from damtwin.api.ingest.files.routing import UNKNOWN, Routes
from damtwin.api.ingest.files.series import series_of
from damtwin.api.ingest.files.sheet import Block, Sheet
from damtwin.api.ingest.files.spool import NO_SENSOR, Rows, Spool, empty_rows
from damtwin.api.ingest.files.stamps import Dates
from damtwin.events.catalog.readings import HeldRow
from damtwin.twin.errors import Refused
from damtwin.twin.times import text

MOST_HELD = 200_000


@dataclass(slots=True)
class Intake:
    """What has been read so far. Rows up to `after` are looked at, but not taken again."""

    dates: Dates
    numbers: Numbers
    after: int = 0
    spool: Spool = field(default_factory=Spool)
    sensors: dict[str, int] = field(default_factory=dict)
    held: list[HeldRow] = field(default_factory=list)
    repeated: list[tuple[Rows, NDArray[np.int64]]] = field(default_factory=list)
    """Rows in an hour that the clock repeats, with their series and both possible instants."""
    _direction: int = 0

    def take(self, block: Block, sheet: Sheet, routes: Routes, zone: tzinfo) -> None:
        """Spool a block's readings, and hold what cannot be taken."""
        heading = routes.heading
        keys, key = series_of(heading, block)
        routed = routes.look_up(keys)
        used = np.flatnonzero((routed[0] != NO_SENSOR).any(axis=1))
        if not len(used) or not len(key):
            return
        sensor, treatments = routed[:, used].take(key, axis=2) if keys[1:] else routed[:, used]
        columns = [heading.values[position] for position in used]
        times = read_times(block, heading, self.dates, zone, sheet)
        values, states = read_values([block.columns[i] for i in columns], self.numbers, sheet)
        sensor = np.broadcast_to(sensor, values.shape)
        sound = times.earliest > SKIPPED
        if block.faults:
            sound &= ~np.isin(block.rows, list(block.faults))
        routes.check_labels(compress(keys, np.bincount(key[sound])))
        self._hold(Parsed(block, times, columns, keys, key, sensor, states, values), sound, routes)
        rows = empty_rows(len(block.rows), len(columns))
        rows["void"] = routes.treat(values, treatments).T
        rows["sensor"] = np.where((states == NUMBER) & (sensor >= 0), sensor, NO_SENSOR).T
        rows["time"], rows["row"], rows["raw"] = times.earliest, block.rows, values.T
        self._spool(rows, sound, times, sensor)

    def finish(self) -> list[str]:
        """Place the rows of repeated hours, now that the file's direction is known."""
        if not self.repeated:
            return []
        series, earliest = np.concatenate([facts[:2] for _, facts in self.repeated], axis=1)
        verdict = second_time_round(series, earliest, newest_first=self._direction < 0)
        ends = np.cumsum([len(rows) for rows, _ in self.repeated])
        for (rows, facts), later in zip(
            self.repeated, np.split(verdict["later"].to_numpy(), ends), strict=False
        ):
            rows["time"] = np.where(later, facts[2], facts[1])
            self.spool.add(rows[rows["row"] > self.after])
        return [
            f"Clocks went back, and the file does not show whether a time means {text(time)} "
            "or the hour after. The earlier was taken."
            for time in earliest[~verdict["sure"].to_numpy()][:1].tolist()
        ]

    def _spool(
        self, rows: Rows, sound: NDArray[np.bool_], times: Times, sensor: NDArray[np.int32]
    ) -> None:
        self._direction += int(np.sign(np.diff(times.earliest[sound])).sum())
        twice = sound & (times.earliest != times.latest)
        if twice.any():
            facts = sensor[:, twice].max(axis=0), times.earliest[twice], times.latest[twice]
            self.repeated.append((rows[twice], np.stack(facts)))
        ready = sound & ~twice & (rows["row"] > self.after)
        self.spool.add(rows if ready.all() else rows.compress(ready))

    def _hold(self, parsed: Parsed, sound: NDArray[np.bool_], routes: Routes) -> None:
        spoilt = (parsed.states > NUMBER) & (parsed.sensor != NO_SENSOR)
        bad = ~sound | (spoilt | (parsed.sensor == UNKNOWN)).any(axis=0)
        bad &= parsed.block.rows > self.after
        if bad.any():
            rows = hold(parsed, np.flatnonzero(bad), routes)
            self.held.extend(islice(rows, MOST_HELD + 1 - len(self.held)))
        if len(self.held) > MOST_HELD:
            last = self.held[-1]
            raise Refused(
                f"More than {MOST_HELD:,} values cannot be taken, such as {last.value!r} for "
                f"{last.sensor!r} at {last.time} in row {last.row}: {last.reason}. "
                "Mend the file or dam.toml."
            )
