"""Calibrations over time, units, and derived channels."""

import base64
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from damtwin.twin.errors import Refused
from damtwin.twin.readings.formula import parse
from support import shared

T1, T2, T3 = (f"2026-03-0{day}T10:00:00Z" for day in (1, 2, 3))


def site(**sensors):
    """Return a dam.toml from each sensor's unit and further keys."""
    tables = (
        f'[[sensors]]\nid = "{name}"\nkind = "other"\nunit = "{unit}"\n' + "\n".join(keys) + "\n"
        for name, (unit, *keys) in sensors.items()
    )
    return 'name = "Test dam"\n' + "".join(tables)


def wire(keys):
    return f'calibration = {{ kind = "vibrating_wire", {keys} }}'


GEOKON = 'reads = "hz", zero_digits = 8800, gauge_factor = -0.115, convention = "R-R0"'
COMPENSATED = (
    f'{GEOKON}, unit = "kPa", thermal = {{ sensor = "T", factor = -0.08, zero = 10 }}, '
    'barometric = { sensor = "Baro", factor = 1, zero = 91.2 }'
)
THERMISTOR = ("degC", 'calibration = { kind = "thermistor" }')


def test_the_worked_vibrating_wire_example(new_dam):
    head = wire(COMPENSATED + ", tip_elevation_m = 412.30")
    dam = new_dam(site(P=("kPa", wire(COMPENSATED)), H=("m", head), T=THERMISTOR, Baro=("kPa",)))
    dam.send(("P", T1, 2750), ("H", T1, 2750), ("T", T1, 5000), ("Baro", T1, 89.7), ("P", T2, 2750))
    assert dam.column("T") == [pytest.approx(13.7296, abs=5e-5)]
    assert dam.column("P") == [pytest.approx(143.5141, abs=5e-5), None]
    assert dam.column("H") == [pytest.approx(426.9344, abs=5e-5)]
    assert (dam.column("P", "raw"), dam.column("P", "flags")) == (
        [2750] * 2,
        [[], ["input_missing"]],
    )
    assert [each["sensor"] for each in dam.do("trace", sensor="P", time=T1)["inputs"]] == [
        "T",
        "Baro",
    ]


@pytest.mark.parametrize(
    ("keys", "raw", "value"),
    [
        (
            wire('reads = "digits", zero_digits = 9000, gauge_factor = 0.1, convention = "R0-R"'),
            8000,
            100,
        ),
        (wire('reads = "digits", zero_digits = 100, polynomial = [2, 3]'), 101, 2 * 201 + 3),
        ('calibration = { kind = "polynomial", coefficients = [1, 2, 3] }', 2, 17),
        ('calibration = { kind = "linear", gain = 2, zero = 1, unit = "psi" }', 6, 68.947573),
        ('raw_unit = "psi"', 10, 68.947573),
    ],
)
def test_each_calibration_gives_its_formula(new_dam, keys, raw, value):
    dam = new_dam(site(P=("kPa", keys)))
    dam.send(("P", T1, raw))
    assert dam.column("P") == [pytest.approx(value)]


def test_no_data_codes_and_dead_wires_never_become_pressures(new_dam):
    hertz = wire(GEOKON + ", valid = [1400, 3500]")
    dam = new_dam(site(PZ1_Hz=("kPa", hertz), PZ1_Ohm=THERMISTOR))
    dam.do("import", file=shared("cases/02-sentinel-converted/input.dat"), name="input.dat")
    assert dam.column("PZ1_Hz") == pytest.approx([142.3125, None, None, None, 142.3125])
    assert dam.column("PZ1_Hz", "flags")[1:4] == [["no_data"], ["no_data"], ["out_of_range"]]
    assert dam.column("PZ1_Hz", "raw")[1] == -7999
    assert dam.column("PZ1_Ohm")[-1] is None


def test_a_sensors_own_no_data_code_holds_on_every_route(new_dam):
    dam = new_dam(site(P=("kPa", "no_data = [-9999]")))
    dam.send(("P", T1, -9999), ("P", T2, "NAN"), ("P", T3, 1))
    assert dam.column("P") == [None, None, 1]
    assert dam.send(("P", T2, "NAN"))["duplicates"] == 1


