"""Sections and sensors as an IFC4 file."""

import uuid
from collections import Counter
from collections.abc import Mapping
from typing import Any

import ifcopenshell
import numpy as np
from ifcopenshell.api import aggregate, context, geometry, pset, root, spatial, unit
from numpy.typing import NDArray

from damtwin.events.catalog.bim import BimImported, Placement, Role
from damtwin.events.catalog.sensors import Sensor
from damtwin.twin.bim.axes import turn
from damtwin.twin.readings.series import Array
from damtwin.twin.state.dam import State

Surface = tuple[Array, NDArray[Any]]
"""Vertices in the twin's axes, and triangles."""

_TYPES = {
    "LEVELSENSOR": ("reservoir_level", "tailwater_level", "piezometric_level"),
    "TEMPERATURESENSOR": ("air_temperature", "water_temperature", "temperature"),
    "MOVEMENTSENSOR": ("displacement", "opening"),
    "PRESSURESENSOR": ("pressure",),
    "FLOWSENSOR": ("flow",),
}
_MARKER: Surface = (
    0.25 * np.vstack([np.eye(3), -np.eye(3)]),
    np.array(
        [[0, 1, 2], [1, 3, 2], [3, 4, 2], [4, 0, 2], [1, 0, 5], [3, 1, 5], [4, 3, 5], [0, 4, 5]]
    ),
)


def write(state: State, surfaces: Mapping[str, Surface], imported: BimImported | None) -> bytes:
    """Return the file. An element keeps the GlobalId that it was imported with."""
    file = ifcopenshell.file(schema="IFC4")
    file.header.file_name.originating_system = "damtwin"
    project = root.create_entity(file, "IfcProject", name=state.name)
    project.Description = "The data are simulated." if state.simulated else None
    unit.assign_unit(file, [unit.add_si_unit(file, "LENGTHUNIT")])
    model = context.add_context(file, "Model")
    body = context.add_context(file, "Model", "Body", "MODEL_VIEW", parent=model)
    if imported and imported.placement:
        _convert(file, model, imported.placement, imported.map)
    site = root.create_entity(file, "IfcSite", name=state.name)
    aggregate.assign_object(file, [site], project)
    sections = {name: _section(file, body, name, surface) for name, surface in surfaces.items()}
    sensors = {name: _sensor(file, body, sensor) for name, sensor in state.sensors.items()}
    _identify(state.name, "section", sections, imported)
    _identify(state.name, "sensor", sensors, imported)
    spatial.assign_container(file, [*sections.values(), *sensors.values()], site)
    return str(file.to_string()).encode()


def _convert(file: Any, model: Any, placement: Placement, name: str | None) -> None:
    system = file.createIfcProjectedCRS(name or "Local")
    direction = turn(placement)[0, :2].round(15).tolist()
    file.createIfcMapConversion(model, system, *map(float, placement.origin), *direction, 1.0)


def _section(file: Any, body: Any, name: str, surface: Surface) -> Any:
    product = root.create_entity(file, "IfcCivilElement", name=name)
    _shape(file, body, product, surface, np.eye(4))
    return product


def _sensor(file: Any, body: Any, sensor: Sensor) -> Any:
    kind = next((name for name, kinds in _TYPES.items() if sensor.kind in kinds), sensor.kind)
    product = root.create_entity(file, "IfcSensor", kind, sensor.id)
    properties = {"DCODE": sensor.id, "Kind": sensor.kind, "Section": sensor.section}
    properties |= {"Unit": sensor.unit} if sensor.unit else {}
    pset.edit_pset(file, pset.add_pset(file, product, "Damtwin"), properties=properties)
    if sensor.position:
        matrix = np.eye(4)
        matrix[:3, 3] = sensor.position
        _shape(file, body, product, _MARKER, matrix)
    return product


def _shape(file: Any, body: Any, product: Any, surface: Surface, matrix: Array) -> None:
    points = file.createIfcCartesianPointList3D(surface[0].tolist())
    faces = file.createIfcTriangulatedFaceSet(points, CoordIndex=(surface[1] + 1).tolist())
    shape = file.createIfcShapeRepresentation(body, "Body", "Tessellation", [faces])
    geometry.assign_representation(file, product, shape)
    geometry.edit_object_placement(file, product, matrix)


def _identify(
    dam: str, role: Role, products: Mapping[str, Any], imported: BimImported | None
) -> None:
    """Give each product a GlobalId that is the same in every export."""
    elements = [each for each in (imported.elements if imported else ()) if each.role == role]
    counts = Counter(each.linked for each in elements)
    kept = {each.linked: each.global_id for each in elements if counts[each.linked] == 1}
    for name, product in products.items():
        own = uuid.uuid5(uuid.NAMESPACE_URL, f"damtwin:{dam}/{role}/{name}")
        product.GlobalId = kept.get(name) or ifcopenshell.guid.compress(own.hex)
