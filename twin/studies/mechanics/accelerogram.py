"""Ground motion from a PEER .AT2 file, or from columns of seconds and acceleration."""

import re

import numpy as np

from damtwin.solver.fe.materials import GRAVITY
from damtwin.solver.mesh.elements import Array
from damtwin.twin.errors import Refused

_PER_UNIT = {"g": GRAVITY, "m/s2": 1.0, "cm/s2": 0.01}
_PEER = re.compile(r"NPTS ?= *(\d{1,9}) *, *DT ?= *(\d{0,3}\.\d{1,9})[^\n]*\n", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE][-+]?\d{1,2})?")
_LONGEST_S = 1000


def read_accelerogram(content: bytes, unit: str | None) -> tuple[Array, float]:
    """Return the accelerations in m/s2, and the seconds between them."""
    text = content.decode("utf-8-sig", errors="replace")
    if heading := _PEER.search(text):
        values, step = np.concatenate([[], *_rows(text[heading.end() :])]), float(heading[2])
        if "UNITS OF G" not in text[: heading.start()].upper() or unit not in (None, "g"):
            raise Refused(
                "A PEER accelerogram is in units of g. Use the .AT2 file, with no `unit`."
            )
        if len(values) != int(heading[1]):
            raise Refused(f"The accelerogram has {len(values)} of its {heading[1]} values.")
    else:
        values, step = _columns(_rows(text))
        if unit is None:
            raise Refused(f"Give the accelerogram's `unit`: {', '.join(_PER_UNIT)}.")
    if not (len(values) > 1 and 1e-4 <= step <= 0.1 and len(values) * step <= _LONGEST_S):
        raise Refused(
            f"The accelerogram has {len(values)} values, {step:g} s apart. "
            f"Give steps of 0.0001 to 0.1 s, for {_LONGEST_S} s at most."
        )
    return values * _PER_UNIT[unit or "g"], step


def _rows(text: str) -> list[list[float]]:
    """Return the lines of numbers, which may follow a title."""
    rows: list[list[float]] = []
    for line in filter(None, (each.strip(" \t;,") for each in text.splitlines())):
        words = re.split(r"[\s;]+", line)
        decimal_comma = len(words) > 1 and not any(w[-1] == "," or w[0] == "," for w in words)
        words = [w.replace(",", ".") for w in words] if decimal_comma else re.split(r"[\s,]+", line)
        if all(map(_NUMBER.fullmatch, words)):
            rows.append(list(map(float, words)))
        elif rows:
            raise Refused(f"The accelerogram's line {line[:60]!r} is not numbers. Correct it.")
    return rows


def _columns(rows: list[list[float]]) -> tuple[Array, float]:
    if len(rows) < 2 or set(map(len, rows)) != {2}:
        raise Refused("Give the accelerogram as a PEER .AT2 file, or as seconds and acceleration.")
    time, values = np.array(rows).T
    step = float(time[-1] - time[0]) / (len(time) - 1)
    if np.abs(np.diff(time) - step).max() > abs(step) / 4:
        raise Refused("The accelerogram's times are uneven. Resample it, with time in column 1.")
    return values, step
