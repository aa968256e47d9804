"""Numbers, times and settings as a report prints them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from damtwin.events.catalog.layout import clock_rule
from damtwin.twin import times

NOTHING = "\N{EN DASH}"
_NAMES_SHOWN = 12


def number(value: float | None, largest: float | None = None) -> str:
    """Return a value with the decimals that give `largest` four digits, and two at least."""
    if value is None or not math.isfinite(value):
        return NOTHING
    size = abs(largest or value) or 1
    if not 1e-4 <= size < 1e9:
        return f"{value:.4g}"
    return f"{value:z.{max(2, 3 - math.floor(math.log10(size)))}f}"


def exact(value: object) -> str:
    """Return what someone typed, with all its digits."""
    if value is None or value != value:  # NaN differs from itself
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def percent(share: float) -> str:
    """Return a share, rounded down so that only a whole one reads 100%."""
    return f"{math.floor(round(1000 * share, 6)) / 10:.1f}%"


def local(time: int | str | datetime, timezone: str) -> datetime:
    """Return an instant, or ISO 8601 text, by the site's clock."""
    moment = times.moment(time) if isinstance(time, int) else times.parse(time)
    return moment.astimezone(clock_rule(timezone))


def duration(length: int) -> str:
    """Return microseconds in minutes, hours or days."""
    if length < times.HOUR:
        return f"{length / (60 * times.SECOND):.0f} min"
    unit, name = (times.HOUR, "h") if length < 2 * times.DAY else (times.DAY, "d")
    return f"{round(length / unit, 1):g} {name}"


def names(items: Sequence[str]) -> str:
    """Return the first few names, and how many more there are."""
    more = len(items) - _NAMES_SHOWN
    return ", ".join(items[:_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)


def unit(symbol: str) -> str:
    """Return a unit as it is printed."""
    return symbol.replace("degC", "°C").replace("degF", "°F")


def settings(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each value of nested tables that is given, with its keys as words."""
    for key, value in table.items():
        words = prefix + key.replace("_", " ")
        if isinstance(value, Mapping):
            yield from settings(value, "" if key in ("limits", "calibration") else f"{words} ")
        elif value is not None:
            yield words, exact(value)
