"""Read a data file into batches of readings, or refuse it whole."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path

from damtwin.api.ingest.files.draft import draft_sheet, name_uniquely
from damtwin.api.ingest.files.formats import Source
from damtwin.api.ingest.files.heading import Heading, find_heading
from damtwin.api.ingest.files.intake import Intake
from damtwin.api.ingest.files.numbers import Numbers
from damtwin.api.ingest.files.routing import Routes
from damtwin.api.ingest.files.series import Register
from damtwin.api.ingest.files.sheet import NoTable, Sheet
from damtwin.api.ingest.files.stamps import Dates
from damtwin.api.ingest.files.vocabulary import stated_zone
from damtwin.events.catalog.layout import Layout, clock_rule
from damtwin.events.catalog.sensors import Sensor
from damtwin.twin.batch import Batch
from damtwin.twin.errors import Refused

_MARKS = {"point": ".", "comma": ",", None: None}


@dataclass(frozen=True, slots=True)
class Table:
    """A file that was read. Batches run oldest first, each grouped by sensor and then by time.

    `values` counts their readings, and `lines` the lines of a text file that have been read.
    """

    batches: Iterator[Batch]
    values: int
    unused_columns: list[str]
    notes: list[str]
    lines: int


def read_file(
    path: Path,
    sensors: Mapping[str, Sensor],
    layout: Layout,
    timezone: str,
    name: str | None = None,
    after: int | None = None,
) -> Table:
    """Read a file to its end, so that a refusal comes before any reading is handed over.

    `name` is the user's name for the file, and `timezone` the site's. To follow a growing file,
    pass `after=0` and then each table's `lines`: only whole lines past that one are taken.
    """
    name = name or path.name
    with _naming(name):
        register = Register(sensors, layout.sensor)
        dates, numbers = Dates(layout.date_order), _numbers(layout)
        first = (after or 0) + 1
        while True:
            source = Source(path, layout, growing=after is not None)
            intake = Intake(dates, numbers, after or 0)
            unused = _Pass(source, intake, register, timezone, Path(name).stem).run(first)
            guessed = dates.guessed or numbers.guessed
            if first == 1:
                dates.check()
                numbers.check()
            if not guessed and not (first > 1 and intake.repeated):
                break
            # What settles a doubt may lie anywhere in the file: go through it again.
            first, dates.guessed, numbers.guessed = 1, False, False
        notes = list(dict.fromkeys(source.notes + intake.finish()))
    batches = intake.spool.batches(list(intake.sensors), intake.held)
    return Table(batches, intake.spool.values, unused, notes, max(source.lines, after or 0))


def draft_sensors(path: Path, layout: Layout, timezone: str) -> list[Sensor]:
    """Return a sensor for each series of numbers in a file, such that the file can be imported."""
    with _naming(path.name):
        clock_of(timezone)
        drafts: list[Sensor] = []
        refusal = NoTable("It has no column of numbers beside a column of dates.")
        for sheet in Source(path, layout).sheets():
            try:
                heading = find_heading(sheet, layout.columns, lambda _: False)
                drafts += draft_sheet(sheet, heading, _numbers(layout), layout.sensor, path.stem)
            except NoTable as error:
                refusal = error
        if not drafts:
            raise refusal
    return name_uniquely(drafts)


@dataclass(frozen=True, slots=True)
class _Pass:
    source: Source
    intake: Intake
    register: Register
    timezone: str
    title: str

    def run(self, first: int) -> list[str]:
        """Take every sheet that has a table of known sensors, and return the unused columns."""
        unused: list[str] = []
        refusals: list[NoTable] = []
        taken = False
        for sheet in self.source.sheets(first):
            try:
                unused += self._take(sheet, first)
                taken = True
            except NoTable as error:
                if sheet.head:
                    refusals.append(error)
                    self.source.notes.append(f"Sheet {sheet.name!r} was not read. {error}")
        if not taken and (refusals or not self.source.growing):
            raise max(
                refusals,
                key=lambda error: "names a sensor" in str(error),
                default=Refused("It has no table."),
            )
        return list(dict.fromkeys(unused))

    def _take(self, sheet: Sheet, first: int) -> list[str]:
        layout, notes = self.source.layout, self.source.notes
        heading = find_heading(sheet, layout.columns, self.register.knows)
        titles = [sheet.name, self.title]
        routes = Routes(heading, self.register, titles, sheet.codes, self.intake.sensors, notes)
        if not heading.labels:
            routes.look_up([""])
            if not routes.used:
                raise NoTable(_no_sensor(heading, layout))
        stated = stated_zone(
            " ".join(heading.names[i] + " " + heading.units[i] for i in heading.time)
        )
        zone = clock_of(layout.timezone or stated or self.timezone)
        for block in sheet.blocks(max(first, heading.first), len(heading.names)):
            self.intake.take(block, sheet, routes, zone)
            if not routes.used:
                raise NoTable(_no_sensor(heading, layout))
        return [
            heading.names[column] or f"column {column + 1}"
            for position, column in enumerate(heading.values)
            if position not in routes.used and (heading.names[column] or column in heading.numeric)
        ]


def _no_sensor(heading: Heading, layout: Layout) -> str:
    names = [heading.names[i][:40] for i in heading.values if heading.names[i]]
    listed = ", ".join(names[:10]) + (", ..." if names[10:] else "")
    if layout.sensor:
        return (
            f"One series was expected for {layout.sensor}, but the columns are: {listed}. "
            "Name the columns instead (--columns)."
        )
    if not names:
        return "No heading names a sensor. Declare the sensor (--sensor) or columns (--columns)."
    return (
        f"No column names a sensor of this site. Its columns are: {listed}. Use a heading as a "
        "sensor's `column` in dam.toml, or declare the sensor (--sensor) or columns (--columns)."
    )


def clock_of(name: str) -> tzinfo:
    """Return the clock rule with this name."""
    try:
        return clock_rule(name)
    except ValueError as error:
        raise Refused(f"{error}.") from None


def _numbers(layout: Layout) -> Numbers:
    return Numbers(_MARKS[layout.decimal], declared=layout.decimal is not None)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise Refused(f"Cannot read {name}. {error}") from error
    except (OSError, UnicodeError) as error:
        raise Refused(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from error
