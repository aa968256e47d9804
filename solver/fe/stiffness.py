"""The matrices of single cells, for a modulus of 1 Pa.

Linear quadrilaterals and bricks can have Wilson's incompatible modes, with Taylor's correction
so that they pass the patch test. The modes are condensed out, cell by cell.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from damtwin.solver.fe.integration import CellRule, Cells, cell_rule, invert, jacobians
from damtwin.solver.mesh.elements import Array
from damtwin.solver.mesh.model import Mesh


@dataclass(frozen=True, eq=False)
class CellMatrices:
    """The matrices of some `cells`, whose unknowns are ordered by node and then by component."""

    mesh: Mesh
    cells: Cells
    poisson: Array
    """One per cell of `cells`."""

    def stiffness(self) -> Array:
        """Return the stiffness matrices, (cells, unknowns, unknowns)."""
        whole, outer = self._whole, self._outer
        if not self._has_modes:
            return whole
        return np.asarray(whole[:, :outer, :outer] - whole[:, :outer, outer:] @ self._condensed)

    def heating(self) -> Array:
        """Return the forces of a unit thermal strain at each node, (cells, unknowns, nodes)."""
        whole, outer = self._whole_heating, self._outer
        if not self._has_modes:
            return whole
        return np.asarray(whole[:, :outer] - self._condensed.swapaxes(1, 2) @ whole[:, outer:])

    def displacement_gradient(self, points: Array, displacement: Array, swelling: Array) -> Array:
        """Return du_i/dx_j, (cells, points, cases, i, j), at reference `points`.

        `points` is (cells or 1, points, ξ), `displacement` (cells, unknowns, cases), and
        `swelling`, the free thermal strain, (cells, nodes, cases).
        """
        derivatives = self.mesh.element.shape(points.reshape(-1, points.shape[2]))[1]
        derivatives = derivatives.reshape(*points.shape[:2], *derivatives.shape[1:])
        inverses, determinants = invert(jacobians(self._coordinates, derivatives))
        gradients = derivatives @ inverses
        if self._has_modes:
            outer = self._outer
            heat = self._whole_heating[:, outer:] @ swelling
            modes = np.linalg.solve(self._whole[:, outer:, outer:], heat)
            displacement = np.hstack([displacement, modes - self._condensed @ displacement])
            gradients = np.concatenate([gradients, self._mode_gradients(points, determinants)], 2)
        by_node = displacement.reshape(len(displacement), gradients.shape[2], points.shape[2], -1)
        return np.asarray(np.einsum("caik,cpaj->cpkij", by_node, gradients, optimize=True))

    @property
    def _has_modes(self) -> bool:
        return self.mesh.incompatible_modes and self.mesh.element.name in ("quad", "hexahedron")

    @property
    def _outer(self) -> int:
        return int(self.mesh.cells.shape[1] * self.mesh.dimension)

    @cached_property
    def _coordinates(self) -> Array:
        return np.asarray(self.mesh.nodes[self.mesh.cells[self.cells]])

    @cached_property
    def _lame(self) -> tuple[Array, Array]:
        nu = self.poisson[:, None, None]
        return nu / (1 + nu) / (1 - nu if self.mesh.is_thin else 1 - 2 * nu), 0.5 / (1 + nu)

    @cached_property
    def _rule(self) -> CellRule:
        rule = cell_rule(self.mesh, self.cells)
        if not self._has_modes:
            return rule
        points, weights = self.mesh.element.quadrature()
        modes = self._mode_gradients(points[None], rule.weights / weights)
        return CellRule(rule.values, np.concatenate([rule.gradients, modes], axis=2), rule.weights)

    def _mode_gradients(self, points: Array, determinants: Array) -> Array:
        """Return the gradients of ξ(1 - ξ) along each axis, mapped as at the cell's centre."""
        centre = self.mesh.element.shape(np.full((1, self.mesh.dimension), 0.5))[1]
        inverse, determinant = invert(jacobians(self._coordinates, centre))
        slopes = (1 - 2 * points) * (determinant / determinants)[..., None]
        return np.asarray(slopes[..., None] * inverse)

    @cached_property
    def _weighted(self) -> Array:
        """Return weight times gradient, (cells, unknowns and modes, points)."""
        weighted = self._rule.gradients * self._rule.weights[:, :, None, None]
        return weighted.reshape(*weighted.shape[:2], -1).swapaxes(1, 2)

    @cached_property
    def _whole(self) -> Array:
        """Return K[ai, bj] = ∫ λ Na,i Nb,j + μ Na,j Nb,i + μ δij ∇Na·∇Nb, with the modes."""
        count, points, nodes, dimension = self._rule.gradients.shape
        lame, shear = self._lame
        products = self._weighted @ self._rule.gradients.reshape(count, points, -1)
        sheared = (shear * products).reshape(count, nodes, dimension, nodes, dimension)
        products *= lame
        blocks = products.reshape(sheared.shape)
        trace = sum(sheared[:, :, i, :, i] for i in range(dimension))
        for i, j in np.ndindex(dimension, dimension):
            blocks[:, :, i, :, j] += (
                sheared[:, :, j, :, i] + trace if i == j else sheared[:, :, j, :, i]
            )
        return np.asarray(products)

    @cached_property
    def _whole_heating(self) -> Array:
        nu = self.poisson[:, None, None]
        return np.asarray(
            self._weighted @ self._rule.values / (1 - nu if self.mesh.is_thin else 1 - 2 * nu)
        )

    @cached_property
    def _condensed(self) -> Array:
        """Return minus the modes that a unit of each unknown causes, (cells, modes, unknowns)."""
        inner = self._whole[:, self._outer :]
        return np.asarray(np.linalg.inv(inner[:, :, self._outer :]) @ inner[:, :, : self._outer])
