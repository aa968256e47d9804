"""From a model's own axes, over its map, to the twin's."""

import math
from dataclasses import dataclass

import numpy as np

from damtwin.events.catalog.bim import Placement
from damtwin.twin.readings.series import Array


@dataclass(frozen=True)
class Conversion:
    """Where a model's own axes lie on its map, and how many metres there one true metre is."""

    placement: Placement
    map: str | None
    scale: float = 1


def turn(placement: Placement) -> Array:
    """Return the matrix whose rows are the placed x, y and z axes, in east, north and up."""
    bearing = math.radians(placement.downstream)
    east, north = math.sin(bearing), math.cos(bearing)
    return np.array([[east, north, 0], [-north, east, 0], [0, 0, 1]])


def to_twin(points: Array, conversion: Conversion | None, twin: Placement | None) -> Array:
    """Return a model's points, in m, in the twin's axes. The map's scale never stretches them."""
    own, twin = conversion or Conversion(Placement(), None), twin or Placement()
    offset = np.subtract(own.placement.origin, twin.origin) / (own.scale, own.scale, 1)
    return np.asarray((points @ turn(own.placement) + offset) @ turn(twin).T)
