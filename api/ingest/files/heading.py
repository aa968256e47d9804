"""Where a sheet's table starts, and what each of its columns is for."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from damtwin.api.ingest.files import vocabulary as words
from damtwin.api.ingest.files.numbers import is_number
from damtwin.api.ingest.files.sheet import Head, NoTable, Sheet
from damtwin.api.ingest.files.stamps import is_clock, is_counted_time, is_stamp
from damtwin.api.ingest.files.vocabulary import says
from damtwin.twin.errors import Refused
from damtwin.twin.units import is_unit

_Rows = Sequence[Sequence[str]]
_IsSensor = Callable[[str], bool]
_NO_TIME = (
    "No table with a column of dates was found. Write times like 2026-03-02 10:00, with an "
    "offset such as +01:00 in place of a zone's name, and separate the columns "
    "with commas, semicolons or tabs."
)


@dataclass(frozen=True, slots=True)
class Heading:
    """A table's columns. The roles are lists of their indices."""

    names: list[str]
    units: list[str]
    first: int
    """The number of the first row of data."""
    above: list[list[str]]
    """The heading as written, and the rows between it and the data."""
    time: list[int]
    """One column, a date and a time of day, or year, month, day and so on."""
    counted: bool
    """Whether times are written as one number."""
    zone: list[int]
    labels: list[int]
    """The columns that name each row's sensor, in a long table."""
    unit: list[int]
    values: list[int]
    numeric: set[int]
    """The columns with a number in their first rows."""


def find_heading(sheet: Sheet, declared: Sequence[str] | None, is_sensor: _IsSensor) -> Heading:
    """Find the table below any titles. `declared` names stand in for the sheet's own."""
    head = sheet.head
    stamped = {n: {i for i, cell in enumerate(row) if is_stamp(cell)} for n, row in head.items()}
    top = _heading_row(head, stamped, is_sensor)
    below = [n for n in head if top is None or n > top]
    first = _first_row(head, below, stamped, headless=top is None)
    if top is None and first is None:
        raise NoTable(_NO_TIME)
    start = next((n for n in below if stamped[n]), first or max(head) + 1)
    between = [head[n] for n in below if n < start and not any(map(is_number, head[n]))]
    above = [] if top is None else [head[top], *between]
    own = (
        _names(head.get(top - 1, []), above)
        if top is not None
        else [""] * len(head[first or start])
    )
    names = _declare(own, declared) if declared else own
    rows = [(head[n] + [""] * len(names))[: len(names)] for n in below if first and n >= first]
    numeric = {i for i in range(len(names)) if any(is_number(row[i]) for row in rows)}
    time = _time_columns(names, rows, numeric, bool(declared))
    counted = len(time) < 3 and not any(is_stamp(row[time[0]]) for row in rows)
    others = [i for i, name in enumerate(names) if i not in time and (name or not declared)]
    zone = [i for i in others if says(names[i], words.ZONE) and _gives_zone(names, rows, i, time)]
    others = [i for i in others if i not in zone]
    moments = [tuple(row[i] for i in time) for row in rows]
    roles = _roles(names, others, rows, is_sensor, moments)
    units = _units(sheet, names, above)
    return Heading(
        names, units, first or max(head) + 1, above, time, counted, zone[:1], *roles, numeric
    )


def _first_row(
    head: Head, below: list[int], stamped: dict[int, set[int]], headless: bool
) -> int | None:
    """Without a heading, the data start with the rows shaped like the first that has a date."""
    numeric = (n for n in below if any(map(is_number, head[n])) or (stamped[n] and not headless))
    first = next((n for n in numeric if stamped[n] or not headless), None)
    while headless and first and len(head.get(first - 1, [])) == len(head[first]):
        if not any(map(is_number, head[first - 1])):
            break
        first -= 1
    return first


def _heading_row(head: Head, stamped: dict[int, set[int]], is_sensor: _IsSensor) -> int | None:
    """Of the rows above the data, pick the one that is most like a heading."""
    if 0 in head:
        return 0
    following = dict(pairwise(head))
    best, highest = None, (0, 1)
    for number, row in head.items():
        if not stamped[number]:
            if (merit := _merit(row, is_sensor)) >= highest:
                best, highest = number, merit
        elif any(map(is_number, row)):
            if highest[0] > 1 or stamped[number] & stamped[following.get(number, number)]:
                break
            highest = highest[0], highest[1] + 1  # To pass over this row, do better.
    return best


def _merit(row: list[str], is_sensor: _IsSensor) -> tuple[int, int]:
    cells = {cell for cell in row if cell}
    if not any(row[1:]):
        return 0, 0
    known = sum((says(cell, words.TIME) and cell != "TS") or is_sensor(cell) for cell in cells)
    if not known and re.match(r"\d", row[0]) and any(map(is_number, row)):
        return 0, 0  # A row of data with a mistyped date.
    known += {"year", "month", "day"} <= {cell.lower() for cell in cells}
    return known, sum(not is_number(cell) and not is_unit(words.bare_unit(cell)) for cell in cells)


