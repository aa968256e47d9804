"""Seepage under the twin's dam, and the piezometers' values."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from damtwin.events.catalog.sensors import Sensor
from damtwin.events.catalog.structure import ArchGeometry
from damtwin.solver.fe.seepage import Curtain, DrainLine, Seepage, solve_seepage
from damtwin.solver.fe.water import WATER_WEIGHT
from damtwin.solver.mesh.elements import Array
from damtwin.solver.mesh.model import Mesh
from damtwin.twin import physics
from damtwin.twin.studies.mechanics.case import Case
from damtwin.twin.studies.model import Current, Recent

KINDS = ("piezometric_level", "pressure")
_TOLERANCE = 1e-4
"""Of the dam's height."""
_MOST_LEVELS = 500


@dataclass
class _ByLevel:
    """Solutions at some levels. Between two of them, a third tells whether a line will do.

    Heads are linear in the level until another part of a bed is flooded or a drain starts to run.
    """

    height: float
    levels: list[float] = field(default_factory=list)
    values: dict[float, Array] = field(default_factory=dict)

    def at(self, level: float, solve: Callable[[float], Array]) -> Array:
        if len(self.levels) > _MOST_LEVELS:
            self.levels, self.values = [], {}
        if len(self.levels) > 1 and not self.levels[0] <= level <= self.levels[-1]:
            # A level that moves outwards is likely to go on.
            self._add(level + self.height / 5 * (1 if level > self.levels[0] else -1), solve)
        found = self.values[level] if level in self.values else self._between(level)
        return self._add(level, solve) if found is None else found

    def _add(self, level: float, solve: Callable[[float], Array]) -> Array:
        self.values[level] = solve(level)
        self.levels = sorted(self.values)
        return self.values[level]

    def _between(self, level: float) -> Array | None:
        above = bisect.bisect(self.levels, level)
        if not 0 < above < len(self.levels):
            return None
        ends = self.levels[above - 1 : above + 1]
        slope = self._slope(*ends)
        for end, beyond in ((ends[0], above - 2), (ends[1], above + 1)):
            if 0 <= beyond < len(self.levels):
                bend = np.nan_to_num(self._slope(end, self.levels[beyond]) - slope)
                if np.abs(bend * (level - end)).max() < _TOLERANCE * self.height:
                    return np.asarray(self.values[end] + slope * (level - end))
        return None

    def _slope(self, first: float, second: float) -> Array:
        return (self.values[second] - self.values[first]) / (second - first)


_SEEPAGES: Recent[Seepage] = Recent(3)
_PIEZOMETERS: Recent[_ByLevel] = Recent(8)


def seepage(model: Current, case: Case) -> Seepage:
    """Return the steady flow through the rock."""
    arguments = _arguments(model, case)
    mesh, permeability, *rest = arguments
    return _SEEPAGES.get(
        (case.loads.level, *arguments),
        lambda: solve_seepage(mesh, dict(permeability), case.loads.level, *rest),
    )


def piezometers(model: Current, case: Case) -> dict[str, dict[str, float]]:
    """Return the parts of each piezometer in the rock: `seepage` without drains, and `drains`."""
    sensors = [each for each in model.sensors if each.kind in KINDS and each.position]
    if not (sensors and {"base", "reservoir_bed", "tailwater_bed"} <= set(model.mesh.boundaries)):
        return {}
    points, drains = np.array([each.position for each in sensors]), case.loads.drains
    working = replace(
        case, loads=replace(case.loads, drains=drains and replace(drains, effectiveness=1))
    )

    def solve(level: float) -> Array:
        found = seepage(model, working.at(level))
        return found.layers.at(points, np.column_stack([found.heads - found.relief, found.relief]))

    key = (*_arguments(model, working), points.tobytes())
    heads = _PIEZOMETERS.get(key, lambda: _ByLevel(model.height)).at(case.loads.level, solve)
    parts = {}
    for sensor, z, (head, relief) in zip(sensors, points[:, 2], heads.tolist(), strict=True):
        if head == head:  # NaN in the concrete
            datum, per_metre = _scale(sensor, float(z))
            parts[sensor.id] = {"seepage": (head - datum) * per_metre}
            if drains:
                parts[sensor.id]["drains"] = relief * drains.effectiveness * per_metre
    return parts


def _scale(sensor: Sensor, elevation: float) -> tuple[float, float]:
    """Return the head at which a piezometer reads zero, and its reading per metre."""
    if sensor.kind == "pressure":
        return elevation, physics.unit_factor(sensor, "Pa") * WATER_WEIGHT
    return 0, physics.unit_factor(sensor, "m")


def _arguments(
    model: Current, case: Case
) -> tuple[Mesh, tuple[tuple[str, float], ...], float, Curtain | None, DrainLine | None]:
    structure, grout, drains = model.structure, case.curtain, case.loads.drains
    rock = physics.rock_zones(structure)
    zones = zip(structure.materials, physics.permeabilities(structure).tolist(), strict=True)
    curtain = grout and Curtain(grout.distance, grout.depth, grout.thickness, grout.permeability)
    line = None
    if drains and structure.drains:
        depth = structure.drains.depth or model.height / 4
        gallery = -np.inf if drains.gallery is None else drains.gallery
        line = DrainLine(drains.distance, depth, drains.effectiveness, gallery)
    tailwater = -np.inf if case.tailwater is None else case.tailwater
    return model.mesh, tuple(each for each in zones if each[0] in rock), tailwater, curtain, line


def seepage_notes(model: Current) -> list[str]:
    """Return what computed heads rest on."""
    notes = ["Seepage is steady, through saturated and isotropic rock under a watertight dam."]
    if isinstance(model.structure.geometry, ArchGeometry) and model.structure.curtain:
        notes.append(
            "Under an arch, heads near the curtain are not converged: uplift can be out by 26%."
        )
    return notes