def test_a_corrected_calibration_reaches_the_past_but_not_what_was_known_then(new_dam):
    dam = new_dam(None)
    first = 'calibration = { kind = "linear", gain = -0.1, zero = 9000 }'
    dam.clock.set("2026-01-01T00:00Z")
    dam.describe(
        site(PZ1=("kPa", first, 'instrument = { serial = "A" }', "limits = { high = 170 }"))
    )
    dam.clock.set("2026-02-01T00:01Z")
    dam.send(("PZ1", "2026-02-01", 7500))
    dam.clock.set("2026-03-01T00:00Z")
    new = {"kind": "linear", "gain": -0.2, "zero": 8600}
    dam.do(
        "instrument.replace",
        sensor="PZ1",
        since="2026-03-01",
        serial="B",
        calibration=new,
        reason="lightning",
    )
    dam.clock.set("2026-03-10T00:01Z")
    dam.send(("PZ1", "2026-03-10", 7700))
    dam.clock.set("2026-04-01T00:00Z")
    right = {"kind": "linear", "gain": -0.12, "zero": 9000}
    mend = {"sensor": "PZ1", "since": "2026-01-01", "calibration": right, "reason": "mistyped"}
    preview = dam.do("instrument.correct", dry_run=True, **mend)
    assert (preview["readings_changed"], preview["largest_change"]) == (1, pytest.approx(30))
    assert dam.column("PZ1") == [150, 180]
    dam.do("instrument.correct", **mend)

    def shown(at, known):
        entry = dam.do("state", at=at, known=known)["sections"]["dam"]["sensors"]["PZ1"]
        return entry["value"], entry["limit"]

    assert shown("2026-02-01", "2026-02-15") == (150, None)
    assert shown("2026-02-01", "2026-04-02") == (180, "high")
    assert shown("2026-03-10", "2026-03-15") == shown("2026-03-10", "2026-04-02") == (180, "high")
    traces = (dam.do("trace", sensor="PZ1", time=time) for time in ("2026-02-01", "2026-03-10"))
    assert [trace["instrument"]["serial"] for trace in traces] == ["A", "B"]
    causes = dam.do("diff", at="2026-02-01", known="2026-02-15")["differences"][0]["events"]
    assert [event["kind"] for event in causes] == ["calibration.corrected"]


def test_a_rezero_keeps_the_series_continuous_until_the_instrument_is_replaced(new_dam):
    dam = new_dam(site(PL1=("mm",)))
    dam.send(*[("PL1", f"2026-01-{day:02}", 30 + day % 3 / 10) for day in range(1, 31)])
    for _ in range(2):  # a resent request must not shift twice
        dam.do("instrument.rezero", sensor="PL1", since=T1, before=30, after=2, reason="re-centred")
    dam.do("instrument.replace", sensor="PL1", since=T3, serial="B", reason="worn")
    dam.send(("PL1", T1, 2), ("PL1", T2, 2.5), ("PL1", T3, 31))
    assert dam.column("PL1", start=T1) == [30, 30.5, 31]
    assert dam.do("outliers")["outliers"] == []


def test_a_recalibration_recorded_late_ends_at_the_next_change(new_dam):
    dam = new_dam(site(P=("kPa",)))
    dam.send(("P", T1, 1), ("P", T2, 1), ("P", T3, 1))
    for since, gain in ((T3, 3), (T2, 2)):
        calibration = {"kind": "linear", "gain": gain}
        dam.do(
            "instrument.recalibrate", sensor="P", since=since, calibration=calibration, reason="x"
        )
    assert dam.column("P") == [1, 2, 3]
    with pytest.raises(Refused, match="Give the new one's too"):
        dam.do("instrument.replace", sensor="P", since="2026-04-01", serial="B", reason="worn")


def test_a_gauge_that_stops_reporting_is_stale(new_dam):
    dam = new_dam(site(P=("kPa", 'interval = "1 h"'), Q=("kPa", "in_service = false")))
    dam.send(("P", T1, 1), ("P", T2, "NAN"))

    def states(at=None):
        return [sensor["state"] for sensor in dam.do("sensors", at=at)["sensors"]]

    assert states("2026-03-01T11:30Z")[0] == "in_service"
    assert (states(T2)[0], states()) == ("stale", ["stale", "out_of_service"])


RATIO = site(
    Head=("m",), Tail=("m",), PZ=("m",), ratio=("", 'formula = "(PZ - Tail) / (Head - Tail)"')
)


def test_a_derived_channel_follows_corrections_and_inherits_their_flags(new_dam):
    dam = new_dam(RATIO)
    soon = "2026-03-01T10:00:03Z"
    dam.send(("PZ", T1, 430), ("Head", soon, 440), ("Tail", soon, 420), ("PZ", T2, 430))
    assert dam.column("ratio") == [0.5, None]
    before = dam.do("correct", sensor="Head", time=soon, value=460, reason="typo")["position"] - 1
    assert dam.column("ratio") == [0.25, None]
    assert dam.column("ratio", "flags") == [["corrected"], ["input_missing"]]
    dam.describe(RATIO.replace("(PZ - Tail) /", "100 * (PZ - Tail) /"))
    assert (dam.column("ratio")[0], dam.column("ratio", known=before)[0]) == (25, 0.5)


