"""Exact, compact storage of a table of 64-bit columns whose first column holds float bits."""

import struct
import threading

import numpy as np
import zstandard
from numpy.typing import NDArray

Columns = NDArray[np.int64]

_PLAIN, _DELTAS = 0, 1
_HEADER = struct.Struct("<BBBI")  # layout, decimals, columns, rows
_COLUMN = struct.Struct("<qB")  # first value, bytes per difference
_BITS = 255  # in place of the decimals: the first column stays as it is
_FEW_ROWS = 128  # below this, differences cost more time than they save space


class _Zstandard(threading.local):
    """A context takes longer to make than a small event to pack, and serves one thread."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstandard = _Zstandard()


def pack(columns: Columns) -> bytes:
    """Return the bytes of a (columns, rows) table."""
    count, rows = columns.shape
    if rows < _FEW_ROWS:
        plain = columns.astype("<i8", copy=False).tobytes()
        return _HEADER.pack(_PLAIN, _BITS, count, rows) + _zstandard.compress(plain)
    decimals, first = _as_decimals(columns[0])
    payload = b"".join(map(_pack_differences, (first, *columns[1:])))
    return _HEADER.pack(_DELTAS, decimals, count, rows) + _zstandard.compress(payload)


def unpack(data: bytes) -> Columns:
    """Return the table that `pack` was given, bit for bit."""
    layout, decimals, count, rows = _HEADER.unpack_from(data)
    payload = _zstandard.decompress(data[_HEADER.size :])
    if layout == _PLAIN:
        return np.frombuffer(payload, "<i8").reshape(count, rows)
    columns, offset = np.empty((count, rows), np.int64), 0
    for column in columns:
        column[0], width = _COLUMN.unpack_from(payload, offset)
        column[1:] = np.frombuffer(payload, f"<i{width}", rows - 1, offset + _COLUMN.size)
        np.cumsum(column, out=column)
        offset += _COLUMN.size + width * (rows - 1)
    if decimals != _BITS:
        columns[0] = (columns[0] / 10.0**decimals).view(np.int64)
    return columns


def _as_decimals(bits: Columns) -> tuple[int, Columns]:
    """Return the floats as whole thousandths or millionths, if that loses nothing."""
    for decimals in (3, 6):
        with np.errstate(invalid="ignore", over="ignore"):
            whole = np.rint(bits.view(np.float64) * 10.0**decimals).astype(np.int64)
        if np.array_equal((whole / 10.0**decimals).view(np.int64), bits):
            return decimals, whole
    return _BITS, bits


def _pack_differences(column: Columns) -> bytes:
    steps = column[1:] - column[:-1]
    largest = max(int(steps.max()), -1 - int(steps.min()))
    width = next(width for width in (1, 2, 4, 8) if largest < 1 << (8 * width - 1))
    return _COLUMN.pack(column[0], width) + steps.astype(f"<i{width}").tobytes()
