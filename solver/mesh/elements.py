"""Reference elements: scikit-fem's shape functions, in the node order of VTK and meshio."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import skfem
from numpy.typing import NDArray
from skfem.quadrature import get_quadrature

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Groups = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Outline:
    """The corners of a reference cell, and how its further nodes and faces derive from them."""

    corners: Groups
    further: Groups
    """Each node after the corners lies at the mean of these corners."""
    faces: Groups
    """The corners of each face, ordered so that its normal points outwards."""


@dataclass(frozen=True)
class Element:
    """An isoparametric element. Its `name` and node order are those of meshio."""

    name: str
    outline: Outline
    functions: skfem.Element
    face: str
    order: int
    """The quadrature order that integrates its mass matrix."""

    @cached_property
    def nodes(self) -> Array:
        """Return the reference coordinates of the nodes, (nodes, dimension)."""
        corners = np.array(self.outline.corners, dtype=float)
        further = [corners[list(group)].mean(axis=0) for group in self.outline.further]
        return np.vstack([corners, *further])[: len(self.functions.doflocs)]

    @cached_property
    def scikit_order(self) -> Indices:
        """Return the number that scikit-fem gives to each node."""
        return _match(self.nodes, self.functions.doflocs)

    @cached_property
    def faces(self) -> Indices:
        """Return the nodes of each face, (faces, nodes of the face element)."""
        face = ELEMENTS[self.face]
        corners = self.nodes[np.array(self.outline.faces)]
        further = [corners[:, list(group)].mean(axis=1) for group in face.outline.further]
        points = np.concatenate([corners, np.stack(further, axis=1)], axis=1)
        return np.array([_match(each[: len(face.nodes)], self.nodes) for each in points])

    @property
    def corner_count(self) -> int:
        """Return how many of the nodes, the first ones, are corners."""
        return len(self.outline.corners)

    @property
    def is_quadratic(self) -> bool:
        """Return whether there are nodes between the corners."""
        return len(self.nodes) > self.corner_count

    @property
    def is_simplex(self) -> bool:
        """Return whether this is a line, a triangle or a tetrahedron."""
        return self.corner_count == len(self.outline.corners[0]) + 1

    def shape(self, points: Array) -> tuple[Array, Array]:
        """Return values (points, nodes) and derivatives (points, nodes, dimension)."""
        pairs = [self.functions.lbasis(points.T, number) for number in self.scikit_order]
        values, derivatives = zip(*pairs, strict=True)
        return np.array(values).T, np.array(derivatives).transpose(2, 0, 1)

    def quadrature(self, order: int | None = None) -> tuple[Array, Array]:
        """Return reference points (points, dimension) and their weights."""
        points, weights = get_quadrature(self.functions.refdom, order or self.order)
        return np.asarray(points).T, np.asarray(weights)


def _match(points: Array, among: Array) -> Indices:
    return np.asarray(np.abs(points[:, None] - among).sum(axis=2).argmin(axis=1))


_LINE = Outline(((0,), (1,)), ((0, 1),), ())
_THREE = ((0, 1), (1, 2), (2, 0))
_FOUR = ((0, 1), (1, 2), (2, 3), (3, 0))
_TRIANGLE = Outline(((0, 0), (1, 0), (0, 1)), _THREE, _THREE)
_QUAD = Outline(((0, 0), (1, 0), (1, 1), (0, 1)), (*_FOUR, (0, 1, 2, 3)), _FOUR)
_TETRA = Outline(
    ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)),
    (*_THREE, (0, 3), (1, 3), (2, 3)),
    ((0, 2, 1), (0, 1, 3), (1, 2, 3), (2, 0, 3)),
)
_SIDES = ((0, 4, 7, 3), (1, 2, 6, 5), (0, 1, 5, 4), (3, 7, 6, 2), (0, 3, 2, 1), (4, 5, 6, 7))
_BRICK = Outline(
    tuple((*corner, z) for z in (0, 1) for corner in _QUAD.corners),
    (
        *_FOUR,
        *((a + 4, b + 4) for a, b in _FOUR),
        *((a, a + 4) for a in range(4)),
        *_SIDES,
        tuple(range(8)),
    ),
    _SIDES,
)

ELEMENTS = {
    element.name: element
    for element in (
        Element("line", _LINE, skfem.ElementLineP1(), "", 3),
        Element("line3", _LINE, skfem.ElementLineP2(), "", 5),
        Element("triangle", _TRIANGLE, skfem.ElementTriP1(), "line", 2),
        Element("triangle6", _TRIANGLE, skfem.ElementTriP2(), "line3", 4),
        Element("quad", _QUAD, skfem.ElementQuad1(), "line", 3),
        Element("quad8", _QUAD, skfem.ElementQuadS2(), "line3", 5),
        Element("quad9", _QUAD, skfem.ElementQuad2(), "line3", 5),
        Element("tetra", _TETRA, skfem.ElementTetP1(), "triangle", 2),
        Element("tetra10", _TETRA, skfem.ElementTetP2(), "triangle6", 5),
        Element("hexahedron", _BRICK, skfem.ElementHex1(), "quad", 3),
        Element("hexahedron20", _BRICK, skfem.ElementHexS2(), "quad8", 5),
        Element("hexahedron27", _BRICK, skfem.ElementHex2(), "quad9", 5),
    )
}
"""The elements by name. Lines serve only as the faces of plane elements."""
