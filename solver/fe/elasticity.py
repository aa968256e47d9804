"""A linear elastic body: its stiffness, mass and thermal coupling."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from damtwin.solver.errors import ModelError
from damtwin.solver.fe.factorize import Solve, factorize
from damtwin.solver.fe.integration import assemble, cell_rule, scatter
from damtwin.solver.fe.materials import Materials
from damtwin.solver.fe.stiffness import CellMatrices
from damtwin.solver.fe.water import Wetting
from damtwin.solver.mesh.elements import Array, Indices
from damtwin.solver.mesh.model import Mesh

_ENTRIES_IN_CACHE = 100_000


@dataclass(frozen=True, eq=False)
class Elasticity:
    """A mesh with its materials. Each matrix is assembled when first needed, and then kept.

    Stiffness acts on the `free` unknowns only. For other moduli, make another with
    `dataclasses.replace`, or use `solver.reduced`.
    """

    mesh: Mesh
    materials: Materials

    def __post_init__(self) -> None:
        if not (np.isfinite(self.moduli) & (self.moduli > 0)).all():
            raise ModelError(f"A modulus is {self.moduli.min():g} Pa. Give positive moduli.")

    @cached_property
    def moduli(self) -> Array:
        """Return the modulus of each cell in Pa."""
        multiplier = 1.0 if self.materials.multiplier is None else self.materials.multiplier
        return np.asarray(self.materials.modulus[self.mesh.zone] * multiplier)

    @cached_property
    def free(self) -> Indices:
        """Return the unknowns that are not fixed."""
        return np.flatnonzero(~self.mesh.fixed)

    @cached_property
    def stiffness(self) -> sparse.csr_array:
        """Return the stiffness matrix of the free unknowns, in N/m."""
        return self.stiffness_of(np.arange(len(self.moduli)))

    @cached_property
    def solve(self) -> Solve:
        """Return the solver of `stiffness`, which is not itself kept for this."""
        return factorize(self.stiffness_of(np.arange(len(self.moduli))))

    @cached_property
    def mass(self) -> sparse.csr_array:
        """Return the consistent mass matrix of one component, (nodes, nodes), in kg."""
        mesh, density = self.mesh, self.materials.density[self.mesh.zone]
        blocks = []
        for cells in self.batches(np.arange(len(density))):
            rule = cell_rule(mesh, cells)
            weights = rule.weights * density[cells, None]
            blocks.append(rule.values.T * weights[:, None] @ rule.values)
        return assemble(mesh.cells[density > 0], np.vstack(blocks)[density > 0], len(mesh.nodes))

    @cached_property
    def nodal_mass(self) -> Array:
        """Return the row sums of `mass`, (nodes, 1): the force of a unit acceleration."""
        density = self.materials.density[self.mesh.zone]
        total = np.zeros((len(self.mesh.nodes), 1))
        for cells in np.array_split(np.flatnonzero(density), 1 + len(density) // 2000):
            rule = cell_rule(self.mesh, cells)
            shares = rule.weights * density[cells, None] @ rule.values
            total += scatter(self.mesh.cells[cells], shares[..., None], len(total))
        return total

    @cached_property
    def heating(self) -> tuple[sparse.csr_array, ...]:
        """Return for each zone the forces of a temperature rise, (unknowns, nodes), in N/K."""
        zones = self.mesh.zone
        return tuple(
            self._assemble(np.flatnonzero(zones == zone), CellMatrices.heating, 1) * alpha
            if alpha
            else sparse.csr_array((self.mesh.fixed.size, len(self.mesh.nodes)))
            for zone, alpha in enumerate(self.materials.expansion)
        )

    @cached_property
    def upstream(self) -> Wetting:
        """Return the faces on which the reservoir acts."""
        return Wetting(self.mesh, self.mesh.required("upstream"))

    def stiffness_of(self, cells: Indices) -> sparse.csr_array:
        """Return the part of `stiffness` that `cells` give."""
        matrix = self._assemble(cells, CellMatrices.stiffness, self.mesh.dimension)[self.free]
        return matrix[:, self.free]

    def displacement(self, forces: Array) -> Array:
        """Return the displacement in m under `forces` in N, both ([cases,] nodes, dimension)."""
        flat = forces.reshape(-1, self.mesh.fixed.size)
        return self.expand(self.solve(flat[:, self.free].T)).reshape(forces.shape)

    def expand(self, vectors: Array) -> Array:
        """Return `vectors` (free unknowns, cases) as fields (cases, nodes, dimension)."""
        fields = np.zeros((vectors.shape[1], self.mesh.fixed.size))
        fields[:, self.free] = vectors.T
        return fields.reshape(-1, *self.mesh.fixed.shape)

    def unknowns(self, cells: Indices) -> Indices:
        """Return the unknowns of each of `cells`, in the order of its matrices."""
        dimension = self.mesh.dimension
        numbers = self.mesh.cells[cells, :, None] * dimension + np.arange(dimension)
        return np.asarray(numbers.reshape(len(cells), self.mesh.cells.shape[1] * dimension))

    def matrices(self, cells: Indices) -> CellMatrices:
        """Return the matrices of `cells` for a unit modulus."""
        return CellMatrices(self.mesh, cells, self.materials.poisson[self.mesh.zone[cells]])

    def batches(self, cells: Indices) -> Iterator[Indices]:
        """Yield `cells` in runs whose matrices fit the processor's cache."""
        size = max(100, _ENTRIES_IN_CACHE // (self.mesh.cells.shape[1] * self.mesh.dimension) ** 2)
        return (cells[start : start + size] for start in range(0, len(cells), size))

    def _assemble(
        self, cells: Indices, matrices: Callable[[CellMatrices], Array], width: int
    ) -> sparse.csr_array:
        """Sum the cells' `matrices` times their moduli, as one small block per pair of nodes."""
        count, height = self.mesh.nodes.shape
        nodes = self.mesh.cells[cells]
        pairs, slots = np.unique(nodes[:, :, None] * count + nodes[:, None], return_inverse=True)
        slots = slots.reshape(len(cells), nodes.shape[1], 1, nodes.shape[1], 1) * height * width
        within = np.arange(height * width).reshape(height, 1, width)
        data = np.zeros(len(pairs) * height * width)
        for batch in self.batches(np.arange(len(cells))):
            blocks = matrices(self.matrices(cells[batch])) * self.moduli[cells[batch], None, None]
            np.add.at(data, (slots[batch] + within).ravel(), blocks.ravel())
        starts = np.searchsorted(pairs, np.arange(count + 1) * count).astype(np.int32)
        layout = (data.reshape(-1, height, width), (pairs % count).astype(np.int32), starts)
        return sparse.bsr_array(layout, shape=(count * height, count * width)).tocsr()
