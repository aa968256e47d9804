"""What the sensors read, and how that changes with the modulus of each element.

For a displacement the derivative by ln E of an element is -λᵀ Kₑ u, where λ is the response to
the sensor's own unit load. For a frequency f it is f/2 times the element's share of the strain
energy. So one factorisation gives the derivatives by all elements.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.materials import GRAVITY
from damtwin.solver.fe.modal import mass_matrix, natural_modes
from damtwin.solver.fe.probes import Probe, readout
from damtwin.solver.fe.uplift import uplift_forces
from damtwin.solver.mesh.elements import Array
from damtwin.solver.stability.forces import Loading

_SPARE_MODES = 8


@dataclass(frozen=True, eq=False)
class Response:
    """The sensors are the displacement `probes` in m, then the `modes` (from 1) in Hz.

    The load cases are the water at each of `levels`, and last the dam's weight.
    """

    body: Elasticity
    probes: Sequence[Probe]
    modes: Sequence[int]
    levels: Array
    uplift: Loading | None = None
    """Lets the design uplift act with the water. Only its drains count."""

    @cached_property
    def values(self) -> Array:
        """Return the readings, (cases, sensors)."""
        frequencies = np.pad(self._vibration[0], [(0, 1), (0, 0)])
        return np.hstack([self._forces @ self._influences.T, frequencies])

    def slopes(self) -> Array:
        """Return the derivatives of `values` by each element's log modulus, elements first."""
        body, count = self.body, len(self.probes)
        fields = np.ascontiguousarray(body.displacement(self._forces).T)
        influences = np.ascontiguousarray(self._influences.T)
        frequencies, shapes, mixes = self._vibration
        slopes = np.zeros((len(body.moduli), *self.values.shape))
        for cells in body.batches(np.arange(len(body.moduli))):
            rows = body.unknowns(cells)
            stiffness = body.matrices(cells).stiffness() * body.moduli[cells, None, None]
            slopes[cells, :, :count] = -(stiffness @ fields[rows]).swapaxes(1, 2) @ influences[rows]
            coupling = shapes[rows].swapaxes(1, 2) @ stiffness @ shapes[rows]
            shares = ((coupling[:, None] @ mixes) * mixes).sum(axis=2)
            slopes[cells, :-1, count:] = shares * frequencies / 2
        return slopes

    @cached_property
    def _forces(self) -> Array:
        body = self.body
        loaded, by_level = body.upstream.sweep(self.levels)
        forces = np.zeros((len(self.levels) + 1, body.mesh.fixed.size))
        forces[:-1, loaded] = by_level
        if self.uplift:
            loadings = (replace(self.uplift, level=level) for level in self.levels)
            forces[:-1] += [uplift_forces(body.mesh, each).ravel() for each in loadings]
        forces[-1] = (body.nodal_mass * -GRAVITY * np.eye(body.mesh.dimension)[-1]).ravel()
        return forces

    @cached_property
    def _influences(self) -> Array:
        if not self.probes:
            return np.zeros((0, self.body.mesh.fixed.size))
        return self.body.displacement(readout(self.body, self.probes).of_displacement.toarray())

    @cached_property
    def _vibration(self) -> tuple[Array, Array, Array]:
        """Return frequencies (levels, modes), shapes (unknowns, any) and their mix in each mode.

        The modes at one high level serve as a basis for those at the others. A mix is scaled so
        that its strain energies sum to one.
        """
        count, size = len(self.levels), self.body.mesh.fixed.size
        if not self.modes:
            return np.zeros((count, 0)), np.zeros((size, 0)), np.zeros((count, 0, 0))
        high = float(np.quantile(self.levels, 0.8))
        basis = natural_modes(self.body, max(self.modes) + _SPARE_MODES, high)
        shapes = basis.shapes.reshape(-1, size).T / (2 * np.pi * basis.frequencies_hz)
        masses = (shapes.T @ (mass_matrix(self.body, level) @ shapes) for level in self.levels)
        inverses, mixes = map(np.array, zip(*map(eigh, masses), strict=True))
        chosen = -np.array(self.modes)
        return 1 / (2 * np.pi * np.sqrt(inverses[:, chosen])), shapes, mixes[..., chosen]
