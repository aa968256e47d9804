"""The matrices that heat conduction and seepage share."""

import numpy as np
from scipy import sparse

from damtwin.solver.fe.integration import assemble, cell_rule
from damtwin.solver.mesh.elements import Array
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
