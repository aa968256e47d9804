"""Asking a server about its live sources."""

from damtwin.api.ingest.status import RUNNING
from damtwin.api.operations.base import Call, Operation
from damtwin.api.roles import Permission
from damtwin.twin.errors import Refused
from damtwin.twin.requests import Answer, Request


class ListSources(Request):
    """Show each live source of the running server: last delivery, counts and present problem."""


def _sources(call: Call, request: ListSources) -> Answer:
    if call.host not in RUNNING:
        raise Refused("No source is being read, since no server runs. Start `damtwin serve`.")
    return {"sources": [status.row() for status in RUNNING[call.host]]}


def _for_people(answer: Answer) -> Answer:
    rows, long = answer["sources"], ("problem", "note")
    return {
        "sources": [{key: row[key] for key in row if key not in long} for row in rows],
        "warnings": [f"{row['name']}: {row['problem']}" for row in rows if row["problem"]],
        "notes": [f"{row['name']}: {row['note']}" for row in rows if row["note"]],
    }


OPERATIONS = (
    Operation(
        "sources", ListSources, Permission.READ, _sources, is_live=True, for_people=_for_people
    ),
)
