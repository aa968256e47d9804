"""Meshes of bricks whose nodes form a lattice: across the dam, along it, and upwards."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from damtwin.solver.errors import ModelError
from damtwin.solver.mesh.elements import Array, Element, Indices, Mask
from damtwin.solver.mesh.foundation import ZONES
from damtwin.solver.mesh.model import Faces, Mesh

AIR, CONCRETE, ROCK = -1, 0, 1
MOST_POINTS = 1_000_000
_OUTSIDE = -2
_UPSTREAM, _DOWNSTREAM, _TOP = 0, 1, 5
_STEPS = np.array([(-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1)])


def graded(first: float, total: float, growth: float) -> Array:
    """Return distances from 0 to `total` whose steps grow by `growth` from about `first`."""
    count = max(1, round(np.log1p(total / first * (growth - 1)) / np.log(growth)))
    marks = growth ** np.arange(count + 1) - 1
    return np.asarray(total * marks / marks[-1])


def divided(breaks: Array, size: float) -> Array:
    """Return marks that include `breaks`, and lie about `size` apart between them."""
    spans = [
        np.linspace(start, end, max(1, round((end - start) / size)), endpoint=False)
        for start, end in pairwise(breaks)
    ]
    return np.concatenate([*spans, breaks[-1:]])


def require_solvable(points: int) -> None:
    """Refuse a lattice of so many `points` that its mesh would exhaust the memory."""
    if points > MOST_POINTS:
        raise ModelError(
            f"The mesh would span {points:,} grid points, and {MOST_POINTS:,} is the most. "
            "Lower the refinement, and check that the lengths are in metres."
        )


def lattice_mesh(
    points: Array, filling: Indices, element: Element, on_rock: bool, *, sliding_ends: bool
) -> Mesh:
    """Return the mesh of the bricks that `filling` (i, j, k) marks as concrete or rock.

    `points` (i, j, k, 3) has the bricks' corners and, for quadratic ones, the points midway.
    Rock is fixed where the lattice ends, but for its top. Unless `on_rock`, it is rigid: it is
    left out, and the concrete is fixed where it touches it. With `sliding_ends`, the two ends
    of the lattice along the dam are held in y only.
    """
    places = np.argwhere(filling >= 0 if on_rock else filling == CONCRETE)
    zone = filling[*places.T]
    step = 2 if element.is_quadratic else 1
    at = step * places[:, None] + np.rint(step * element.nodes).astype(np.intp)
    numbers = np.ravel_multi_index(tuple(np.moveaxis(at, 2, 0)), points.shape[:3])
    used, cells = np.unique(numbers, return_inverse=True)
    beyond = np.pad(filling, 1, constant_values=_OUTSIDE)[*(places[:, None] + 1 + _STEPS).T].T
    boundaries = _boundaries(places, zone, beyond)
    nodes, zones = points.reshape(-1, 3)[used], ZONES[: 1 + on_rock]
    fixed, section = np.zeros(nodes.shape, dtype=bool), np.full(len(zone), -1)
    mesh = Mesh(nodes, cells.reshape(numbers.shape), element, zones, zone, (), section, fixed)
    far = (zone == ROCK)[:, None] & (beyond == _OUTSIDE) & (np.arange(6) != _TOP)
    if sliding_ends:
        ends = (beyond == _OUTSIDE) & (_STEPS[:, 1] != 0)
        fixed[mesh.face_nodes(np.argwhere(ends)), 1] = True
        far &= ~ends
    fixed[mesh.face_nodes(np.argwhere(far) if on_rock else boundaries["base"])] = True
    return replace(mesh, boundaries=boundaries, incompatible_modes=not element.is_quadratic)


def _boundaries(places: Indices, zone: Indices, beyond: Indices) -> dict[str, Faces]:
    concrete, side = (zone == CONCRETE)[:, None], np.arange(6)
    bed = ~concrete & (beyond == AIR)
    before = places[:, :1] < places[zone == CONCRETE, 0].min()
    marks: dict[str, Mask] = {
        "upstream": concrete & (beyond == AIR) & (side == _UPSTREAM),
        "downstream": concrete & (beyond == AIR) & (side == _DOWNSTREAM),
        "crest": concrete & (beyond == _OUTSIDE) & (side == _TOP),
        "base": concrete & (beyond == ROCK),
        "reservoir_bed": bed & before,
        "tailwater_bed": bed & ~before,
    }
    return {name: np.argwhere(mark) for name, mark in marks.items() if mark.any()}
