"""Excel workbooks, a sheet at a time."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from damtwin.api.ingest.files.extent import check_extent
from damtwin.api.ingest.files.numbers import is_number
from damtwin.api.ingest.files.sheet import Block, Head, Sheet, head_of, rows_of
from damtwin.twin.errors import Refused

_Load = Callable[..., fastexcel.ExcelSheet]
_MARK = "\N{INVISIBLE SEPARATOR}"

logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It warns of every empty column.


def open_workbook(path: Path, wanted: str | None, notes: list[str]) -> Iterator[Sheet]:
    """Yield the sheet named `wanted`, or else every visible one."""
    with _refusing_damage():
        plain = check_extent(path)
        book = fastexcel.read_excel(path.read_bytes())
        names = book.sheet_names
        chosen = [name for name in names if not wanted or name.casefold() == wanted.casefold()]
        if not chosen:
            raise Refused(f"It has no sheet {wanted!r}. Its sheets are: {', '.join(names)}.")
        for name in chosen:
            load = partial(book.load_sheet, name, skip_rows=0, schema_sample_rows=None)
            head, loaded = (plain and _load_typed(load)) or ({}, _load_text(load))
            if loaded.visible != "visible" and not wanted:
                notes.append(f"The hidden sheet {name!r} was not read.")
                continue
            frame, top = loaded.to_polars(), len(head) + 1
            head = head_of(chain(head.items(), rows_of(frame, top)))
            yield Sheet(head, partial(_blocks, frame, top, load), name)


def _load_typed(load: _Load) -> tuple[Head, fastexcel.ExcelSheet] | None:
    """Load the rows below the first in their own types: for a clean sheet, the only parse."""
    with suppress(fastexcel.UnsupportedColumnTypeCombinationError):
        loaded = load(header_row=0, unnamed_column_prefix=_MARK, duplicate_column_separator=_MARK)
        names = [column.name.partition(_MARK)[0].strip() for column in loaded.selected_columns]
        if not any(map(is_number, names)):
            return {1: names}, loaded
    return None


def _load_text(load: _Load) -> fastexcel.ExcelSheet:
    return load(header_row=None, dtypes="string")


def _blocks(frame: pl.DataFrame, top: int, load: _Load, first: int, _: int) -> Iterator[Block]:
    first = max(first, top)
    columns = frame.slice(first - top).get_columns()
    rounded = [i for i, column in enumerate(columns) if _holds_numbers_as_text(column)]
    if rounded:
        with _refusing_damage():
            exact = load(header_row=None, dtypes="float").to_polars().slice(first - 1)
        for index in rounded:
            columns[index] = _restore(columns[index], exact.to_series(index))
    yield from Block(columns, first + np.arange(len(columns[0]))).slices()


def _holds_numbers_as_text(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.cast(pl.Float64, strict=False).count() > 0


def _restore(text: pl.Series, exact: pl.Series) -> pl.Series:
    """Give back the digits that fastexcel drops when it turns a number into text."""
    changed = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(changed, text) if changed.any() else text


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in Rust arrives as a class that cannot be imported.
        if isinstance(error, fastexcel.FastExcelError) or "Panic" in type(error).__name__:
            raise Refused(
                "The workbook is damaged or has a password. Save it again from Excel."
            ) from error
        raise
