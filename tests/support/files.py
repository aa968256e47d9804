"""Write a small data file, read it, and look at the result as plain lists."""

from dataclasses import dataclass

import xlsxwriter

from damtwin.api.ingest.files.reader import Table, read_file
from damtwin.events.catalog.layout import Layout
from damtwin.events.catalog.sensors import Sensor
from damtwin.twin.times import text


def sensor(name, unit="mm", **more):
    return Sensor(id=name, kind="other", unit=unit, **more)


SENSORS = [sensor("Level", "m"), sensor("PL1"), sensor("PL2", column="Pendel Süd")]


@dataclass
class Result:
    """`readings` are (sensor, time in UTC to the minute, value), and `void` the same for codes."""

    table: Table
    readings: list
    void: list
    held: list
    rows: list

    @property
    def times(self):
        return [time for _, time, _ in self.readings]

    @property
    def values(self):
        return [value for _, _, value in self.readings]


def read(path, sensors=SENSORS, zone="UTC", after=None, **layout):
    table = read_file(path, {s.id: s for s in sensors}, Layout(**layout), zone, after=after)
    result = Result(table, [], [], [], [])
    for batch in table.batches:
        result.held += batch.held
        result.rows += batch.row.tolist()
        columns = (batch.sensor, batch.time, batch.raw, batch.void)
        for index, time, raw, void in zip(*(c.tolist() for c in columns), strict=True):
            reading = batch.sensors[index], text(time)[:16].replace("T", " "), raw
            (result.void if void else result.readings).append(reading)
    return result


def save(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def save_workbook(folder, **sheets):
    path = folder / "data.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if name == "Hidden":
                sheet.hide()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path
