"""Cells that cannot be taken, kept as text with the reason."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from damtwin.api.ingest.files.cells import Times
from damtwin.api.ingest.files.clock import SKIPPED, UNREADABLE
from damtwin.api.ingest.files.heading import Heading
from damtwin.api.ingest.files.numbers import DOUBTFUL, EMPTY, NUMBER, is_number
from damtwin.api.ingest.files.routing import UNKNOWN, Routes
from damtwin.api.ingest.files.sheet import Block, as_text
from damtwin.api.ingest.files.spool import NO_SENSOR
from damtwin.api.ingest.files.vocabulary import SUMMARY, says
from damtwin.events.catalog.readings import HeldRow
from damtwin.twin.errors import Refused
from damtwin.twin.times import text as time_text

_LONGEST = 200
_TIME_FAULTS = {
    UNREADABLE: "the time cannot be read",
    SKIPPED: "this time does not exist, since clocks went forward; "
    "if the logger keeps standard time, declare its fixed offset as the timezone",
}


@dataclass(frozen=True, slots=True)
class Parsed:
    """A block as far as it could be read. The grids are shaped (columns, rows)."""

    block: Block
    times: Times
    columns: list[int]
    keys: list[str]
    key: NDArray[np.uint32]
    sensor: NDArray[np.int32]
    states: NDArray[np.int8]
    values: NDArray[np.float64]


def hold(parsed: Parsed, bad: NDArray[np.intp], routes: Routes) -> Iterator[HeldRow]:
    """Yield what cannot be taken in the rows `bad`, leaving out repeated headings and remarks."""
    heading, sensors = routes.heading, list(routes.sensors)
    for index, stamp, cells, near_heading in _texts(parsed, bad, heading):
        row, time = int(parsed.block.rows[index]), int(parsed.times.earliest[index])
        if time == UNREADABLE and _is_furniture(cells, near_heading, heading, row):
            continue
        fault = parsed.block.faults.get(row) or _TIME_FAULTS.get(time)
        when = stamp[:_LONGEST] if time in _TIME_FAULTS else time_text(time)
        numbers, states = parsed.sensor[:, index], parsed.states[:, index]
        filled = (numbers != NO_SENSOR) & (states != EMPTY)
        unsplit = row in parsed.block.faults or re.search(r"\d", stamp)
        if fault and time == UNREADABLE and unsplit and not filled.any():
            yield HeldRow(sensor="", time=when, value="", reason=fault, row=row)
        for position in np.flatnonzero(filled & (bool(fault) | (states != NUMBER) | (numbers < 0))):
            column, number = parsed.columns[position], numbers[position]
            name, unit = routes.stated[parsed.keys[parsed.key[index]]][heading.values.index(column)]
            value = parsed.values.item(position, index) if states[position] == NUMBER else None
            yield HeldRow(
                sensor=name[:_LONGEST] if number == UNKNOWN else sensors[number],
                time=when,
                value=_written(cells[column][:_LONGEST], value),
                reason=fault or _reason(number, states[position]),
                row=row,
                unit=unit[:_LONGEST],
                no_data=value in routes.codes,
            )


def _written(cell: str, value: float | None) -> str:
    """Return the cell's text, unless it needs its file's decimal mark to be read as `value`."""
    with suppress(ValueError):
        if value is None or float(cell) == value:
            return cell
    return repr(value)


def _reason(sensor: int, state: int) -> str:
    if sensor == UNKNOWN:
        return "the site has no such sensor"
    if state == DOUBTFUL:
        return "the mark may start decimals or set thousands apart; declare the decimal mark"
    return "the value is not a number"


def _texts(
    parsed: Parsed, bad: NDArray[np.intp], heading: Heading
) -> Iterator[tuple[int, str, list[str], bool]]:
    """Yield rows as text, and whether each has a name from the heading or follows one that has.

    Other rows without a digit have no time or value to lose, and are left out.
    """
    columns = [as_text(column.gather(bad)) for column in (parsed.times.text, *parsed.block.columns)]
    frame = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    frame = frame.select(pl.all().fill_null("").str.strip_chars())
    cells = pl.concat(frame.get_columns())
    names = [name for row in heading.above[:1] for name in row if name and not is_number(name)]
    named, digits = (
        test.to_numpy().reshape(frame.width, -1).any(axis=0)
        for test in (
            cells.is_in(pl.Series(names, dtype=pl.String).implode()),
            cells.str.contains(r"\d"),
        )
    )
    near = named | np.isin(bad - 1, bad[named])
    kept = near | digits | np.isin(parsed.block.rows[bad], list(parsed.block.faults))
    rows = zip(bad[kept].tolist(), frame.filter(kept).iter_rows(), near[kept].tolist(), strict=True)
    for index, (stamp, *row), near_heading in rows:
        yield index, stamp, row, near_heading


def _is_furniture(cells: list[str], near_heading: bool, heading: Heading, row: int) -> bool:
    """Pass over a comment, a total or a repeat of the heading; refuse a changed heading."""
    written = [(above + [""] * len(cells))[: len(cells)] for above in heading.above]
    if cells in written or cells[0].startswith("# ") or says(cells[heading.time[0]], SUMMARY):
        return True
    if near_heading and any(cells) and not re.search(r"\d", cells[heading.time[0]]):
        raise Refused(
            f"Row {row} starts a table with other columns or units. Split the file there."
        )
    return False
