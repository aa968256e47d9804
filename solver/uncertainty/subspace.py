"""Samples solved by iterating from the mean solution, with the mean factor as preconditioner."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from damtwin.solver.mesh.elements import Array
from damtwin.solver.uncertainty.problem import Problem, Responses, joined


@dataclass(frozen=True)
class Subspace:
    """Each of `steps` costs one solve for each mode and sensor, and no factorisation."""

    problem: Problem
    steps: int

    def __call__(self, multipliers: Array) -> Responses:
        """Return the responses to each row of `multipliers`."""
        solved = (
            self.problem.responses(*self._modes(row), *self._static(row)) for row in multipliers
        )
        return joined(solved, len(multipliers))

    def _modes(self, multipliers: Array) -> tuple[Array, Array]:
        """Repeat Rayleigh-Ritz on the shapes and their preconditioned residuals."""
        problem, shapes = self.problem, self.problem.shapes
        elastic, inertial = problem.forces(multipliers, shapes), problem.mass @ shapes
        for _ in range(self.steps):
            residual = elastic - inertial @ (shapes.T @ elastic)
            added = problem.body.solve(residual)
            basis = np.hstack([shapes, added])
            elastic = np.hstack([elastic, problem.forces(multipliers, added)])
            inertial = np.hstack([inertial, problem.mass @ added])
            eigenvalues, mix = _ritz(basis.T @ elastic, basis.T @ inertial, shapes.shape[1])
            shapes, elastic, inertial = basis @ mix, elastic @ mix, inertial @ mix
        return eigenvalues, shapes

    def _static(self, multipliers: Array) -> tuple[Array, Array]:
        """Descend on each load. The adjoints then correct the readings to twice the order."""
        problem, static = self.problem, self.problem.static
        if not problem.sensors:
            return static, np.empty(0)
        residual = problem.loads - problem.forces(multipliers, static)
        for _ in range(self.steps):
            direction = problem.body.solve(residual)
            change = problem.forces(multipliers, direction)
            curvature = np.maximum((direction * change).sum(axis=0), np.finfo(float).tiny)
            length = (direction * residual).sum(axis=0) / curvature
            static, residual = static + length * direction, residual - length * change
        return static, static[:, 0] @ problem.loads[:, 1:] + residual[:, 0] @ static[:, 1:]


def _ritz(stiffness: Array, mass: Array, count: int) -> tuple[Array, Array]:
    """Return the lowest modes of a basis that may be dependent, or partly without mass."""
    scale = np.maximum(stiffness.diagonal(), 1e-12 * stiffness[0, 0]) ** -0.5
    sizes, axes = linalg.eigh(stiffness * scale * scale[:, None])
    kept = sizes > 1e-9
    whiten = scale[:, None] * axes[:, kept] / np.sqrt(sizes[kept])
    inverses, mix = linalg.eigh(whiten.T @ mass @ whiten)
    eigenvalues = 1 / inverses[::-1][:count]
    return eigenvalues, whiten @ mix[:, ::-1][:, :count] * np.sqrt(eigenvalues)
