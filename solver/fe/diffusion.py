"""The matrices that heat conduction and seepage share."""

import numpy as np
from scipy import sparse

from damtwin.solver.errors import ModelError
from damtwin.solver.fe.factorize import Solve, factorize
from damtwin.solver.fe.integration import assemble, cell_rule
from damtwin.solver.mesh.elements import Array, Mask
from damtwin.solver.mesh.model import Mesh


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

    Each solve starts from the outlets that ran in the last, whose factor often serves again.
    """

    def __init__(self, matrix: sparse.csr_array) -> None:
        self._matrix, self._running = matrix, np.ones(matrix.shape[0], dtype=bool)
        self._factor: tuple[Mask, Solve] | None = None

    def heads(self, outlets: Array, wet: Mask) -> Array:
        """Return heads that equal `outlets` where `wet`, and elsewhere stay at or below them."""
        matrix, datum = self._matrix, outlets.min()
        # The lowest outlet is held throughout, so that the heads are always determined.
        always = wet | (outlets == datum)
        held, tolerance = always | (np.isfinite(outlets) & self._running), 1e-7
        for _ in range(50):
            heads = np.where(held, outlets - datum, 0)
            heads[~held] = self._solver(~held)(-(matrix @ heads)[~held])
            leaving = matrix @ heads <= tolerance * matrix.diagonal()
            self._running = always | np.where(held, leaving, heads + datum > outlets + tolerance)
            if (self._running == held).all():
                return np.asarray(heads + datum)
            held = self._running
        raise ModelError("The seepage faces did not settle. Check the levels, beds and drains.")

    def _solver(self, free: Mask) -> Solve:
        if self._factor is None or (self._factor[0] != free).any():
            self._factor = free, factorize(self._matrix[free][:, free])
        return self._factor[1]
