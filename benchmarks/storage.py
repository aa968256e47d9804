"""Backfill, rebuild, verify and size against the textbook design; then how queries scale.

    python benchmarks/storage.py              one year of 1,000 hourly channels
    python benchmarks/storage.py --years 30   also restart and queries at 1, 10 and 30 years
    python benchmarks/storage.py --years 10 --scans    the log grows by hourly scans instead

All data are simulated. Every figure is of the real command, start-up included.
"""

import argparse
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from harness import HOURS, PER_SECTION, damtwin, names, new_site, size_of, write_year, year_of
from textbook import textbook

from damtwin.api.site import Site
from damtwin.twin.batch import Batch, RecordReadings
from damtwin.twin.queries.readings import SeriesQuery, StateQuery, series, state
from damtwin.twin.replay import Twin
from damtwin.twin.writer import Writer

SENSORS = 1000
YEAR = SENSORS * HOURS


def backfill(site: Path, year: int) -> None:
    """Import a year's file; for the first, compare with the baseline."""
    cost = damtwin(site, "import", write_year(site / "year.csv", SENSORS, year))
    if year:
        return
    base = textbook(100_000, per_save=1000)
    print(f"textbook: {base.written:,.0f} written, {base.replayed:,.0f} replayed per CPU second")
    print(f"import:   {YEAR / cost.cpu_s / base.written:5.0f}x  ({cost})")
    print(f"size:     {size_of(site) / YEAR:5.1f} bytes a reading; {base.bytes_per_reading:.0f}")
    for command in ("rebuild", "verify"):
        cost = damtwin(site, command)
        print(f"{command + ':':9} {YEAR / cost.cpu_s / base.replayed:5.0f}x  ({cost})")


def scans(site: Path, year: int) -> None:
    """Record a year hour by hour, as one command from each section's logger."""
    times, values = year_of(SENSORS, year)
    ids, index = names(SENSORS), np.arange(PER_SECTION)
    loggers = [slice(first, first + PER_SECTION) for first in range(0, SENSORS, PER_SECTION)]
    writer = Writer(Site(site).database())
    for instant, scan in zip(times.view(np.int64), values.T, strict=True):
        when, void = np.full(PER_SECTION, instant), index < 0
        batches = (Batch(ids[part], index, when, scan[part], void, index + 1) for part in loggers)
        writer.record([RecordReadings(batch, "logger", "http") for batch in batches])
    writer.close()


def queries(site: Path, years: int) -> None:
    """Time a restart and the queries, as commands and without their start-up."""
    print(f"{years * YEAR:,} readings, {size_of(site) / years / YEAR:.1f} bytes each")
    middle, sensor = 1990 + years // 2, names(SENSORS)[500]
    year = {"from": f"{middle}-01-01", "to": f"{middle}-12-31"}
    database = Site(site).database()
    twin, past = Twin.open(database), StateQuery(at=f"{middle}-07-01")
    known = StateQuery(known=twin.head.position * 2 // 3)
    for title, arguments, call in (
        ("restart", ["users"], lambda: Twin.open(database)),
        ("state", ["state"], lambda: state(twin.view(), StateQuery())),
        ("state at a date", ["state", "--at", past.at], lambda: state(past.view(twin), past)),
        (
            "state as known",
            ["state", "--known", known.known],
            lambda: state(known.view(twin), known),
        ),
        (
            "one sensor's year",
            ["series", sensor, "--from", year["from"], "--to", year["to"]],
            lambda: series(twin.view(), SeriesQuery(sensor=sensor, **year)),
        ),
        (
            "one sensor, all",
            ["series", sensor],
            lambda: series(twin.view(), SeriesQuery(sensor=sensor)),
        ),
    ):
        inside = min(timeit.repeat(call, timer=time.process_time, number=1, repeat=3))
        print(f"  {title:18} {1000 * inside:6.0f} ms; as a command {damtwin(site, *arguments)}")
    database.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=1)
    parser.add_argument("--scans", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        site = new_site(Path(folder, "site"), SENSORS)
        for year in range(options.years):
            (scans if options.scans else backfill)(site, year)
            if year + 1 in (1, 10, options.years):
                queries(site, year + 1)


if __name__ == "__main__":
    main()
