"""Dates are never guessed, and clock changes lose and double nothing."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from damtwin.events.catalog.layout import Layout
from damtwin.twin.errors import Refused
from support.files import read, save


def read_stamps(folder, stamps, heading="time", **options):
    rows = "".join(f"{stamp};{index}\n" for index, stamp in enumerate(stamps))
    return read(save(folder, f"{heading};PL1\n{rows}"), **options)


@pytest.mark.parametrize(
    "stamp",
    [
        "2026-02-17T20:30:00.25",
        "2026/2/17 20:30",
        "17.02.26 20:30",
        "17/02/2026 20h30",
        "2/17/26 8:30 PM",
        "17-Feb-26 8:30:00 p.m.",
        "Tuesday, February 17th, 2026 8:30pm",
        "17. Februar 2026 20:30",
        "17 févr. 2026 20:30",
        "2026年2月17日 20:30",
        "20260217T203000",
        "202602172030",
        "2026-02-17T19:30Z",
        "2026-02-17 14:00 -05:30",
        "46070.854166667",
        "1771356600",
        "1771356600000",
    ],
)
def test_a_time_is_read_as_it_is_typed(tmp_path, stamp):
    assert read_stamps(tmp_path, [stamp], zone="Europe/Zurich").times == ["2026-02-17 19:30"]


def test_midnight_and_noon(tmp_path):
    stamps = ["12:10 AM", "12:10 PM", "24:00", "24:01", "13:00 AM", "10:60"]
    result = read_stamps(tmp_path, [f"2026-02-28 {stamp}" for stamp in stamps])
    assert result.times == ["2026-02-28 00:10", "2026-02-28 12:10", "2026-03-01 00:00"]
    assert len(result.held) == 3


def test_a_column_of_bare_clock_numbers_is_read_as_a_whole(tmp_path):
    result = read_stamps(tmp_path, ["2026-02-28;15", "2026-02-28;830"], "date;time")
    assert result.times == ["2026-02-28 00:15", "2026-02-28 08:30"]


def test_the_whole_column_settles_day_and_month(tmp_path):
    rows = [
        "03/02/2026 08:00;PL1;12,40",
        "10/02/2026 08:00;PL1;12,65",
        "17/02/2026 08:00;PL1;12,90",
    ]
    result = read(save(tmp_path, "\n".join(["date;sensor;value_mm", *rows])))
    assert [time[:10] for time in result.times] == ["2026-02-03", "2026-02-10", "2026-02-17"]
    assert result.values == [12.4, 12.65, 12.9]
    short = save(tmp_path, "\n".join(["date;sensor;value_mm", *rows[:2]]))
    with pytest.raises(Refused, match=r"03/02/2026.*--date-order"):
        read(short)
    assert read(short, date_order="dmy", decimal="comma").readings == result.readings[:2]


@pytest.mark.parametrize(
    ("stamps", "cause"),
    [
        (["13/02/2026", "02/14/2026"], "both day-first"),
        (["26-02-03", "26-02-04"], "ambiguous"),
        (["2026-11-02", "2026-12-02", "13/02/2026"], "swapped"),
    ],
)
def test_doubtful_dates_are_refused(tmp_path, stamps, cause):
    with pytest.raises(Refused, match=cause):
        read_stamps(tmp_path, stamps)


def test_a_declared_order_holds_what_contradicts_it(tmp_path):
    result = read_stamps(tmp_path, ["26-02-03", "26-13-03"], date_order="ymd")
    assert (result.times, len(result.held)) == (["2026-02-03 00:00"], 1)


def test_file_order_settles_the_repeated_hour(tmp_path):
    stamps = [f"2026-10-25 {clock}" for clock in ("01:30", "02:30", "02:30", "03:30")]
    result = read_stamps(tmp_path, stamps, zone="Europe/Zurich")
    assert [time[8:] for time in result.times] == ["24 23:30", "25 00:30", "25 01:30", "25 02:30"]
    assert result.values == [0, 1, 2, 3]


@pytest.mark.parametrize("zone", ["Europe/Zurich", "America/New_York", "Australia/Adelaide"])
@pytest.mark.parametrize("order", ["oldest first", "newest first", "sorted by local time"])
def test_two_sensors_survive_the_clock_changes(tmp_path, zone, order):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    instants = [start + timedelta(minutes=20 * step) for step in range(365 * 72)]
    instants = [
        time for time in instants if (time.month, time.day // 8) in {(4, 0), (10, 3), (11, 0)}
    ]
    rows = [
        f"{time.astimezone(ZoneInfo(zone)):%F %R},{name},{index}"
        for index, time in enumerate(instants)
        for name in ("PL1", "Level")
    ]
    rows = rows[::-1] if order == "newest first" else rows
    rows = sorted(rows, key=lambda row: row[:16]) if order.startswith("sorted") else rows
    result = read(save(tmp_path, "\n".join(["time,sensor,value", *rows])), zone=zone)
    assert result.times == [f"{time:%F %R}" for time in instants] * 2
    assert result.values == list(range(len(instants))) * 2


def test_a_skipped_hour_is_held_unless_the_clock_is_fixed(tmp_path):
    stamps = [f"2026-03-29 {clock}" for clock in ("01:30", "02:30", "03:30")]
    fixed = read_stamps(tmp_path, stamps, zone="Europe/Zurich", timezone="UTC+01:00")
    assert [time[11:] for time in fixed.times] == ["00:30", "01:30", "02:30"]
    zoned = read_stamps(tmp_path, stamps, zone="Europe/Zurich")
    assert zoned.values == [0, 2]
    assert [(held.row, "does not exist" in held.reason) for held in zoned.held] == [(3, True)]


@pytest.mark.parametrize(
    ("heading", "hour"), [("Date Time, GMT-07:00", "17"), ("time_utc", "10"), ("time", "09")]
)
def test_a_heading_may_name_the_clock(tmp_path, heading, hour):
    result = read_stamps(tmp_path, ["2026-01-20 10:00"], heading, zone="Europe/Zurich")
    assert result.times == [f"2026-01-20 {hour}:00"]


@pytest.mark.parametrize("field", [{"timezone": "Mars"}, {"timezone": ""}, {"encoding": "zip"}])
def test_a_layout_is_validated(field):
    with pytest.raises(ValidationError):
        Layout(**field)


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("time;Time zone", "2026-01-20 10:00;UTC+02"),
        ("Date;Timestamp", "2026-01-20;2026-01-20 09:00"),
    ],
)
def test_a_second_column_may_complete_the_time(tmp_path, heading, cells):
    result = read_stamps(tmp_path, [cells], heading, zone="Europe/Zurich")
    assert result.times == ["2026-01-20 08:00"]
