import pytest

from damtwin.twin import importing
from damtwin.twin.errors import Refused
from support.alarms import at, opened, piezometers, read, ringing, steps

HIGH = piezometers("limits = { high = 200, high_high = 250 }")
LEVEL = '[[sensors]]\nid = "Level"\nkind = "reservoir_level"\nunit = "m"\n'
DIGITS = 'raw_unit = "digits"\ncalibration = { kind = "linear", gain = -0.1, zero = 9000 }\n'


def table(values, header="time,PZ1"):
    days = (f"2025-01-{1 + row // 24:02} {row % 24:02}:00" for row in range(len(values)))
    return header + "".join(f"\n{day},{value}" for day, value in zip(days, values, strict=True))


def test_a_future_reading_does_not_hide_the_next(new_dam):
    dam = opened(new_dam, HIGH)
    read(dam, "10:00", 140)
    assert dam.send(("PZ1", "2036-03-02T11:00Z", 141))["held"] == 1
    read(dam, "12:00", 210)
    assert ringing(dam, "level", "value") == [("high", 210)]


def test_a_late_exceedance_gives_one_notice_and_leaves_the_present(new_dam):
    dam = opened(new_dam, HIGH)
    read(dam, "12:00", 150)
    for time, value in (("09:00", 230), ("12:00", 150), ("12:00", 155), ("09:00", 230)):
        dam.send(("PZ1", at(time), value))
    ((level, state, past),) = ringing(dam, "level", "state", "past")
    assert (level, state, past["PZ1"]["count"]) == ("past", "unacknowledged", 1)
    dam.do("alarms.acknowledge", sensor="PZ1")
    dam.send(("PZ1", at("08:00"), 150), ("PZ1", at("09:30"), 150))
    assert ringing(dam) == []


@pytest.mark.parametrize("values", [(150, 230), (230, 150)])
@pytest.mark.parametrize("manual", [False, True])
def test_both_values_of_an_instant_count(new_dam, values, manual):
    dam = opened(new_dam, HIGH)
    read(dam, "10:00", values[0])
    dam.send(("PZ1", at("10:00"), values[1]), manual=manual)
    assert ringing(dam, "value", "active") == [(230, True)]


def test_settling_a_conflict_decides_the_alarm(new_dam):
    dam = opened(new_dam, HIGH)
    dam.send(("PZ1", at("10:00"), 150), ("PZ1", at("10:00"), 230))
    dam.do("conflicts.settle", sensor="PZ1", time=at("10:00"), value=150, reason="read again")
    assert ringing(dam) == [("high", "cleared")]


def test_a_flagged_outlier_counts_and_a_missing_value_clears_nothing(new_dam):
    dam = opened(new_dam, HIGH + "no_data = [-7999]")
    dam.load(table([100 + row % 3 / 10 for row in range(200)]))
    read(dam, "10:00", 260)
    read(dam, "10:01", -7999)
    assert "outlier" in dam.column("PZ1", "flags")[-2]
    assert ringing(dam, "level", "active") == [("high_high", True)]


def test_a_peak_inside_one_fresh_delivery_rings(new_dam):
    dam = opened(new_dam, HIGH)
    dam.send(*(("PZ1", at(t), v) for t, v in (("09:50", 150), ("09:55", 260), ("10:00", 150))))
    assert ringing(dam, "level", "severity", "state") == [("high_high", "critical", "cleared")]


def test_raw_and_converted_values_have_limits_of_their_own(new_dam):
    dam = opened(new_dam, piezometers(DIGITS + "limits = { high = 170, raw = { high = 9500 } }"))
    for minute, digits in enumerate([8000, 7900, 7310]):
        read(dam, f"10:0{minute}", digits)
    assert ringing(dam) == []
    read(dam, "10:04", 7290)
    assert ringing(dam, "rule", "value", "unit") == [("limit", pytest.approx(171), "kPa")]
    read(dam, "10:05", 9600)
    assert ringing(dam, "rule", "value", "unit")[0] == ("raw", 9600, "digits")


def test_a_derived_channel_rings_when_its_last_input_arrives(new_dam):
    total = piezometers('formula = "PZ1 + PZ2"\nlimits = { high = 300 }', ["Sum"])
    dam = opened(new_dam, piezometers("", ["PZ1", "PZ2"]) + total.partition("\n")[2])
    read(dam, "10:00", 200)
    assert ringing(dam) == []
    read(dam, "10:00", 150, "PZ2")
    assert ringing(dam, "sensor", "value") == [("Sum", 350)]
    read(dam, "15:00", 10)  # without its partner, which is no evidence of anything
    assert ringing(dam, "sensor", "active") == [("Sum", True)]


def test_a_rate_is_the_change_within_its_period(new_dam):
    dam = opened(new_dam, piezometers('limits.rate = { per = "2 h", high = 10, low = -30 }'))
    for hour, value in enumerate([100, 104, 108, 112, 116], start=10):
        read(dam, f"{hour}:00", value)
    read(dam, "22:00", 150)  # 34 in eight hours
    assert ringing(dam) == []
    read(dam, "23:00", 157)
    assert ringing(dam, "rule", "level", "value") == [("rate", "high", 157 - (150 - 34 / 8))]