def test_zero_over_zero_is_null_with_a_reason(new_dam):
    dam = new_dam(RATIO)
    dam.send(("PZ", T1, 420), ("Head", T1, 420), ("Tail", T1, 420))
    shown = dam.do("state")["sections"]["dam"]["sensors"]
    assert (shown["ratio"]["value"], shown["ratio"]["flags"]) == (None, ["undefined"])
    assert shown["PZ"]["value"] == 420


def test_a_total_stamped_at_midnight_closes_the_day_before(new_dam):
    dam = new_dam(site(Rain_Tot=("mm",), daily=("mm", 'formula = "daily_total(Rain_Tot)"')))
    dam.do("import", file=shared("cases/07-midnight-total/input.dat"), name="input.dat")
    assert [time[:10] for time in dam.column("daily", "time")] == ["2026-05-31", "2026-06-01"]
    assert (dam.column("daily"), dam.column("daily", "flags")) == ([11, 1], [["incomplete"]] * 2)
    assert len(dam.do("trace", sensor="daily", time="2026-05-31")["inputs"]) == 2


@pytest.mark.parametrize("interval", ["", 'interval = "1 h"'])
def test_a_day_of_25_hours_is_complete_with_25_readings(new_dam, interval):
    text = site(R=("mm", interval), daily=("mm", 'formula = "daily_total(R)"'))
    dam = new_dam('timezone = "Europe/Zurich"\n' + text)
    hours = ["2026-10-24T23:00Z", *(f"2026-10-25T{hour:02}:00Z" for hour in range(24))]
    dam.send(*[("R", hour, 1) for hour in hours[:-1]])
    assert dam.column("daily", "flags") == [["incomplete"]]
    dam.send(("R", hours[-1], 1))
    assert (dam.column("daily"), dam.column("daily", "flags")) == ([25], [[]])


def test_a_formula_reads_as_an_engineer_writes_it():
    formula = parse("1380 * ([Weir 1] / 1000)^2.5 + max([Q-2], -1, 0)")
    assert formula.sensors == ("Weir 1", "Q-2")
    assert formula.evaluate({"Weir 1": 100.0, "Q-2": -5.0}) == pytest.approx(
        1380 * math.pow(0.1, 2.5)
    )


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "A.real",
        "(lambda: A)()",
        "A if A else A",
        "1 + 2",
        "sqrt(A, A)",
        "1 + daily_total(A)",
        "-" * 1000 + "A",
        "(" * 900 + "A" + ")" * 900,
        "A + 1" + "0" * 400,
    ],
)
def test_a_formula_cannot_run_code_or_exhaust_the_parser(text):
    with pytest.raises(Refused):
        parse(text)


@given(st.text("AB[]()+-*/^ ,.'\"0e9\\\n\0sqrtmax", max_size=30))
def test_any_text_is_a_formula_of_some_sensors_or_refused(text):
    try:
        assert parse(text).sensors
    except Refused as refusal:
        assert "formula" in str(refusal)


@pytest.mark.parametrize(
    ("changed", "remedy"),
    [
        (site(A=("m",), B=("m", 'formula = "A + C"')), "'C', which is not a sensor"),
        (site(A=("m",), B=("m", 'formula = "C"'), C=("m", 'formula = "B"')), "from itself"),
        (site(A=("m",), B=("mm",), C=("m", 'formula = "2 * (A - B)"')), "A in m and B in mm"),
        (
            site(
                A=("m",), B=("m", 'formula = "daily_max(A)"'), C=("m", 'formula = "daily_min(B)"')
            ),
            "one value a day",
        ),
        (site(A=("m", 'calibration = { kind = "linear", gain = 2 }')), "damtwin instrument"),
        (site(A=("mm",)), 'raw_unit = "m"'),
        (site(A=("m", 'formula = "B"'), B=("m",)), "formula would hide"),
        (site(A=("m",), B=("kPa", 'raw_unit = "Hz"')), "needs a calibration"),
        (site(A=("m",), B=("m", wire(GEOKON + ', unit = "Hz"'))), "does not give its unit"),
    ],
)
def test_a_description_that_would_falsify_values_is_refused(new_dam, changed, remedy):
    dam = new_dam(site(A=("m",)))
    before = dam.send(("A", T1, 2))["position"]
    with pytest.raises(Refused, match=remedy):
        dam.describe(changed)
    assert dam.do("state")["position"] == before


def test_a_changed_unit_converts_or_relabels_as_asked(new_dam):
    dam = new_dam(site(A=("ft",)))
    dam.send(("A", T1, 10))
    dam.describe(site(A=("m", 'raw_unit = "ft"')))
    assert dam.column("A") == [pytest.approx(3.048)]
    dam.describe(site(A=("m",)), relabel=True)
    assert dam.column("A") == [10]


