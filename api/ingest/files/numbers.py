"""Numbers as they are typed. Whether 1,234 is one or a thousand is never guessed."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from damtwin.api.ingest.files.sheet import Sheet, as_text
from damtwin.api.ingest.files.vocabulary import BLANKS
from damtwin.twin.errors import Refused

EMPTY, NUMBER, TEXT, DOUBTFUL = range(4)
_WIDE = {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789+-.,"}
_LOOKALIKES = _WIDE | {"\N{MINUS SIGN}": "-", "\xa0": " ", "\u202f": " ", "\u2019": "'"}
_EITHER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_OTHER = {".": ",", ",": "."}


def is_number(cell: str) -> bool:
    """Say whether a cell looks like a number, with either decimal mark."""
    return bool(re.fullmatch(r"(?i)[-+\u2212]?([.,]?\d[\d.,'\s]*(e[-+]?\d+)?|nan|inf)", cell))


@dataclass(slots=True)
class Numbers:
    """Reads a file's numbers, and gathers what they show about the decimal mark."""

    mark: str | None
    declared: bool
    grouped: bool = False
    """Whether the file is seen to set thousands apart with the other mark."""
    doubt: str | None = None
    guessed: bool = False
    """Whether numbers were read before the mark was known, and may have to be read again."""

    def read(self, column: pl.Series, sheet: Sheet) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
        """Return each cell's value, and whether it is EMPTY, a NUMBER, TEXT or DOUBTFUL."""
        if column.dtype == pl.Float64 or column.dtype.is_integer() or column.dtype == pl.Null:
            return column.cast(pl.Float64).to_numpy(), _filled(column)
        cells = as_text(column)
        if self.mark is None:
            self._settle(cells, sheet)
        if self.mark == ",":
            swapped = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            plain = pl.select(
                pl.when(~cells.str.contains(".", literal=True)).then(swapped)
            ).to_series()
        else:
            plain = cells.cast(pl.Float64, strict=False)
        values, states = plain.to_numpy(), _filled(cells)
        if plain.null_count() > cells.null_count():
            odd = (plain.is_null() & cells.is_not_null()).arg_true()
            values, where = np.array(values), odd.to_numpy()
            values[where], states[where] = self._read_odd(_tidy(cells.gather(odd)), sheet)
        return values, states

    def check(self) -> None:
        """Refuse a file that has been read to its end without settling the mark."""
        if self.doubt and self.mark is None:
            raise Refused(
                f"Numbers like {self.doubt} are ambiguous: nothing in the file shows whether the "
                "mark starts decimals or sets thousands apart. "
                "Declare the decimal mark (--decimal point or comma)."
            )

    def _settle(self, cells: pl.Series, sheet: Sheet) -> None:
        for some in (cells.gather_every(len(cells) // 2000 + 1), cells):
            some = _tidy(some.filter(some.str.contains("[.,]")))
            either = some.str.contains(_EITHER)
            clear = some.filter(~either)
            votes = {
                mark: (
                    clear.str.contains(_decimal(mark)) | clear.str.contains(_grouped(mark))
                ).sum()
                for mark in ".,"
            }
            doubts = some.filter(either)
            if any(votes.values()):
                self.mark = max(votes, key=lambda mark: votes[mark])
                return
            if sheet.separator != ";":  # Only where commas are decimal do points group thousands.
                doubts = doubts.filter(doubts.str.contains(",", literal=True))
                if doubts.is_empty() and either.any():
                    self.mark = "."
                    return
        for example in doubts.head(1):
            self.doubt, self.guessed = self.doubt or example, True

    def _read_odd(
        self, cells: pl.Series, sheet: Sheet
    ) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
        mark = self.mark or "."
        other, cell = _OTHER[mark], pl.first()
        self.grouped |= bool(cells.str.contains(_grouped(mark)).any())
        either = cell.str.contains(_EITHER) & cell.str.contains(other, literal=True)
        # A workbook's own numbers arrive with a point, whatever mark its text cells have.
        own = sheet.separator is None and other == "."
        thousands = (self.grouped or self.declared) and not own
        doubtful = either & (self.grouped if own else not thousands)
        ungrouped = (
            pl.when(cell.str.contains(_grouped(mark)) | (either & thousands))
            .then(cell.str.replace_all(other, "", literal=True))
            .when(cell.str.contains(_grouped(other)))
            .then(cell.str.replace_all(mark, "", literal=True))
            .when(cell.str.to_lowercase().is_in(list(sheet.words)))
            .then(pl.lit("NaN"))
            .otherwise(cell)
        )
        value = ungrouped.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        unread = pl.when(cell.is_in(BLANKS)).then(EMPTY).when(doubtful).then(DOUBTFUL)
        state = unread.when(value.is_null()).then(TEXT).otherwise(NUMBER).cast(pl.Int8)
        values, states = cells.to_frame("cell").select(value=value, state=state)
        return values.to_numpy(), states.to_numpy()


def _filled(column: pl.Series) -> NDArray[np.int8]:
    if not column.null_count():
        return np.full(len(column), NUMBER, np.int8)
    return column.is_not_null().to_numpy().astype(np.int8)


def _tidy(cells: pl.Series) -> pl.Series:
    """Remove padding, and the spaces or apostrophes that set thousands apart."""
    cells = cells.str.replace_many(_LOOKALIKES).str.strip_chars(' \t"')
    spaced = cells.str.contains(r"^[+-]?[0-9]{1,3}([ '][0-9]{3})+([.,][0-9]+)?$")
    return cells.str.replace_all("[ ']", "").zip_with(spaced, cells) if spaced.any() else cells


def _decimal(mark: str) -> str:
    return rf"^[+-]?[0-9]*[{mark}][0-9]+([eE][+-]?[0-9]+)?$"


def _grouped(mark: str) -> str:
    """Match what can only be a number with this decimal mark and its thousands set apart."""
    group = rf"[{_OTHER[mark]}][0-9]{{3}}"
    return rf"^[+-]?[1-9][0-9]{{0,2}}(({group})+[{mark}][0-9]+|({group}){{2,}})$"