def test_a_limit_follows_the_reservoir(new_dam):
    limits = "limits.reservoir = { levels = [400, 500], high = [100, 300] }"
    dam = opened(new_dam, piezometers(limits) + LEVEL)
    dam.send(("Level", at("10:00"), 480), ("PZ1", at("10:00"), 250))
    read(dam, "11:00", 250)
    assert ringing(dam) == []
    read(dam, "11:00", 450, "Level")
    assert ringing(dam, "rule", "limit") == [("reservoir", 200)]
    read(dam, "2026-03-09T00:00", 150)  # with no level, it may still be too high
    assert ringing(dam, "active") == [(True,)]
    with pytest.raises(Refused, match="need a reservoir_level sensor"):
        dam.describe(piezometers(limits))


def test_a_changed_limit_or_a_correction_decides_the_present_again(new_dam):
    dam = opened(new_dam, HIGH)
    read(dam, "10:00", 190)
    dam.describe(piezometers("limits = { high = 180 }"))
    dam.describe(piezometers("limits = { high = 185 }"))
    assert ringing(dam, "limit", "active") == [(185, True)]
    dam.do("correct", sensor="PZ1", time=at("10:00"), value=109, reason="typed wrongly")
    dam.do("correct", sensor="PZ1", time=at("10:00"), value=199, reason="it was not")
    dam.describe(piezometers(""))
    assert steps(dam) == ["raised", "revised", "cleared", "raised", "cleared"]


def test_a_corrected_calibration_reports_the_past_without_rewriting_it(new_dam):
    dam = opened(new_dam, piezometers(DIGITS + "limits = { high = 170 }"), "2026-01-01T00:00")
    read(dam, "2026-02-01T00:00", 7500)
    read(dam, "2026-03-10T00:00", 8000)
    dam.clock.set(at("2026-04-01T00:00"))
    right = {"kind": "linear", "gain": -0.12, "zero": 9000}
    fields = {"sensor": "PZ1", "since": "2026-01-01", "calibration": right, "reason": "mistyped"}
    dam.do("instrument.correct", **fields)
    assert ringing(dam, "level", "value") == [("past", 180)]
    assert ringing(dam, at="2026-02-15") == ringing(dam, known="2026-02-15") == []


@pytest.mark.parametrize("chunk", [3, 7, 100_000])
def test_a_backfill_gives_one_summary_and_its_last_reading_rings(new_dam, monkeypatch, chunk):
    monkeypatch.setattr(importing, "CHUNK_READINGS", chunk)
    limits = "limits = { high = 200, high_high = 250 }\noutliers = false"
    dam = opened(new_dam, piezometers(limits, ["PZ1", "PZ2"]))
    rows = ["100,100", "210,100", "220,270", "100,100"] * 10 + ["210,100", "260,100"]
    number = dam.load(table(rows, "time,PZ1,PZ2"))["id"]
    present, (_, level, past) = ringing(dam, "sensor", "level", "past")
    assert (present, level) == (("PZ1", "high_high", {}), "past")
    assert {name: (each["count"], each["value"]) for name, each in past.items()} == {
        "PZ1": (10, 220),
        "PZ2": (10, 270),
    }
    assert steps(dam) == ["raised", "raised"]
    dam.do("imports.undo", id=number, reason="the wrong dam")
    assert ("PZ1", "cleared") in ringing(dam, "sensor", "state")


def test_an_import_that_was_cut_off_is_judged_by_the_next_writer(new_dam, monkeypatch):
    dam = opened(new_dam, HIGH)
    with monkeypatch.context() as patch:
        patch.setattr(importing, "ImportFinished", lambda **_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            dam.load(table([100, 230]))
    dam.host.database.close()
    dam._host = None
    assert ringing(dam) == [("high", "unacknowledged")]


def test_the_command_line_alone_rings_acknowledges_and_shelves(new_dam):
    dam = new_dam(HIGH)
    (file := dam.site.folder / "week.csv").write_text(table([100, 210, 260]))
    dam.cli("import", file)
    (alarm,) = dam.cli("alarms")["alarms"]
    assert (alarm["sensor"], alarm["level"], alarm["acknowledged"]) == ("PZ1", "high_high", False)
    dam.cli("alarms", "acknowledge", alarm["id"])
    dam.cli("alarms", "shelve", alarm["id"], "--for", "2 h", "--reason", "drains")
    assert ringing(dam, "state", "acknowledged") == [("shelved", True)]


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ('rate = { per = "1 d", low = 2 }', "negative low"),
        ("reservoir = { levels = [2, 1], high = [1, 2] }", "lowest to the highest"),
        ("reservoir = { levels = [1, 2], high = [1] }", "one for each level"),
        ("raw = { low = 2, high = 1 }", "must rise"),
    ],
)
def test_limits_that_make_no_sense_are_refused(new_dam, limits, words):
    with pytest.raises(Refused, match=words):
        new_dam(piezometers(f"limits.{limits}") + LEVEL)
