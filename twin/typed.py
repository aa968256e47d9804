"""Readings that arrive one by one, as text or JSON, turned into columns."""

import math
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np

from damtwin.events.catalog.readings import HeldRow
from damtwin.twin import times
from damtwin.twin.batch import Batch
from damtwin.twin.errors import Refused

Typed = tuple[str, str, float | str | None]
"""A sensor, an ISO 8601 time, and a value; None says that the sensor could not be read."""


def batch_of(readings: Iterable[Typed], timezone: str) -> Batch:
    """Return the readings as a batch. One whose time or value cannot be read is held."""
    numbers: dict[str, int] = {}
    taken: list[int] = []
    values, held = [], []
    for row, (sensor, time, value) in enumerate(readings, start=1):
        try:
            instant = _instant(time, timezone)
            values.append(value if isinstance(value, float) else number(value))
        except (Refused, ValueError) as error:
            texts = {"sensor": sensor[:200], "time": time[:200], "value": str(value)[:200]}
            held.append(HeldRow(**texts, reason=str(error), row=row))
        else:
            taken += (numbers.setdefault(sensor, len(numbers)), instant, row)
    (index, time_column, rows), raw = np.array(taken, np.int64).reshape(-1, 3).T, np.array(values)
    return Batch(list(numbers), index, time_column, raw, ~np.isfinite(raw), rows, held)


@lru_cache(maxsize=4096)
def _instant(text: str, timezone: str) -> int:
    return times.instant(times.parse(text), timezone)


def number(value: float | str | None) -> float:
    """Return a typed value as a number, or raise ValueError."""
    if value is None:
        return math.nan
    with suppress(ValueError):
        if "_" not in str(value):  # Python reads 1_2 as 12
            return float(value)
    raise ValueError(f"{str(value)[:60]!r} is not a number")
