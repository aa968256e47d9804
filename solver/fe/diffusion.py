"""The matrices that heat conduction and seepage share."""

import numpy as np
from scipy import sparse

from damtwin.solver.errors import ModelError
from damtwin.solver.fe.factorize import factorize
from damtwin.solver.fe.integration import assemble, cell_rule
from damtwin.solver.mesh.elements import Array, Indices, Mask
from damtwin.solver.mesh.model import Mesh

_MOST_NEW, _MOST_KEPT = 100, 400
"""A factorisation costs about as much as 100 solves, and each solve that is kept takes memory."""


def diffusion_matrices(
    mesh: Mesh, conductivity: Array | float
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the integrals of k grad(u).grad(v) and of u v, with k constant or one per cell."""
    rule = cell_rule(mesh)
    weighted = rule.weights * np.reshape(conductivity, (-1, 1))
    slopes = (rule.gradients * np.sqrt(weighted)[:, :, None, None]).swapaxes(1, 2)
    slopes = slopes.reshape(*mesh.cells.shape, -1)
    storage = (rule.values.T * rule.weights[:, None]) @ rule.values
    size = len(mesh.nodes)
    return assemble(mesh.cells, slopes @ slopes.swapaxes(1, 2), size), assemble(
        mesh.cells, storage, size
    )


class Outflow:
    """Solves for heads where water may leave by some nodes, but not enter by them.

    Each solve starts from the outlets that ran in the last, and borders the last factor.
    """

    def __init__(self, matrix: sparse.csr_array) -> None:
        self._matrix, self._running = matrix, np.ones(matrix.shape[0], dtype=bool)
        self._factor: _Bordered | None = None

    def heads(self, outlets: Array, wet: Mask) -> Array:
        """Return heads that equal `outlets` where `wet`, and elsewhere stay at or below them."""
        matrix, datum = self._matrix, outlets.min()
        # The lowest outlet is held throughout, so that the heads are always determined.
        always = wet | (outlets == datum)
        held, tolerance = always | (np.isfinite(outlets) & self._running), 1e-7
        for _ in range(50):
            heads = np.where(held, outlets - datum, 0)
            heads[~held] = self._serving(~held).solve(~held, -(matrix @ heads))
            leaving = matrix @ heads <= tolerance * matrix.diagonal()
            self._running = always | np.where(held, leaving, heads + datum > outlets + tolerance)
            if (self._running == held).all():
                return np.asarray(heads + datum)
            held = self._running
        raise ModelError("The seepage faces did not settle. Check the levels, beds and drains.")

    def _serving(self, free: Mask) -> "_Bordered":
        if self._factor is None or not self._factor.serves(free):
            self._factor = _Bordered(self._matrix, free)
        return self._factor


class _Bordered:
    """The factor for some free nodes, which also solves with a few of them held or others freed.

    Each such node adds a row and a column: a freed one for its head, a held one for its flow.
    """

    def __init__(self, matrix: sparse.csr_array, free: Mask) -> None:
        self._matrix, self._free = matrix, free
        self._solve = factorize(matrix[free][:, free])
        self._responses: dict[int, Array] = {}

    def serves(self, free: Mask) -> bool:
        """Say whether bordering is quicker than a new factor."""
        new = len(self._new(free))
        return new <= min(_MOST_NEW, _MOST_KEPT - len(self._responses))

    def solve(self, free: Mask, inflow: Array) -> Array:
        """Return the heads at the `free` nodes under a nodal `inflow`, the others being at zero."""
        heads, changed = np.zeros(len(free)), np.flatnonzero(free != self._free)
        heads[self._free] = self._solve(inflow[self._free])
        if len(new := self._new(free)):
            solved = self._solve(self._border(new).toarray().T)
            self._responses.update(zip(new.tolist(), solved.T, strict=True))
        if len(changed):
            freed, border = free[changed], self._border(changed)
            responses = np.array([self._responses[node] for node in changed.tolist()]).T
            corner = self._matrix[changed][:, changed].toarray() * np.outer(freed, freed)
            unbalanced = inflow[changed] * freed - border @ heads[self._free]
            added = np.linalg.solve(corner - border @ responses, unbalanced)
            heads[self._free] -= responses @ added
            heads[changed] = added
        return heads[free]

    def _new(self, free: Mask) -> Indices:
        return np.setdiff1d(np.flatnonzero(free != self._free), list(self._responses))

    def _border(self, nodes: Indices) -> sparse.csr_array:
        rows, held = self._matrix[nodes].tocoo(), self._free[nodes]
        rows.data *= ~held[rows.row] | (rows.col == nodes[rows.row])
        return sparse.csr_array(rows)[:, self._free]
