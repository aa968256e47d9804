"""A text file as runs of whole lines, in any encoding and with any line ends."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from damtwin.twin.errors import Refused

LONGEST_LINE = 2**20
RUN = 12 * 2**20
CELL_LINES = 20
"""The most lines that one quoted cell may span."""
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252"]


@dataclass(slots=True)
class Lines:
    """With `whole`, a last line that has no line end is left unread, and kept in `torn`."""

    path: Path
    encoding: str
    whole: bool
    torn: str = ""
    count: int = 0
    """The lines read by the latest pass."""

    def top(self) -> list[str]:
        """Return the first lines."""
        return next(self._runs(LONGEST_LINE), "").split("\n")

    def runs(self, first: int) -> Iterator[tuple[int, int, str]]:
        """Yield, from line `first` on: a line number, a count of lines, and those lines."""
        self.count = 0
        for text in self._runs(RUN):
            start = self.count + 1
            self.count += text.count("\n")
            if self.count >= first:
                skipped = max(first - start, 0)
                wanted = text.split("\n", skipped)[-1]
                yield start + skipped, self.count - start - skipped + 1, wanted

    def _runs(self, size: int) -> Iterator[str]:
        with self.path.open(encoding=self.encoding, errors="replace") as stream:
            while text := _read_run(stream, size):
                if text.endswith("\n"):
                    yield text
                    continue
                whole, end, self.torn = text.rpartition("\n") if self.whole else (text, "\n", "")
                yield whole + end
                return  # Whatever a logger appends from now on starts in mid-line.


def detect_encoding(path: Path) -> str:
    """Return the encoding of a text file."""
    with path.open("rb") as stream:
        sample = stream.read(LONGEST_LINE)
    found = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1).best()
    if found is None:
        raise Refused(
            "It is not a CSV, Excel, JSON Lines or Parquet file in a known encoding. "
            "If it is text, declare its encoding (--encoding)."
        )
    return found.encoding


def _read_run(stream: TextIO, size: int) -> str:
    text = stream.read(size) + stream.readline(LONGEST_LINE)
    for _ in range(CELL_LINES):
        if text.count('"', text.rfind("\n", 0, -1) + 1) % 2 == 0:
            break
        text += stream.readline(LONGEST_LINE)
    for start in range(0, len(text) - LONGEST_LINE, LONGEST_LINE // 2):
        if text.find("\n", start, start + LONGEST_LINE) < 0:
            raise Refused(f"It has a line of more than {LONGEST_LINE:,} characters: not a table.")
    return text.removeprefix("\N{BYTE ORDER MARK}")
