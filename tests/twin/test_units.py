import random
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

from damtwin.twin.errors import Refused
from damtwin.twin.units import convert


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (10, "Feet", "m a.s.l.", 3.048),
        (1, "psi", "KPA", 6.894757293),
        (212, "°F", "Deg C", 100),
        (0, "C", "K", 273.15),
        (60, "L/min", "l/s", 1),
        (1, "cfs", "m³/s", 0.3048**3),
        (1, "m3 s-1", "L/S", 1000),
        (1, "mH2O", "kPa", 9.80665),
        (1, "ft H₂O", "kPa", 0.3048 * 9.80665),
        (250, "µε", "strain", 250e-6),
        (250, "microstrain", "mm/m", 0.25),
        (1, "meters/second", "km/h", 3.6),
        (3, "kΩ", "Ohm", 3000),
        (1, "N/mm2", "MPa", 1),
        (12, "MM", "m", 0.012),
    ],
)
def test_units_convert_as_people_write_them(value, source, target, expected):
    assert convert(np.array([float(value)]), source, target) == pytest.approx([expected])


@pytest.mark.parametrize(
    ("source", "target"),
    [("m", "kPa"), ("digits", "Hz"), ("", "m"), ("degC", "m"), ("Deg", "%"), ("Hz", "rpm")],
)
def test_units_of_different_things_are_refused(source, target):
    with pytest.raises(Refused, match="Cannot convert"):
        convert(1.0, source, target)


def test_equal_spellings_and_metric_lengths_do_not_load_pint():
    script = (
        "import sys; from damtwin.twin.units import convert\n"
        "assert convert(0.1, 'Deg C', '°C') == convert(0.1, 'digits', 'digits') == 0.1\n"
        "assert convert(1500.0, 'mm', 'metres') == 1.5 and 'pint' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("text", ["9**9**9**9", "m**9**9**9", "__import__('os')", "(" * 10**5])
def test_a_unit_is_never_evaluated(text):
    with pytest.raises(Refused):
        convert(1.0, text, "m")


def test_random_unit_text_converts_or_is_refused():
    rng = random.Random(1)
    parts = [
        "m",
        "C",
        "/",
        "*",
        "^",
        "2",
        "-",
        " ",
        "per",
        "nan",
        "inf",
        "dB",
        "_",
        "Ym",
        "if",
        "e",
    ]
    for _ in range(2000):
        with suppress(Refused):
            assert np.isfinite(convert(1.0, "".join(rng.choices(parts, k=rng.randint(1, 5))), "m"))
