"""A dam whose moduli vary, the responses that are studied, and their exact solution."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.modal import mass_matrix, natural_modes
from damtwin.solver.fe.probes import Probe, readout
from damtwin.solver.mesh.elements import Array, Indices


@dataclass(frozen=True)
class Responses:
    """The responses of some samples, one to a row. Modes are paired by shape with the mean's."""

    frequencies: Array
    """(samples, modes) in Hz."""
    spectrum: Array
    """The lowest frequencies in rising order, which no pairing affects."""
    participation: Array
    """(samples, modes, 3) in √kg, for a modal mass of 1 kg. Its square is the effective mass."""
    displacements: Array
    """(samples, sensors) in m."""
    gradients: Array
    """(samples, modes and then sensors, inputs): of the frequencies and the displacements."""


def joined(parts: Iterable[Responses], samples: int) -> Responses:
    """Return `parts`, which have so many `samples` in all, as one. None is held meanwhile."""
    whole: dict[str, Array] = {}
    start = 0
    for part in parts:
        end = start + len(part.frequencies)
        for name, rows in vars(part).items():
            if name not in whole:
                whole[name] = np.empty((samples, *rows.shape[1:]), rows.dtype)
            whole[name][start:end] = rows
        start = end
    return Responses(**whole)


@dataclass(frozen=True, eq=False)
class Problem:
    """A body whose `cells` have random moduli. Vectors are columns over the free unknowns."""

    body: Elasticity
    cells: Indices
    count: int
    """How many modes are studied."""
    level: float | None
    """The reservoir whose added mass the modes carry."""
    eigenvalues: Array
    shapes: Array
    """The mean model's modes, with a few beyond `count` that may cross into it."""
    loads: Array
    """The water's forces, and then each sensor's row, which is the load of its adjoint."""

    def __getstate__(self) -> dict[str, Any]:
        """Leave matrices and factors behind; another process builds its own."""
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return own | {"body": replace(self.body)}

    @property
    def sensors(self) -> int:
        """Return the number of sensors."""
        return int(self.loads.shape[1] - 1)

    @cached_property
    def mass(self) -> sparse.csr_array:
        """Return the mass matrix of the free unknowns."""
        return self._mass_rows[:, self.body.free]

    @cached_property
    def inertia(self) -> Array:
        """Return the forces of a unit acceleration along x, y and z."""
        mesh = self.body.mesh
        return np.asarray(self._mass_rows @ np.tile(np.eye(3)[mesh.axes], (len(mesh.nodes), 1)))

    @cached_property
    def static(self) -> Array:
        """Return the mean model's displacements under `loads`."""
        return self.body.solve(self.loads)

    @cached_property
    def scatter(self) -> sparse.csr_array:
        """Return the matrix that sums values at each cell's unknowns into the free unknowns."""
        unknowns = self.body.unknowns(self.cells).ravel()
        entries = (np.ones(len(unknowns)), (unknowns, np.arange(len(unknowns))))
        shape = (self.body.mesh.fixed.size, len(unknowns))
        return sparse.csr_array(entries, shape=shape)[self.body.free]

    def by_cell(self, vectors: Array) -> Array:
        """Return `vectors` at each cell's unknowns, (cells, unknowns, vectors)."""
        return np.asarray(self.scatter.T @ vectors).reshape(*self._matrices.shape[:2], -1)

    def cell_forces(self, vectors: Array) -> Array:
        """Return K_e v for the mean model, (cells, unknowns, vectors)."""
        return np.asarray(self._matrices @ self.by_cell(vectors))

    def forces(self, multipliers: Array, vectors: Array) -> Array:
        """Return K v for the model whose moduli are changed by `multipliers`."""
        changes = self.cell_forces(vectors) * (multipliers - 1)[:, None, None]
        changed = self.scatter @ changes.reshape(-1, vectors.shape[1])
        return np.asarray(self.body.stiffness @ vectors + changed)

    def exact(self, multipliers: Array) -> Responses:
        """Return the responses to each row of `multipliers`, by factorising and Lanczos."""
        return joined(map(self._exact, multipliers), len(multipliers))

    def responses(
        self, eigenvalues: Array, shapes: Array, static: Array, readings: Array
    ) -> Responses:
        """Return one sample's responses, from its modes in rising order and its `static`.

        By a cell's multiplier, dλ = φᵀK_e φ, and a sensor's reading changes by -aᵀK_e u.
        """
        which, signs = paired(self._weighted_shapes @ shapes)
        shapes, frequencies = shapes[:, which] * signs, hertz(eigenvalues[which])
        local = self.by_cell(np.hstack([shapes, static]))
        forces = self._matrices @ local[..., : self.count + 1]
        energies = np.einsum("cum,cum->mc", local[..., : self.count], forces[..., :-1])
        works = np.einsum("cus,cu->sc", local[..., self.count + 1 :], forces[..., -1])
        gradients = np.vstack([energies * (frequencies / eigenvalues[which] / 2)[:, None], -works])
        spectrum = hertz(eigenvalues[: self.count])
        rows = (frequencies, spectrum, shapes.T @ self.inertia, readings, gradients)
        return Responses(*(row[None] for row in rows))

    def _exact(self, multipliers: Array) -> Responses:
        mean = self.body.materials
        factors = np.ones(len(self.body.moduli))
        factors[self.cells] = multipliers
        factors *= 1 if mean.multiplier is None else mean.multiplier
        body = replace(self.body, materials=replace(mean, multiplier=factors))
        modes = lowest_modes(body, len(self.eigenvalues), self.level)
        static = body.solve(self.loads)
        return self.responses(*modes, static, static[:, 0] @ self.loads[:, 1:])

    @cached_property
    def _matrices(self) -> Array:
        body = self.body
        return np.vstack(
            [
                body.matrices(cells).stiffness() * body.moduli[cells, None, None]
                for cells in body.batches(self.cells)
            ]
        )

    @cached_property
    def _mass_rows(self) -> sparse.csr_array:
        return mass_matrix(self.body, self.level)[self.body.free]

    @cached_property
    def _weighted_shapes(self) -> Array:
        return np.asarray(self.mass @ self.shapes[:, : self.count]).T


