"""Fitting and using the behaviour models."""

from collections.abc import Iterator

from damtwin.api.operations.base import Due, Operation, command, job, query
from damtwin.twin.behaviour import schedule
from damtwin.twin.queries import behaviour
from damtwin.twin.requests import Answer, Request
from damtwin.twin.rules import fits
from damtwin.twin.view import View


def _with_notes_below(key: str, answer: Answer) -> Answer:
    rows = [row | {"from": row["from"][:10], "to": row["to"][:10]} for row in answer[key]]
    notes = [f"{row['sensor']}: {note}" for row in rows for note in row.pop("notes")]
    notes += [f"{row['sensor']} is skipped. {row['reason']}" for row in answer.get("skipped", ())]
    rest = {"skipped": None, "notes": notes or None, "warnings": answer.get("warnings") or None}
    return answer | {key: rows} | rest


def _with_parts_as_columns(answer: Answer) -> Answer:
    rows = [row | {"parts": None} | row["parts"] for row in answer["predictions"]]
    return answer | {"predictions": rows, "warnings": answer["warnings"] or None}


def _refits(view: View, now: int) -> Iterator[tuple[Operation, Request]]:
    if schedule.due(view):
        yield FIT, fits.FitRequest(due=True)


FIT = job(
    "fit",
    fits.FitRequest,
    "damtwin.twin.studies.fitting:fit",
    arguments=("sensors",),
    for_people=lambda answer: _with_notes_below("fitted", answer),
)
OPERATIONS: tuple[Operation, ...] = (
    FIT,
    query(
        "predict",
        behaviour.PredictQuery,
        behaviour.predict,
        arguments=("sensor",),
        for_people=_with_parts_as_columns,
    ),
    query(
        "models",
        behaviour.ModelsQuery,
        behaviour.models,
        for_people=lambda answer: _with_notes_below("models", answer),
    ),
    command("models.rollback", fits.RollBack, fits.decide_rollback, arguments=("sensor",)),
    query("anomalies", behaviour.AnomaliesQuery, behaviour.anomalies),
)
DUE: tuple[Due, ...] = (_refits,)
