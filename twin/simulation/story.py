"""What the demo shows: three years of history, a time-lapse up to today, and then real time."""

import numpy as np

from damtwin.twin.batch import Batch
from damtwin.twin.simulation.truth import Simulation, Statics
from damtwin.twin.times import DAY

HISTORY_DAYS = 1096
TIME_LAPSE_DAYS = 240
_DAYS_AHEAD = 30
_HISTORY_SPIKES = 0.002
_SPIKE_EVERY = 45
_FIRST_SPIKE = 6
_SPIKE_MM = 1.5


class Story:
    """The readings of the simulated dam, in the order in which they arrive."""

    def __init__(self, now: int) -> None:
        past = HISTORY_DAYS + TIME_LAPSE_DAYS
        self.simulation = Simulation(Statics(), now - past * DAY, past + _DAYS_AHEAD)
        self.time = int(self.simulation.times[HISTORY_DAYS - 1])
        """That of the last reading."""
        self._scans = 0
        self._columns = {each.id: index for index, each in enumerate(self.simulation.sensors)}

    def history(self) -> Batch:
        """Return the daily readings so far, with spikes, a gap and a frozen piezometer."""
        when = self.simulation.times[:HISTORY_DAYS]
        values = self.simulation.readings(when, _HISTORY_SPIKES)
        values[400:430, self._columns["PL-B1-middle"]] = np.nan
        values[700:715, self._columns["PZ-B5-toe"]] = values[700, self._columns["PZ-B5-toe"]]
        return self.simulation.batch(when, values)

    def scan(self, now: int) -> Batch:
        """Return the next day's readings or, once that day has not come yet, those of `now`."""
        self.time, self._scans = min(self.time + DAY, now), self._scans + 1
        when = np.array([self.time])
        values = self.simulation.readings(when)
        if self._scans % _SPIKE_EVERY == _FIRST_SPIKE:
            values[0, self._columns["PL-B2-crest"]] += _SPIKE_MM
        return self.simulation.batch(when, values)

    def soften(self) -> str:
        """Let the weak block lose stiffness from the next scan on, and return its name."""
        _ = self.simulation.statics.softened
        self.simulation.softened_since = self.time + 1
        return self.simulation.statics.weak_block
