"""The baseline of the storage benchmarks: one eventsourcing aggregate event per reading."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event


class Gauge(Aggregate):
    """An aggregate that keeps its latest reading."""

    @event("Recorded")
    def record(self, sensor: str, time: int, value: float) -> None:
        self.latest = (sensor, time, value)


@dataclass(frozen=True)
class Textbook:
    """Readings per CPU second, and bytes, of one eventsourcing aggregate event per reading."""

    written: float
    replayed: float
    bytes_per_reading: float


def textbook(readings: int, per_save: int) -> Textbook:
    """Measure the baseline, on SQLite with its write-ahead log and full synchronisation."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "log.db")
        app = Application(
            {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(file)}
        )
        app.save(gauge := Gauge())
        start = time.process_time()
        for number in range(readings):
            gauge.record("PZ-0001", 1_700_000_000 + 3600 * number, round(100 + number / 7, 3))
            if number % per_save == per_save - 1:
                app.save(gauge)
        written = time.process_time()
        app.repository.get(gauge.id)
        replayed = time.process_time()
        app.close()
        size = file.stat().st_size
    return Textbook(readings / (written - start), readings / (replayed - written), size / readings)
