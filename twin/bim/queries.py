"""Questions about the imported model: what is linked to what, and its geometry."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from damtwin.events.blobs import to_arrays
from damtwin.events.catalog.base import DAM
from damtwin.events.catalog.bim import BimImported, Element
from damtwin.events.catalog.sensors import Point
from damtwin.twin.errors import NotFound
from damtwin.twin.requests import Answer, Query
from damtwin.twin.state.dam import State
from damtwin.twin.view import View

SAME_PLACE_M = 0.001


class LinksQuery(Query):
    """Show how the imported IFC model is linked to sections and sensors, and what is not."""


class GeometryQuery(Query):
    """Give the imported IFC model's surface as triangles, in the twin's axes."""


class ExportBim(Query):
    """Save the twin's sections and sensors as an IFC4 file."""


def latest(view: View) -> BimImported | None:
    """Return the model that was imported last. Like a structure, it holds for the past too."""
    record = next(view.twin.log.read_back(view.position, BimImported), None)
    return record.event if record and isinstance(record.event, BimImported) else None


def required(view: View) -> BimImported:
    """Return the model that was imported last, or raise NotFound."""
    if (model := latest(view)) is None:
        raise NotFound("No IFC model has been imported. Run `damtwin bim import MODEL.ifc`.")
    return model


def links(view: View, query: LinksQuery) -> Answer:
    """Return the links of the model that was imported last."""
    return describe(view.state, required(view))


def describe(state: State, model: BimImported) -> Answer:
    """Return what matched, and what did not on either side."""
    sections = Counter(e.linked for e in model.elements if e.linked and e.role == "section")
    sensors = {e.linked: e for e in model.elements if e.linked and e.role == "sensor"}
    rows = [_sensor(state, name, element) for name, element in sensors.items()]
    unmatched = [element for element in model.elements if not element.linked]
    unmatched.sort(key=lambda element: element.role != "sensor")
    columns = {"global_id", "name", "ifc_class", "role", "problem"}
    return {
        **model.model_dump(include={"project", "ifc_schema", "sha256", "map", "placement"}),
        "sections": [{"section": name, "elements": n} for name, n in sorted(sections.items())],
        "sensors": rows,
        "unmatched": [element.model_dump(include=columns) for element in unmatched],
        "sections_not_in_model": [n for n in state.sections if n not in sections and n != DAM],
        "sensors_not_in_model": [name for name in state.sensors if name not in sensors],
        "warnings": [*model.warnings, *_differences(rows)],
    }


def geometry(view: View, query: GeometryQuery) -> Answer:
    """Return flat columns. A triangle's `section` is -1 if its element is linked to none."""
    model = required(view)
    arrays = to_arrays(view.blob(model.blobs[0]))
    named = [each.linked if each.role == "section" else None for each in model.elements]
    sections = sorted({name for name in named if name})
    section = np.array([sections.index(name) if name else -1 for name in named], int)
    triangles = dict(zip("ijk", arrays["triangles"].T.tolist(), strict=True))
    return {
        "dimension": 3,
        "sections": sections,
        "vertices": dict(zip("xyz", arrays["vertices"].T.round(4).tolist(), strict=True)),
        "triangles": triangles | {"section": section[arrays["element"]].tolist()},
        "sensors": {e.linked: e.position for e in model.elements if e.linked and e.position},
    }


def distance(described: Point | None, modelled: Point | None) -> float | None:
    """Return how far apart two positions are, in m, if both are given."""
    return round(math.dist(described, modelled), 3) if described and modelled else None


def _sensor(state: State, name: str, element: Element) -> Answer:
    described = state.sensor(name).position
    return (
        {"sensor": name}
        | element.model_dump(include={"global_id", "name", "by", "position"})
        | {"described": described, "apart_m": distance(described, element.position)}
    )


def _differences(rows: list[Answer]) -> Iterator[str]:
    if lacking := sum(bool(row["position"] and not row["described"]) for row in rows):
        yield (
            f"The model places {lacking} of the sensors that dam.toml does not. "
            "`damtwin bim positions` copies their positions there."
        )
    if apart := [row["apart_m"] for row in rows if (row["apart_m"] or 0) > SAME_PLACE_M]:
        yield (
            f"The model puts {len(apart)} of the sensors elsewhere than dam.toml does, by up to "
            f"{max(apart):g} m. If its axes are not the twin's, import it with --origin and "
            "--downstream. If it is right, run `damtwin bim positions --replace`."
        )
