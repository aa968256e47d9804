"""Questions to the finite-element model."""

from typing import Any

from damtwin.api.operations import mechanics_tables as tables
from damtwin.api.operations.base import MEGABYTE, Call, Operation, Transfer, query, study
from damtwin.api.roles import Permission
from damtwin.twin.requests import Answer, Request
from damtwin.twin.rules import analyses, scenarios

_PACKAGE = "damtwin.twin.studies.mechanics"


def _study(name: str, request: type[Request], function: str, **options: Any) -> Operation:
    options.setdefault("posts", True)
    return study(name, request, f"{_PACKAGE}.{function}", **options)


_FIELDS = _study("fields", analyses.ExportFields, "analyses:fields")


def _export(call: Call, request: analyses.ExportFields) -> Answer:
    answer = _FIELDS.run(call, request)
    call.file.write_bytes(answer.pop("content"))
    return answer | {"media_type": "application/xml"}


OPERATIONS = (
    _study("whatif", scenarios.WhatIf, "whatif:whatif", quick=True, for_people=tables.whatif),
    _study("whatif.sweep", scenarios.Sweep, "sweep:sweep", quick=True, for_people=tables.sweep),
    _study(
        "whatif.save",
        scenarios.SaveScenario,
        "whatif:save",
        quick=True,
        writes=True,
        arguments=("name",),
        for_people=tables.whatif,
    ),
    query(
        "whatif.saved",
        scenarios.SavedQuery,
        scenarios.saved,
        arguments=("name",),
        for_people=tables.saved,
    ),
    _study("modes", analyses.ModesQuery, "modes:modes", quick=True, for_people=tables.modes),
    _study(
        "earthquake",
        analyses.Earthquake,
        "earthquake:earthquake",
        largest=8 * MEGABYTE,
        for_people=tables.rounded,
    ),
    _study(
        "heat", analyses.HeatQuery, "analyses:heat", arguments=("sensors",), for_people=tables.heat
    ),
    _study("seepage", analyses.SeepageQuery, "analyses:seepage", for_people=tables.rounded),
    _study("accuracy", analyses.AccuracyQuery, "analyses:accuracy", for_people=tables.rounded),
    Operation(
        "fields", analyses.ExportFields, Permission.ENGINEER, _export, transfer=Transfer.DOWNLOAD
    ),
    _study(
        "surface",
        analyses.SurfaceQuery,
        "surface:surface",
        permission=Permission.READ,
        quick=True,
        posts=False,
        for_people=tables.surface,
    ),
)
