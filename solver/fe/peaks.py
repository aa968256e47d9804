"""The highest and lowest principal stress in some zones, quickly and for any displacement.

Stress is sampled at the centre of each face that bounds the zones, where bending is strongest,
and at the centre of each cell that has none. No sample lies on an edge or in a sharp corner,
where elastic stress is unbounded.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.integration import face_rule_at
from damtwin.solver.fe.locate import rows_at
from damtwin.solver.fe.stress import tensors_in
from damtwin.solver.mesh.elements import Array, Indices
from damtwin.solver.mesh.model import faces_around

_ROWS, _COLUMNS = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]


@dataclass(frozen=True, eq=False)
class Samples:
    """The rows that give the stress in Pa at some points: all xx, then yy, zz, xy, xz and yz."""

    cells: Indices
    faces: Indices
    """The number of each point's face in its cell, or -1 for the cell's centre."""
    positions: Array
    """(points, 3)."""
    of_displacement: sparse.csr_array
    """For the free unknowns."""
    of_temperature: sparse.csr_array
    of_skin: sparse.csr_array
    """For a nodal stress that acts along the faces."""

    def stress(
        self, displacement: Array, temperature: Array | None = None, skin: Array | None = None
    ) -> Array:
        """Return the components, (6, points)."""
        stress = self.of_displacement @ displacement
        for rows, field in ((self.of_temperature, temperature), (self.of_skin, skin)):
            stress += 0 if field is None else rows @ field
        return np.asarray(stress.reshape(6, -1))


def stress_samples(body: Elasticity, cells: Indices) -> Samples:
    """Return the samples of `cells`."""
    mesh, element = body.mesh, body.mesh.element
    faces = faces_around(mesh, cells)
    inner = np.setdiff1d(cells, faces[:, 0])
    owners = np.r_[faces[:, 0], inner]
    middles = element.nodes[element.faces].mean(axis=1)[faces[:, 1]]
    points = np.vstack([middles, np.tile(element.nodes.mean(axis=0), (len(inner), 1))])
    values, nodes = element.shape(points)[0], mesh.cells[owners]
    positions, along = np.zeros((len(owners), 3)), np.zeros((len(owners), 3, 3))
    positions[:, mesh.axes] = np.einsum("pn,pnx->px", values, mesh.nodes[nodes])
    along[: len(faces)] = _along(body, faces)
    skin = along[:, _ROWS, _COLUMNS].T[..., None] * values
    moved, heated = np.split(_rows(body, owners, points), [-nodes.shape[1]], axis=2)

    def matrix(columns: Indices, entries: Array, width: int) -> sparse.csr_array:
        rows = rows_at(np.tile(columns, (6, 1)), entries.reshape(-1, columns.shape[1]), width)
        rows.eliminate_zeros()
        return rows

    of_displacement = matrix(body.unknowns(owners), moved, mesh.fixed.size)[:, body.free]
    by_node = (matrix(nodes, entries, len(mesh.nodes)) for entries in (heated, skin))
    sides = np.r_[faces[:, 1], np.full(len(inner), -1)]
    return Samples(owners, sides, positions, of_displacement, *by_node)


def extremes(stress: Array) -> tuple[Array, Array]:
    """Return the highest and the lowest principal value of components (6, ...), in closed form."""
    mean = stress[:3].mean(axis=0)
    (xx, yy, zz), (xy, xz, yz) = stress[:3] - mean, stress[3:]
    radius = np.sqrt((xx * xx + yy * yy + zz * zz) / 6 + (xy * xy + xz * xz + yz * yz) / 3)
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - xz * yz) + xz * (xy * yz - xz * yy)
    angle = np.arccos((determinant / (2 * radius * radius * radius + 1e-100)).clip(-1, 1)) / 3
    return mean + 2 * radius * np.cos(angle), mean + 2 * radius * np.cos(angle + 2 * np.pi / 3)


def normal_stresses(stress: Array, guide: Array) -> Array:
    """Return (cases, points, 3) from (cases, 6, points), along the principal axes of `guide`."""
    tensors = guide.T[:, [[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    axes = np.linalg.eigh(tensors)[1]
    weights = axes[:, _ROWS] * axes[:, _COLUMNS] * np.array([1, 1, 1, 2, 2, 2])[:, None]
    return np.asarray(np.einsum("csp,psa->cpa", stress, weights))


def _along(body: Elasticity, faces: Indices) -> Array:
    """Return the tensor of a unit stress in every direction along each face."""
    mesh = body.mesh
    centre = mesh.face_element.nodes.mean(axis=0)[None, None]
    normals = np.zeros((len(faces), 3))
    normals[:, mesh.axes] = face_rule_at(mesh, faces, centre, np.ones((1, 1))).normals[:, 0]
    return np.asarray(np.diag([1, not mesh.is_thin, 1]) - normals[..., None] * normals[:, None])


def _rows(body: Elasticity, cells: Indices, points: Array) -> Array:
    """Return the stress (6, points, ...) for a unit of each unknown, and then each temperature."""
    count = body.mesh.cells.shape[1]
    units = np.eye(count * (body.mesh.dimension + 1))[None]
    rows = np.empty((6, len(cells), units.shape[1]))
    for batch in body.batches(np.arange(len(cells))):
        fields = np.repeat(units, len(batch), axis=0)
        moved, heated = fields[:, :-count], fields[:, -count:]
        stress = tensors_in(body, cells[batch], points[batch, None], moved, heated)[1]
        rows[:, batch] = np.moveaxis(stress[:, 0][..., _ROWS, _COLUMNS], -1, 0)
    return rows
