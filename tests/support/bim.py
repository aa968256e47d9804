"""A small dam as a BIM tool would write it: extruded blocks, a lift, and sensors."""

import base64
import math

from support import missing

DESCRIPTION = """\
# The owner's own words.
name = "Test dam"

[[sensors]]
id = "Level"
kind = "reservoir_level"
unit = "m"

[[sensors]]
id = "TC2"  # the paper's example
kind = "displacement"
unit = "mm"
section = "B1"
[sensors.limits]
high = 20

[[sensors]]
id = "PZ1"
kind = "pressure"
unit = "kPa"
section = "B2"
Position = [1, 1, 1]
"""
OUTLINE = [(0, 0), (40, 0), (5, 50), (0, 50)]
BLOCK_VOLUME = (40 + 5) / 2 * 50 * 15

try:
    import ifcopenshell
    from ifcopenshell.api import context, unit
except ImportError:
    ifcopenshell = None


def need_extra():
    if ifcopenshell is None:
        missing("the bim extra")


def load(dam, content, **fields):
    """Import an IFC file's bytes."""
    return dam.do("bim.import", model=base64.b64encode(content), **fields)


def global_id(number):
    return f"{number:022d}"


def model(sensors, millimetres=False, conversion=None, schema="IFC4"):
    """Return blocks B1 and B2, a crane, and sensors given as (number, name, position in m).

    `conversion` is (easting, northing, height, degrees from east to the x axis, scale).
    """
    file, size = ifcopenshell.file(schema=schema), 1000.0 if millimetres else 1.0
    file.createIfcProject(global_id(1), Name="Test dam")
    unit.assign_unit(file, [unit.add_si_unit(file, "LENGTHUNIT", "MILLI" if millimetres else None)])
    world = context.add_context(file, "Model")

    def point(*metres):
        return file.createIfcCartesianPoint([size * x for x in metres])

    def product(kind, number, name, at, shape=None):
        placed = file.createIfcLocalPlacement(None, file.createIfcAxis2Placement3D(point(*at)))
        return file.create_entity(
            kind, global_id(number), Name=name, ObjectPlacement=placed, Representation=shape
        )

    def block():
        corners = [point(*corner) for corner in OUTLINE]
        outline = file.createIfcPolyline([*corners, corners[0]])
        profile = file.createIfcArbitraryClosedProfileDef("AREA", None, outline)
        up, back, along = map(
            file.createIfcDirection, ([0.0, 0.0, 1.0], [0.0, -1.0, 0.0], [1.0, 0.0, 0.0])
        )
        axes = file.createIfcAxis2Placement3D(point(0, 15, 0), back, along)
        solid = file.createIfcExtrudedAreaSolid(profile, axes, up, 15 * size)
        body = file.createIfcShapeRepresentation(world, "Body", "SweptSolid", [solid])
        return file.createIfcProductDefinitionShape(None, None, [body])

    product("IfcWall", 2, "b1", (0, 0, 0), block())
    lift = product("IfcWall", 3, "Lift 1", (0, 15, 0), block())
    whole = product("IfcElementAssembly", 4, "B2", (0, 0, 0))
    file.createIfcRelAggregates(global_id(5), RelatingObject=whole, RelatedObjects=[lift])
    product("IfcBuildingElementProxy", 6, "Crane", (0, 30, 0), block())
    for number, name, position in sensors:
        product(
            "IfcBuildingElementProxy" if schema == "IFC2X3" else "IfcSensor", number, name, position
        )
    if conversion:
        *origin, degrees, scale = map(float, conversion)
        system = file.createIfcProjectedCRS(
            "EPSG:2056", MapUnit=unit.add_si_unit(file, "LENGTHUNIT")
        )
        turn = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        file.createIfcMapConversion(world, system, *origin, *turn, scale)
    return file.to_string().encode()
