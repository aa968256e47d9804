"""A building information model, split into the dam's sections and sensors."""

from typing import Literal

from damtwin.events.catalog.base import Event, Value
from damtwin.events.catalog.sensors import Point

Role = Literal["section", "sensor"]
Basis = Literal["hand", "name", "GlobalId", "parent"]


class Placement(Value):
    """Where the twin's axes lie on a model's map or, if it has none, in its own coordinates."""

    origin: Point = (0, 0, 0)
    """Easting, northing and height in m."""
    downstream: float = 90
    """The bearing of the x axis, in degrees clockwise from north."""


class Element(Value):
    """An element of the model. It is, or is part of, the section or sensor `linked`, if any."""

    global_id: str
    name: str
    ifc_class: str
    role: Role
    linked: str | None = None
    by: Basis | None = None
    problem: str | None = None
    """Why it is not linked."""
    position: Point | None = None
    """A sensor's, in the twin's axes."""


class BimImported(Event):
    """A model took the place of any earlier one. `sha256` is that of its IFC file.

    The one blob is an .npz file with `vertices` in the twin's axes, `triangles`, and each
    triangle's index into `elements` as `element`. Without a `placement`, the axes are the model's.
    """

    kind = "bim.imported"
    project: str
    ifc_schema: str
    sha256: str
    placement: Placement | None
    map: str | None
    """The name of the map that the model is converted to."""
    elements: tuple[Element, ...]
    warnings: tuple[str, ...]
    blobs: tuple[str, ...]
    reason: str = ""