def pose(
    body: Elasticity,
    count: int,
    cells: Indices | None = None,
    probes: Sequence[Probe] = (),
    level: float | None = None,
) -> Problem:
    """Return the problem of `count` modes and of the water's displacement at `probes`.

    Without a `level` the modes are dry, and the water stands at the top of the upstream face.
    """
    spare = min(max(4, count // 3), max(available_modes(body) - count, 0))
    loads = np.zeros((1 + len(probes), body.mesh.fixed.size))
    if probes:
        loads[0] = body.upstream.forces(full_level(body) if level is None else level).ravel()
        loads[1:] = readout(body, probes).of_displacement.toarray()
        # A sensor on a support must read nothing, and not round-off times its neighbours.
        loads[1:][np.abs(loads[1:]) < 1e-9] = 0
    cells = np.arange(len(body.moduli)) if cells is None else cells
    modes = lowest_modes(body, count + spare, level)
    return Problem(body, cells, count, level, *modes, loads[:, body.free].T)


def full_level(body: Elasticity) -> float:
    """Return the elevation of the top of the upstream face."""
    mesh = body.mesh
    return float(mesh.nodes[mesh.face_nodes(mesh.required("upstream")), -1].max())


def available_modes(body: Elasticity) -> int:
    """Return how many modes Lanczos can give."""
    return int(np.count_nonzero(body.mass.diagonal()[body.free // body.mesh.dimension])) - 2


def lowest_modes(body: Elasticity, count: int, level: float | None) -> tuple[Array, Array]:
    """Return the eigenvalues, and the shapes as columns with a modal mass of 1 kg."""
    modes = natural_modes(body, count, level)
    return (2 * np.pi * modes.frequencies_hz) ** 2, modes.shapes.reshape(count, -1)[:, body.free].T


def paired(overlap: Array) -> tuple[Indices, Array]:
    """Return each mean mode's match and its sign, from φᵀMφ' (mean modes, sample's modes)."""
    rows, columns = linear_sum_assignment(overlap**2, maximize=True)
    return columns, np.where(overlap[rows, columns] < 0, -1.0, 1.0)


def hertz(eigenvalues: Array) -> Array:
    """Return the frequencies of `eigenvalues`."""
    return np.asarray(np.sqrt(eigenvalues) / (2 * np.pi))
