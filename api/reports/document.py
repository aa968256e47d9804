"""The report as one page. It reads the log up to one position, and no clock, so it repeats."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import timedelta
from importlib.metadata import version
from typing import get_args

from jinja2 import Environment, PackageLoader, StrictUndefined

from damtwin.api.reports import charts, happenings, wording
from damtwin.api.reports.readings import Account, account
from damtwin.api.reports.request import MOST_PLOTS, ReportQuery
from damtwin.events.catalog.sensors import LoadKind
from damtwin.twin import times
from damtwin.twin.behaviour.models import Forecaster
from damtwin.twin.errors import Refused
from damtwin.twin.progress import Progress
from damtwin.twin.queries import materials
from damtwin.twin.requests import Answer
from damtwin.twin.rules.fits import summary
from damtwin.twin.studies.pages import drawn, page
from damtwin.twin.view import View

MOST_ROWS = 200


def report(view: View, request: ReportQuery, progress: Progress) -> Answer:
    """Return the page as `content`, with the position and hash that it names."""
    state, (start, end) = view.state, request.period(view)
    if not state.name or view.at < start:
        raise Refused("The twin knew nothing of that period then. Choose a later `known` or `at`.")
    end, head = min(end, view.at), view.twin.log.head(view.position)
    facts = _contents(view, request, (start, end), progress) | {
        "state": state,
        "start": start,
        "end": end,
        "head": head,
        "began": view.twin.log.head(1).recorded,
        "at": view.at if request.at else None,
        "command": _command(view, request),
        "version": version("damtwin"),
    }
    templates = _templates(state.timezone)
    body, style = (templates.get_template(f"report.{x}").render(facts) for x in ("html", "css"))
    days = (f"{wording.local(time, state.timezone):%Y-%m-%d}" for time in (start, end))
    title = f"{state.name}: monitoring report, {' to '.join(days)}"
    return {
        "media_type": "text/html; charset=utf-8",
        "from": times.text(start),
        "to": times.text(end),
        "position": head.position,
        "hash": head.hash.hex(),
        "warnings": list(_warnings(view, end)),
        "content": page(title, [body], style).encode(errors="replace"),
    }


def _contents(
    view: View, request: ReportQuery, period: tuple[int, int], progress: Progress
) -> Answer:
    state, forecaster = view.state, Forecaster(view)
    asked = [state.sensor(name).id for name in request.plot]
    accounts = list(_accounts(view, forecaster, period, progress))
    alarms, notes = happenings.alarms(view, *period), happenings.written(view, *period)
    plotted = [each for each in accounts if each.sensor.id in asked] or _chosen(accounts, alarms)
    figures = {}
    for number, each in enumerate(plotted):
        figure = charts.figure(view, forecaster, each.sensor, period, notes)
        figures[each.sensor.id] = drawn(figure, f"figure-{number}", still=True)
    return {
        "accounts": accounts,
        "loads": [each for each in accounts if _is_load(each)],
        "responses": [each for each in accounts if not _is_load(each)],
        "figures": figures,
        "history": alarms,
        "notes": notes,
        "corrections": happenings.corrections(view, *period),
        "fits": {name: summary(fit.event) for name, fit in state.fits.items()},
        **_mechanics(view),
    }


def _accounts(
    view: View, forecaster: Forecaster, period: tuple[int, int], progress: Progress
) -> Iterator[Account]:
    """Yield every sensor's account, by section. A retired one needs a reading in the period."""
    state = view.state
    sensors = sorted((state.sensors | state.retired).values(), key=lambda sensor: sensor.section)
    for done, sensor in enumerate(sensors):
        progress(done, len(sensors))
        found = account(view, forecaster, sensor, *period)
        if found.count or sensor.id in state.sensors:
            yield found


def _is_load(each: Account) -> bool:
    return each.sensor.kind in get_args(LoadKind)


def _chosen(accounts: Sequence[Account], history: Answer) -> list[Account]:
    """Return the sensors to plot: one load of each kind, and then those that need attention."""
    rang = {alarm["sensor"] for alarm in history["alarms"] if alarm["concern"] == "behaviour"}
    read = [each for each in accounts if each.count]
    loads = {each.sensor.kind: each.sensor.id for each in reversed(read) if _is_load(each)}

    def urgency(each: Account) -> tuple[bool, ...]:
        name, departs = each.sensor.id, bool(each.agreement and each.agreement.is_poor)
        return name in loads.values(), each.past_limits > 0, name in rang, departs, each.is_new

    return sorted(read, key=urgency, reverse=True)[:MOST_PLOTS]


def _mechanics(view: View) -> Answer:
    if view.state.structure is None:
        return {"materials": None, "inversions": []}
    return {
        "materials": materials.materials(view, materials.MaterialsQuery()),
        **materials.inversions(view, materials.InversionsQuery(limit=5)),
    }


def _command(view: View, request: ReportQuery) -> str:
    """Return the command line that writes this report again."""
    start, end = request.period(view)
    words = ["--from", times.text(start), "--to", times.text(end), "--known", str(view.position)]
    words += ["--at", times.text(view.at)] if request.at else []
    words += [f"--plot={name}" for name in request.plot]
    return shlex.join(["damtwin", "report", *words, "--output", "report.html"])


def _warnings(view: View, end: int) -> Iterator[str]:
    last = wording.local(end, view.state.timezone)
    if (after := last + timedelta(days=1)).day == 1 and f"{last:%H%M}" == "0000":
        yield f"The period ends as {last:%Y-%m-%d} begins. To include it, end at {after:%Y-%m-%d}."


def _templates(timezone: str) -> Environment:
    templates = Environment(
        loader=PackageLoader("damtwin.api.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    words = (wording.number, wording.exact, wording.percent, wording.duration, wording.names)
    templates.filters |= {function.__name__: function for function in (*words, wording.unit)} | {
        "minute": lambda time: f"{wording.local(time, timezone):%Y-%m-%d %H:%M}",
        "day": lambda time: f"{wording.local(time, timezone):%Y-%m-%d}",
        "words": lambda name: name.replace("_", " "),
        "count": "{:,}".format,
        "css": lambda text: "".join(f"\\{ord(letter):06x}" for letter in text[:60]),
    }
    templates.globals |= {"MOST_ROWS": MOST_ROWS, "NOTHING": wording.NOTHING}
    return templates
