"""How large a workbook would be in memory, found without loading it."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from damtwin.twin.errors import Refused

MOST_BYTES = 600 * 2**20
MOST_CELLS = 30_000_000
_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_REMEDY = "Remove stray cells, split it, or save it as CSV."


def check_extent(path: Path) -> bool:
    """Refuse a zip bomb or a huge sparse sheet. Return False if a cell may be TRUE or FALSE.

    The loader allocates the whole rectangle that a sheet's cells span, and reads TRUE as 1.
    """
    _check_bytes(path.stat().st_size)
    with path.open("rb") as stream:
        if stream.read(2) != b"PK":
            return False  # The old binary format holds 17 million cells a sheet at most.
    try:
        with zipfile.ZipFile(path) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                raise Refused("It is an archive but no Excel workbook. Save it as .xlsx or CSV.")
            _check_bytes(sum(member.file_size for member in archive.infolist()))
            plain = [_check_part(_pieces(archive, member)) for member in archive.infolist()]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise Refused("The workbook is damaged. Save it again from Excel.") from error
    return all(plain)


def _check_bytes(size: int) -> None:
    if size > MOST_BYTES:
        raise Refused(f"The workbook unpacks to more than {MOST_BYTES >> 20} MB. {_REMEDY}")


def _pieces(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    with archive.open(member) as stream:
        overlap = b""
        while piece := stream.read(2**20):
            yield overlap + piece
            overlap = piece[-200:]


def _check_part(pieces: Iterator[bytes]) -> bool:
    """Raise a bound on column and row, a leading digit at a time, until no cell lies past it."""
    column, row, plain = "Z", "999", True
    for piece in pieces:
        plain = plain and b't="b"' not in piece
        position = 0
        while found := _cell_beyond(column, row).search(piece, position):
            letters, digits = found[1].decode(), found[2].decode()
            column = max(column, letters[0].ljust(len(letters), "Z"), key=lambda c: (len(c), c))
            row = max(row, digits[0].ljust(len(digits), "9"), key=lambda r: (len(r), r))
            position = found.end()
            width = sum(26**i * (_LETTERS.index(c) + 1) for i, c in enumerate(reversed(column)))
            if width * int(row) > MOST_CELLS:
                raise Refused(
                    f"A sheet reaches cell {letters}{digits}, too far to load: the limit is about "
                    f"{MOST_CELLS:,} cells, empty ones included. {_REMEDY}"
                )
    return plain


def _cell_beyond(column: str, row: str) -> re.Pattern[bytes]:
    """Match the address of a cell with content, to the right of `column` or below `row`."""
    width, height = len(column), len(row)
    within = rf"(?:[A-{column[0]}][A-Z]{{{width - 1}}}|[A-Z]{{0,{width - 1}}})"
    within += rf"(?:\d{{1,{height - 1}}}|[0-{row[0]}]\d{{{height - 1}}})"
    pattern = rf"""r=["'](?!{within}["'])([A-Z]{{1,9}})(\d{{1,12}})["'][^<>/]*>"""
    return re.compile(pattern.encode())
