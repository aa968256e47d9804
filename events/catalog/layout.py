"""What a user may declare about a source of readings, where its files leave doubt."""

import io
import re
from datetime import timedelta, timezone, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from damtwin.events.catalog.base import Value

_OFFSET = re.compile(r"(?:UTC|GMT|Z)? ?(?:([+-])(0?\d|1[0-4])(?::?([0-5]\d))?)?", re.IGNORECASE)


def clock_rule(name: str) -> tzinfo:
    """Return the zone (`Europe/Zurich`) or fixed offset (`+01:00`, `UTC+1`) that `name` means."""
    if name and (offset := _OFFSET.fullmatch(name)):
        shift = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return timezone(-shift if offset[1] == "-" else shift)
    try:
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise ValueError(
            f"{name!r} is neither a time zone, like Europe/Zurich, nor an offset, like +01:00"
        ) from None


class Layout(Value):
    """How a source's files are to be read. What is left out is found from the file."""

    timezone: str | None = Field(
        default=None,
        description="The clock of times without an offset, if not the site's: a zone such as "
        "Europe/Zurich, or a fixed offset such as +01:00.",
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="The order of day, month and year in dates like 03/02/26."
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="The decimal mark, for numbers like 1,234."
    )
    sheet: str | None = Field(default=None, description="The one sheet of a workbook to read.")
    columns: tuple[str, ...] | None = Field(
        default=None,
        description="Names for the columns, from the left, for a file with no heading or in "
        "place of its own. An empty name leaves a column out.",
    )
    sensor: str | None = Field(
        default=None, description="The sensor that a file of a single series belongs to."
    )
    encoding: str | None = Field(
        default=None,
        description="The encoding of text that is neither Unicode nor Western European, "
        "such as cp1251 or gbk.",
    )

    @field_validator("timezone")
    @classmethod
    def _known_clock(cls, name: str | None) -> str | None:
        if name is not None:
            clock_rule(name)
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is not a text encoding, like cp1251 or gbk") from None
        return name
