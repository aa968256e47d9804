"""Strain and stress from displacement and temperature. Tension is positive.

Tensors are 3 x 3 in x, y, z, also on a plane mesh.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.integration import scatter
from damtwin.solver.fe.locate import locate
from damtwin.solver.mesh.elements import Array, Indices


@dataclass(frozen=True)
class Tensors:
    """Total strain, and stress in Pa, each (..., 3, 3)."""

    strain: Array
    stress: Array

    @property
    def principal(self) -> Array:
        """Return the principal stresses (..., 3), from the most compressive upwards."""
        return np.asarray(np.linalg.eigvalsh(self.stress))


def tensors_at(
    body: Elasticity, points: ArrayLike, displacement: Array, temperature: Array | None = None
) -> Tensors:
    """Return the tensors at `points`, given nodal fields; `temperature` is a rise in K."""
    cells, references = locate(body.mesh, points)
    strain, stress = _of_fields(body, cells, references[:, None], displacement, temperature)
    return Tensors(strain[:, 0], stress[:, 0])


def cell_tensors(
    body: Elasticity, displacement: Array, temperature: Array | None = None
) -> Tensors:
    """Return the tensors at the centre of each cell, where they are most accurate."""
    centre = body.mesh.element.nodes.mean(axis=0)[None, None]
    strain, stress = _of_all_cells(body, centre, displacement, temperature)
    return Tensors(strain[:, 0], stress[:, 0])


def nodal_tensors(
    body: Elasticity, displacement: Array, temperature: Array | None = None
) -> Tensors:
    """Return the tensors at the nodes, as the mean over the cells that meet there."""
    mesh = body.mesh
    both = _of_all_cells(body, mesh.element.nodes[None], displacement, temperature)
    counts = np.bincount(mesh.cells.ravel())[:, None]
    sums = [scatter(mesh.cells, each.reshape(*mesh.cells.shape, 9), len(counts)) for each in both]
    return Tensors(*((each / counts).reshape(-1, 3, 3) for each in sums))


def tensors_in(
    body: Elasticity, cells: Indices, points: Array, displacement: Array, temperature: Array
) -> tuple[Array, Array]:
    """Return strain and stress, (cells, points, cases, 3, 3), at reference `points`.

    `points` is (cells or 1, points, ξ), `displacement` (cells, unknowns, cases) and
    `temperature` (cells, nodes, cases).
    """
    mesh, zone = body.mesh, body.mesh.zone[cells]
    swelling = temperature * body.materials.expansion[zone, None, None]
    gradient = body.matrices(cells).displacement_gradient(points, displacement, swelling)
    values = mesh.element.shape(points.reshape(-1, mesh.dimension))[0]
    free = values.reshape(*points.shape[:2], -1) @ swelling
    nu = body.materials.poisson[zone, None, None]
    strain = np.zeros((*free.shape, 3, 3))
    rows, columns = np.ix_(mesh.axes, mesh.axes)
    strain[..., rows, columns] = (gradient + gradient.swapaxes(3, 4)) / 2
    if mesh.is_thin:
        strain[..., 1, 1] = ((1 + nu) * free - nu * strain.trace(0, 3, 4)) / (1 - nu)
    elastic = strain - free[..., None, None] * np.eye(3)
    dilation = (nu / (1 - 2 * nu) * elastic.trace(0, 3, 4))[..., None, None] * np.eye(3)
    twice_shear = body.moduli[cells, None, None] / (1 + nu)
    return strain, twice_shear[..., None, None] * (elastic + dilation)


def _of_fields(
    body: Elasticity, cells: Indices, points: Array, displacement: Array, temperature: Array | None
) -> tuple[Array, Array]:
    nodes = body.mesh.cells[cells]
    moved = displacement[nodes].reshape(len(cells), -1, 1)
    heated = np.zeros(nodes.shape) if temperature is None else temperature[nodes]
    strain, stress = tensors_in(body, cells, points, moved, heated[..., None])
    return strain[:, :, 0], stress[:, :, 0]


def _of_all_cells(
    body: Elasticity, points: Array, displacement: Array, temperature: Array | None
) -> tuple[Array, Array]:
    batches = body.batches(np.arange(len(body.moduli)))
    results = [_of_fields(body, cells, points, displacement, temperature) for cells in batches]
    strain, stress = zip(*results, strict=True)
    return np.vstack(strain), np.vstack(stress)
