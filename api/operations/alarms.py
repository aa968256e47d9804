"""Alarms and their life cycle."""

import os
import stat
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from damtwin.api.local import Local
from damtwin.api.operations.base import Call, Operation, query
from damtwin.api.roles import Permission
from damtwin.events.database import Database
from damtwin.events.errors import Unavailable, WriterBusy
from damtwin.twin.alarms import commands, history, queries
from damtwin.twin.requests import Answer, Decision, Request
from damtwin.twin.view import View

_SHOWN = (
    "id",
    "severity",
    "state",
    "section",
    "elevation",
    "time",
    "message",
    "latest",
    "response",
)
_AUDITED = ("id", "state", "began", "arrived", "opened", "acknowledged_by", "message")
_STOPPED = (
    "The log cannot be written, so these are the alarms as last recorded. Delays, shelves and "
    "silent gauges have not been followed since."
)


def _open_alarms(call: Call, request: queries.AlarmsQuery) -> Answer:
    """Where no server runs the timers, asking for the present does."""
    host, is_present = call.host, request.at is None and request.known is None
    is_stopped = isinstance(host, Local) and is_present and not _run_timers(host)
    answer = queries.alarms(request.view(host.twin), request)
    return answer | {"warnings": [_STOPPED]} if is_stopped else answer


def _run_timers(host: Local) -> bool:
    """Return whether the timers are up to date, through this process or the one that writes."""
    if _is_read_only(host.database):
        return False
    try:
        while host.pen.tick()["behind"]:
            pass
    except WriterBusy:
        return True
    except Unavailable:
        return False
    return True


def _is_read_only(database: Database) -> bool:
    """A file that is marked read-only is left alone even by root, who could write to it."""
    with database.read() as connection:
        url = connection.engine.url
    file = Path(str(url.database)).resolve()
    return url.get_backend_name() == "sqlite" and not all(
        path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)
        for path in (file, file.parent)
    )


def _open_for_people(answer: Answer) -> Answer:
    rows = [{key: row[key] for key in _SHOWN} for row in answer["alarms"]]
    return answer | {"alarms": rows, "out_of_service": answer["out_of_service"] or None}


def _history_for_people(answer: Answer) -> Answer:
    alarms = answer["alarms"]
    tables = {
        name: [{"alarm": alarm["id"], **each} for alarm in alarms for each in alarm[name]]
        for name in ("steps", "deliveries")
    }
    return {"alarms": [{key: row[key] for key in _AUDITED} for row in alarms], **tables} | {
        key: answer[key] for key in ("changes", "more_from")
    }


def _act(
    name: str, request: type[Request], decide: Callable[[Any, str, View, int], Decision]
) -> Operation:
    def run(call: Call, asked: Request) -> Answer:
        return call.host.pen.execute(partial(decide, asked, call.actor), call.actor)

    return Operation(f"alarms.{name}", request, Permission.OPERATE, run, ("alarm",), writes=True)


OPERATIONS = (
    Operation(
        "alarms", queries.AlarmsQuery, Permission.READ, _open_alarms, for_people=_open_for_people
    ),
    query("alarms.history", history.HistoryQuery, history.history, for_people=_history_for_people),
    _act("acknowledge", commands.Acknowledge, commands.decide_acknowledge),
    _act("shelve", commands.Shelve, commands.decide_shelve),
    _act("unshelve", commands.Unshelve, commands.decide_unshelve),
)
