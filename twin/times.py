"""Instants. Inside the twin they are microseconds since 1970 UTC."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from damtwin.events.catalog.layout import clock_rule
from damtwin.twin.errors import Refused

Times = NDArray[np.int64]

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
BEGINNING, END = -(1 << 62), 1 << 62
"""Before and after every instant, with room to add a duration."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def parse(typed: object) -> datetime:
    """Return the time that ISO 8601 text names. A bare number is never taken for one."""
    try:
        text = typed.strip().upper() if isinstance(typed, str) else ""
        # In a query string, the plus of an offset that nobody escaped arrives as a space.
        text = re.sub(r"(T[\d:.]+) (\d\d:?\d\d)$", r"\1+\2", text[:64])
        moment = typed if isinstance(typed, datetime) else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{str(typed)[:60]!r} is not a time; write 2026-03-02 or 2026-03-02T10:00:00+01:00"
        ) from None
    if not 1700 < moment.year < 3000:
        raise ValueError(f"the year {moment.year} is out of range")
    return moment


Time = Annotated[datetime, BeforeValidator(parse)]
"""A time as someone typed it. Without an offset it is in the site's time zone."""


def now() -> int:
    """Return the present instant."""
    return time.time_ns() // 1000


def instant(moment: datetime, timezone: str = "UTC") -> int:
    """Return the instant of `moment`, reading one without an offset in `timezone`."""
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=clock_rule(timezone))
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise Refused(
                f"The clocks change around {moment:%Y-%m-%d %H:%M} in {timezone}, so that time "
                f"is missing or occurs twice. Add its offset, such as {moment:%z}."
            )
    return length(moment - _EPOCH)


def length(duration: timedelta) -> int:
    """Return a duration in microseconds."""
    return duration // _MICROSECOND


def moment(instant: int) -> datetime:
    """Return an instant as a UTC datetime."""
    return _EPOCH + timedelta(microseconds=int(instant))


def text(instant: int) -> str:
    """Return an instant in ISO 8601, with a fraction of a second only if it has one."""
    return moment(instant).isoformat().replace("+00:00", "Z")


def texts(instants: Times) -> list[str]:
    """Return `text` of each instant."""
    whole: list[str] = np.datetime_as_string(instants.view("M8[us]"), "s", "UTC").tolist()
    for index in np.flatnonzero(instants % SECOND):
        whole[index] = text(instants[index])
    return whole