def _names(before: list[str], above: list[list[str]]) -> list[str]:
    """Return the columns' names. A heading of two rows names a group and then its columns."""
    upper, lower = before, above[0]
    after = above[1] if above[1:] and not words.is_unit_row(above[1]) else []
    if any(cell and not name for name, cell in zip(lower[1:], after[1:], strict=False)):
        upper, lower = lower, (after + [""] * len(lower))[: len(lower)]
    groups = pl.Series(upper + [""] * len(lower)).replace("", None).forward_fill().fill_null("")
    repeats = Counter(lower)
    return [
        f"{group} {name}".strip() if name and repeats[name] > 1 else name or fallback
        for name, group, fallback in zip(lower, groups, above[0], strict=False)
    ]


def _declare(own: list[str], declared: Sequence[str]) -> list[str]:
    if len(declared) > len(own):
        raise Refused(f"{len(declared)} columns were declared, but it has only {len(own)}.")
    return [name.strip() for name in declared] + [""] * (len(own) - len(declared))


def _time_columns(names: list[str], rows: _Rows, numeric: set[int], declared: bool) -> list[int]:
    def mostly(test: Callable[[str], bool], column: int) -> bool:
        cells = [row[column] for row in rows[:100] if row[column]]
        return 2 * sum(map(test, cells)) >= max(len(cells), 1)

    lower = [name.lower() for name in names]
    if set(words.DATE_PARTS[:3]) <= set(lower) and not mostly(is_stamp, lower.index("day")):
        return [lower.index(part) for part in words.DATE_PARTS if part in lower]
    columns = [i for i, name in enumerate(names) if name or not declared]
    named = [i for i in columns if says(names[i], words.TIME)]
    clocks = [i for i in columns if mostly(is_clock, i)]
    dates = [i for i in columns if i not in clocks and mostly(is_stamp, i)]
    dates = dates or [i for i in named if not rows or mostly(is_counted_time, i)]
    dates = dates or [i for i in named if any(is_stamp(row[i]) for row in rows)]
    if not dates:
        raise NoTable(_NO_TIME + "".join(f" Found {rows[0][i][:40]!r}." for i in named[:1]))
    timed = [i for i in dates if any(re.search(r"[1-9]0?:\d|:0?[1-9]", row[i]) for row in rows)]
    date = min(dates, key=lambda i: (i not in named, i not in timed))
    _refuse_second_table(date, dates, sorted(numeric), rows)
    if date in timed:
        return [date]
    clocks += [i for i in columns if i not in dates and says(names[i], words.CLOCK)]
    clocks.sort(key=lambda i: i not in named)
    return [date, *[i for i in clocks if i in named or abs(i - date) == 1][:1]]


def _refuse_second_table(date: int, dates: list[int], numeric: list[int], rows: _Rows) -> None:
    """Values to the right of another column of dates may belong to those dates."""
    for other in dates:
        between = [i for i in numeric if min(date, other) < i < max(date, other)]
        if between and numeric[-1] > max(date, other) and any(r[other] != r[date] for r in rows):
            raise Refused(
                f"Columns {date + 1} and {other + 1} hold different times, as in tables side by "
                "side. Name the columns of one table at a time (--columns), or split the file."
            )


def _gives_zone(names: list[str], rows: _Rows, column: int, time: list[int]) -> bool:
    """Abbreviations such as CST mean several zones, and are trusted only from the USGS."""
    return names[column] == "tz_cd" or all(
        re.fullmatch(r"(?i)(utc|gmt)?([+-][\d:]+)?", row[column])
        and not re.search(r":\d\d[\d.]*(Z|[+-]\d)", row[time[-1]])
        for row in rows[:1]
    )


def _roles(
    names: list[str], others: list[int], rows: _Rows, is_sensor: _IsSensor, moments: _Rows
) -> tuple[list[int], list[int], list[int]]:
    """Return the columns of sensors' names, of units and of values."""
    free = [i for i in others if not is_sensor(names[i]) or says(names[i], words.VALUE)]
    unit = [i for i in free if says(names[i], words.UNIT)][:1]
    labels = [i for i in free if says(names[i], words.INSTRUMENT) or says(names[i], words.CONTEXT)]
    if not labels and len(free) == len(others):
        texts = {i: [row[i] for row in rows if row[i] and not is_number(row[i])] for i in free}
        labels = [i for i, cells in texts.items() if any(map(is_sensor, cells))][:1]
        labels = (
            labels or [i for i in free if i not in unit and _tells_apart(texts[i], moments)][:1]
        )
    if not labels and any(says(names[i], words.VALUE) for i in free):
        labels = [i for i in free if says(names[i], words.LABEL)][:1]
    counters = {i for i in free if _is_counter(names, i)}
    return labels, unit, [i for i in others if i not in unit + labels and i not in counters]


def _tells_apart(cells: list[str], moments: _Rows) -> bool:
    """Say whether a column of text is what distinguishes rows that mostly share their times."""
    if len(cells) < len(moments) or not 0 < 3 * len(set(moments)) <= 2 * len(moments):
        return False
    return len(set(zip(cells, moments, strict=True))) > 0.9 * len(moments)


def _is_counter(names: list[str], column: int) -> bool:
    return any(names) and says(names[column], words.COUNTER) and (bool(names[column]) or not column)


def _units(sheet: Sheet, names: list[str], above: list[list[str]]) -> list[str]:
    if sheet.units is not None:
        units = [sheet.units.get(name, "") for name in (above[0] if above else names)]
    else:
        units = next(filter(words.is_unit_row, above[1:]), [])
    return ([words.bare_unit(unit) for unit in units] + [""] * len(names))[: len(names)]
