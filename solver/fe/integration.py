"""Quadrature over cells and faces, and the assembly of what it gives.

These evaluate scikit-fem's elements for all cells in a few batched products, which is many
times as fast as one call of a weak form per pair of shape functions.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from damtwin.solver.errors import ModelError
from damtwin.solver.mesh.elements import Array, Element, Indices
from damtwin.solver.mesh.model import Faces, Mesh

Cells = Indices | slice
ALL = slice(None)


@dataclass(frozen=True)
class CellRule:
    """Shape functions at the quadrature points of cells."""

    values: Array
    """(points, nodes)."""
    gradients: Array
    """(cells, points, nodes, dimension), in 1/m."""
    weights: Array
    """(cells, points), in m3."""


@dataclass(frozen=True)
class FaceRule:
    """Shape functions at the quadrature points of faces."""

    nodes: Indices
    """(faces, nodes)."""
    values: Array
    """(faces, points, nodes)."""
    positions: Array
    """(faces, points, dimension)."""
    normals: Array
    """(faces, points, dimension): outward, of unit length."""
    weights: Array
    """(faces, points), in m2."""


def jacobians(coordinates: Array, derivatives: Array) -> Array:
    """Return dx/dξ, (cells, points, x, ξ), from (cells, nodes, x) and (..., points, nodes, ξ)."""
    # Differences keep their digits in survey coordinates.
    relative = coordinates - coordinates[:, :1]
    return np.asarray(relative.swapaxes(1, 2)[:, None] @ derivatives)


def invert(matrices: Array) -> tuple[Array, Array]:
    """Return the inverses and determinants of many 2 x 2 or 3 x 3 matrices, by cofactors."""
    m = np.ascontiguousarray(np.moveaxis(matrices, (-2, -1), (0, 1)))
    if len(m) == 2:
        adjugate = np.array([[m[1, 1], -m[0, 1]], [-m[1, 0], m[0, 0]]])
    else:
        pairs = ((1, 2), (2, 0), (0, 1))
        adjugate = np.array(
            [[m[a, c] * m[b, d] - m[a, d] * m[b, c] for a, b in pairs] for c, d in pairs]
        )
    determinants = (m[0] * adjugate[:, 0]).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        inverses = np.moveaxis(adjugate / determinants, (0, 1), (-2, -1))
    return np.ascontiguousarray(inverses), determinants


def cell_rule(mesh: Mesh, cells: Cells = ALL, order: int | None = None) -> CellRule:
    """Return the quadrature of `cells`; by default, one that integrates a mass matrix."""
    values, derivatives, weights = _reference_rule(mesh.element, order)
    inverses, determinants = invert(jacobians(mesh.nodes[mesh.cells[cells]], derivatives))
    if (determinants <= 0).any():
        first = np.arange(len(mesh.cells))[cells][(determinants <= 0).any(axis=1)][0]
        where = mesh.nodes[mesh.cells[first]].mean(axis=0).round(2).tolist()
        raise ModelError(
            f"Element {first + 1}, near {where}, is inverted or flat. Check the geometry there."
        )
    return CellRule(values, derivatives @ inverses, determinants * weights)


@cache
def _reference_rule(element: Element, order: int | None) -> tuple[Array, Array, Array]:
    points, weights = element.quadrature(order)
    return *element.shape(points), weights


def face_rule(mesh: Mesh, faces: Faces) -> FaceRule:
    """Return the quadrature of whole `faces`."""
    points, weights = mesh.face_element.quadrature()
    return face_rule_at(mesh, faces, points[None], weights[None])


def face_rule_at(mesh: Mesh, faces: Faces, points: Array, weights: Array) -> FaceRule:
    """Return the quadrature of `faces` at reference `points`, (faces or 1, points, ξ)."""
    nodes = mesh.face_nodes(faces)
    values, derivatives = mesh.face_element.shape(points.reshape(-1, points.shape[2]))
    values = values.reshape(*points.shape[:2], nodes.shape[1])
    tangents = jacobians(mesh.nodes[nodes], derivatives.reshape(*values.shape, points.shape[2]))
    if mesh.dimension == 2:
        areas = tangents[..., ::-1, 0] * [1, -1]
    else:
        areas = np.cross(tangents[..., 0], tangents[..., 1])
    sizes = np.linalg.norm(areas, axis=2)
    normals = areas / np.maximum(sizes, np.finfo(float).tiny)[..., None]
    values = np.broadcast_to(values, (len(nodes), *values.shape[1:]))
    return FaceRule(nodes, values, values @ mesh.nodes[nodes], normals, sizes * weights)


def volumes(mesh: Mesh) -> Array:
    """Return the volume of each cell in m3."""
    return np.asarray(cell_rule(mesh).weights.sum(axis=1))


def assemble(unknowns: Indices, blocks: Array, size: int) -> sparse.csr_array:
    """Return the sum of `blocks` (cells, n, n), each placed at its `unknowns` (cells, n)."""
    narrow = unknowns.astype(np.int32)
    rows = np.broadcast_to(narrow[:, :, None], blocks.shape).ravel()
    columns = np.broadcast_to(narrow[:, None, :], blocks.shape).ravel()
    return sparse.coo_array((blocks.ravel(), (rows, columns)), shape=(size, size)).tocsr()


def scatter(nodes: Indices, values: Array, count: int) -> Array:
    """Return the sum per node, (count, components), of `values` (cells, nodes, components)."""
    columns = values.reshape(nodes.size, values.shape[-1]).T
    sums = [np.bincount(nodes.ravel(), column, minlength=count) for column in columns]
    return np.column_stack(sums).astype(float)
