"""What a report costs as a simulated site grows: in sensors, in history, and in its period."""

import tempfile
from pathlib import Path

from harness import damtwin, new_site, write_year

SIZES = ((100, 1), (1000, 1), (40, 3), (40, 30))
"""Hourly sensors, and years."""


def measure(folder: Path, sensors: int, years: int) -> None:
    """Print the cost of a report on the last November, and on the whole record."""
    site, output = new_site(folder / "site", sensors, 'interval = "1 h"'), folder / "report.html"
    files = [write_year(folder / f"{year}.csv", sensors, year) for year in range(years)]
    damtwin(site, "import", *files)
    last = 1989 + years
    for name, start in (("a month", f"{last}-11-01"), ("all of it", "1990-01-01")):
        cost = damtwin(site, "report", "--from", start, "--to", f"{last}-12-01", "--output", output)
        size = output.stat().st_size / 1e6
        print(f"{sensors} sensors, {years} years, {name}: {cost}; file {size:.1f} MB", flush=True)


if __name__ == "__main__":
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), *size)
