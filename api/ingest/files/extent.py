"""How large a workbook would be in memory, found without loading it."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.parsers import expat

from damtwin.api.ingest.files.trial import try_apart
from damtwin.twin.errors import Refused

MOST_BYTES = 600 * 2**20
MOST_CELLS = 30_000_000
_LONG_TEXT = 500
_REMEDY = "Remove stray cells, split it, or save it as CSV."
_TRIAL = "import fastexcel; fastexcel.read_excel(open(path, 'rb').read())"
_DAMAGE = (zipfile.BadZipFile, zlib.error, expat.ExpatError, EOFError, RuntimeError, ValueError)


def check_extent(path: Path) -> bool:
    """Refuse a zip bomb or a huge sparse sheet. Return False if a cell may be TRUE or FALSE.

    The loader allocates the whole rectangle that a sheet's cells span, gives each cell its own
    copy of a shared text, and reads TRUE as 1.
    """
    _check_bytes(path.stat().st_size)
    with path.open("rb") as stream:
        if stream.read(2) != b"PK":
            try_apart(
                _TRIAL, path, 1, "The workbook is damaged or has a password. Save it as .xlsx."
            )
            return False
    try:
        with zipfile.ZipFile(path) as archive:
            return _check_archive(archive)
    except _DAMAGE as error:
        raise Refused("The workbook is damaged. Save it again from Excel.") from error


def _check_archive(archive: zipfile.ZipFile) -> bool:
    if "xl/workbook.xml" not in archive.namelist():
        raise Refused("It is an archive but no Excel workbook. Save it as .xlsx or CSV.")
    size = sum(member.file_size for member in archive.infolist())
    _check_bytes(size)
    long_texts, plain = _long_texts(archive), True
    for name in archive.namelist():
        bound = _Bound()
        for piece in _pieces(archive, name):
            plain = plain and not (b"b" in piece and b't="b"' in piece)  # A byte is found faster.
            bound.cover(piece)
            if long_texts:
                indices = re.findall(rb't="s"[^<]*<v>(\d+)<', piece)
                size += sum(long_texts.get(index, 0) for index in indices)
        _check_bytes(size)
        if bound.irregular and any(b"sheetData" in piece for piece in _pieces(archive, name)):
            _walk(_pieces(archive, name))
    return plain


def _pieces(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Yield a member's bytes, cut where a tag starts."""
    with archive.open(name) as stream:
        rest = b""
        while more := stream.read(2**20):
            cut = max(more.rfind(b"<"), 0) or len(more)
            yield rest + more[:cut]
            rest = more[cut:]
        yield rest


def _long_texts(archive: zipfile.ZipFile) -> dict[bytes, int]:
    """Return the lengths of the long shared texts, by their index."""
    shared = [name for name in archive.namelist() if name.lower() == "xl/sharedstrings.xml"]
    with archive.open(shared[0] if shared else "xl/workbook.xml") as stream:
        content = stream.read(MOST_BYTES)
    declared = re.search(rb"uniqueCount=.(\d+)", content[:2000])
    _check_bytes(24 * max(int(declared[1]) if declared else 0, content.count(b"<si")))
    texts = enumerate(content.split(b"<si")[1:])
    return {b"%d" % index: len(text) for index, text in texts if len(text) > _LONG_TEXT}


@dataclass(slots=True)
class _Bound:
    """A corner past all cells with content. It grows a leading digit at a time, so seldom."""

    column: str = "Z"
    row: str = "999"
    irregular: bool = False
    """Whether some cell does not start with its address, as Excel's own always do."""

    def cover(self, piece: bytes) -> None:
        position = 0
        while not self.irregular and (found := self._beyond().search(piece, position)):
            self.irregular, position = not found[1], found.end()
            letters, digits = (found[1] or b"A").decode(), (found[2] or b"1").decode()
            column, row = letters[0].ljust(len(letters), "Z"), digits[0].ljust(len(digits), "9")
            self.column = max(self.column, column, key=_column_number)
            self.row = max(self.row, row, key=int)
            _check_cells(_column_number(self.column), int(self.row))

    def _beyond(self) -> re.Pattern[bytes]:
        width, height = len(self.column) - 1, len(self.row) - 1
        within = rf"(?:[A-{self.column[0]}][A-Z]{{{width}}}|[A-Z]{{0,{width}}})"
        within += rf"(?:\d{{1,{height}}}|[0-{self.row[0]}]\d{{{height}}})"
        address = r'(?: r="([A-Z]{1,9})([1-9]\d{0,11})")?'
        return re.compile(rf'c(?! r="{within}")(?<=[<:]c)(?=[\s>]){address}(?![^<>]*/>)'.encode())


def _walk(pieces: Iterator[bytes]) -> None:
    """Follow the cells one by one, where they may leave out their addresses."""
    row = column = height = width = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, height, width
        kind = tag.rpartition(":")[2]
        letters, digits = re.findall(r"([A-Z]{0,9})(\d{0,12})", attributes.get("r", "").upper())[0]
        if kind == "row":
            row, column = int(digits or row + 1), 0
        elif kind == "c":
            row, column = int(digits or row), _column_number(letters) or column + 1
        elif kind in ("v", "is"):
            height, width = max(height, row), max(width, column)
            _check_cells(width, height)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    for piece in pieces:
        parser.Parse(piece)


def _column_number(letters: str) -> int:
    return sum(26**place * (ord(letter) - 64) for place, letter in enumerate(reversed(letters)))


def _check_bytes(size: int) -> None:
    if size > MOST_BYTES:
        raise Refused(f"The workbook unpacks to more than {MOST_BYTES >> 20} MB. {_REMEDY}")


def _check_cells(width: int, height: int) -> None:
    if width * height > MOST_CELLS:
        raise Refused(
            f"A sheet spans about {height:,} rows and {width:,} columns; the limit is "
            f"{MOST_CELLS:,} cells, empty ones included. {_REMEDY}"
        )