def test_a_retired_sensor_keeps_its_history_and_holds_new_readings(new_dam):
    dam = new_dam(site(A=("m",), B=("m",)))
    dam.send(("A", T1, 2))
    dam.describe(site(B=("m",)))
    assert dam.send(("A", T2, 3), ("B", T2, 3))["held"] == 1
    assert dam.column("A") == [2]
    assert list(dam.do("state")["sections"]["dam"]["sensors"]) == ["B"]


def test_a_note_keeps_its_photo_and_refuses_what_is_not_one(dam, tmp_path):
    photo = b"\xff\xd8\xff" + bytes(50)
    dam.do("notes.add", text="Drains cleaned", sensors=["PZ1"], photos=[base64.b64encode(photo)])
    (note,) = dam.do("notes", sensor="PZ1")["notes"]
    answer = dam.do("notes.photo", digest=note["photos"][0], file=tmp_path / "photo")
    assert (answer["media_type"], (tmp_path / "photo").read_bytes()) == ("image/jpeg", photo)
    assert (note["section"], dam.do("notes", sensor="PL1")["notes"]) == ("B08", [])
    for content in (b"<svg onload='x'/>", photo + bytes(10_000_000)):
        with pytest.raises(Refused, match="JPEG, PNG or WebP"):
            dam.do("notes.add", text="x", photos=[base64.b64encode(content)])


def test_a_rezero_follows_a_corrected_calibration_and_can_be_put_right(new_dam):
    dam, why = new_dam(site(P=("mm",))), {"sensor": "P", "reason": "test"}
    dam.send(("P", T1, 30), ("P", T2, 2), ("P", T3, 2))
    for before in (31, 30):
        dam.do("instrument.rezero", since=T2, before=before, after=2, **why)
    dam.do("confirm", sensor="P")
    assert (dam.column("P"), dam.column("P", "flags")) == ([30] * 3, [["verified"]] * 3)
    dam.do("instrument.correct", since=T1, calibration={"kind": "linear", "gain": 2}, **why)
    assert (dam.column("P"), dam.column("P", "flags")) == ([60] * 3, [[]] * 3)
    wrong = dam.do(
        "instrument.replace", since=T3, serial="B", calibration={"kind": "linear"}, **why
    )
    assert dam.column("P") == [60, 60, 2]
    dam.do("instrument.withdraw", change=wrong["position"], **why)
    assert (dam.column("P"), dam.column("P", known=wrong["position"])) == ([60] * 3, [60, 60, 2])


def test_a_calibration_between_two_like_units_must_say_which_it_gives(new_dam):
    dam = new_dam(site(Q=("m", 'raw_unit = "ft"')))
    dam.send(("Q", T2, 100))
    act, gain = {"sensor": "Q", "since": T1, "reason": "test"}, {"kind": "linear", "gain": 1.01}
    with pytest.raises(Refused, match='unit = "ft"'):
        dam.do("instrument.recalibrate", calibration=gain, **act)
    dam.do("instrument.recalibrate", calibration=gain | {"unit": "ft"}, **act)
    assert dam.column("Q") == [pytest.approx(30.7848)]


def test_a_code_that_is_declared_late_stops_being_a_measurement(new_dam):
    dam = new_dam(site(P=("mm",)))
    dam.send(("P", T1, -9999))
    dam.describe(site(P=("mm", "no_data = [-9999]")))
    assert (dam.column("P"), dam.column("P", "flags")) == ([None], [["no_data"]])


def test_readings_in_hertz_can_get_their_first_calibration_later(new_dam):
    dam = new_dam(site(P=("Hz",)))
    dam.send(("P", T1, 2750))
    dam.describe(site(P=("kPa", wire(GEOKON))))
    assert dam.column("P") == [pytest.approx(142.3125)]


def test_an_export_is_not_calibrated_a_second_time(new_dam, tmp_path):
    dam = new_dam(site(P=("mm", 'calibration = { kind = "linear", gain = 2 }')))
    dam.send(("P", T1, 30))
    dam.do("export", file=tmp_path / "out.csv")
    with pytest.raises(Refused, match="calibrated already"):
        dam.do("import", file=tmp_path / "out.csv", name="out.csv")


def test_a_sum_shows_that_one_of_its_inputs_is_out_of_service(new_dam):
    dam = new_dam(site(A=("m", "in_service = false"), B=("m",), T=("m", 'formula = "B + A"')))
    dam.send(("A", T1, 500), ("B", T1, 1))
    assert dam.do("state")["sections"]["dam"]["sensors"]["T"]["flags"] == ["out_of_service"]
