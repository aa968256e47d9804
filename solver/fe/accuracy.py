"""An estimate of the discretisation error, from the same model on a finer mesh."""

from dataclasses import dataclass

import numpy as np

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.modal import natural_modes
from damtwin.solver.mesh.elements import Array


@dataclass(frozen=True)
class Discretisation:
    """Relative errors of the largest displacement when full, and of the first frequency."""

    displacement: float
    frequency: float


def compare_meshes(coarse: Elasticity, fine: Elasticity, ratio: float) -> Discretisation:
    """Return the errors of `coarse`, given a model whose elements are `ratio` times smaller.

    The extrapolation takes the error to fall only in proportion to the size, as it does near
    the sharp corner of a heel. Elsewhere that errs on the safe side.
    """
    rough, better = _measures(coarse), _measures(fine)
    return Discretisation(*(np.abs(rough / better - 1) / (1 - 1 / ratio)).tolist())


def _measures(body: Elasticity) -> Array:
    full = body.upstream.forces(body.mesh.nodes[:, -1].max())
    largest = np.linalg.norm(body.displacement(full), axis=1).max()
    return np.array([largest, natural_modes(body, 1).frequencies_hz[0]])
