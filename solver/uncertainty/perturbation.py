"""Samples solved on the mean modes, with a second-order correction for all that those miss.

With δ = multiplier - 1, an energy changes by g·δ - δᵀWδ to second order. Here that is written as
g·t - tᵀW't, where t = δ / (1 + aδ), a = diag W / g and W' = W - diag(a g). The two agree to second
order, and the latter is also exact to all orders for springs in series or in parallel.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from damtwin.solver.fe.modal import MOST_MODES
from damtwin.solver.mesh.elements import Array
from damtwin.solver.uncertainty.problem import (
    Problem,
    Responses,
    available_modes,
    hertz,
    lowest_modes,
    paired,
)

_LEAST_GAP = 0.1


@dataclass(frozen=True)
class _Energies:
    """Several energies to second order: g and a are (energies, 1, cells)."""

    linear: Array
    yielding: Array
    quadratic: Array

    def __call__(self, changes: Array) -> tuple[Array, Array]:
        """Return the changes (energies, samples), and their gradients by δ."""
        damping = 1 / (1 + self.yielding * changes)
        effective = changes * damping
        relief = effective @ self.quadratic
        values = np.einsum("esc,esc->es", effective, self.linear - relief)
        return values, (self.linear - 2 * relief) * damping**2


@dataclass(frozen=True)
class SecondOrder:
    """A sample costs a few small matrix products, and an eigenproblem of the size of the modes."""

    problem: Problem
    modal: _Energies
    coupling: Array
    """φ_iᵀK_e φ_j for i > j, (pairs of modes, cells)."""
    excitation: Array
    """How the correction of each shape changes its participation, (modes, cells, 3)."""
    static: _Energies

    def __call__(self, multipliers: Array) -> Responses:
        """Return the responses to each row of `multipliers`."""
        problem, changes = self.problem, multipliers - 1
        shifts, slopes = self.modal(changes)
        damping = 1 / (1 + self.modal.yielding.mean(axis=0) * changes)
        rows, columns = np.tril_indices(len(shifts), -1)
        matrices = (problem.eigenvalues + shifts.T)[..., None] * np.eye(len(shifts))
        matrices[:, rows, columns] = (changes * damping) @ self.coupling.T
        spectrum, mixes = np.linalg.eigh(matrices)
        spectrum = np.maximum(spectrum, 1e-9 * problem.eigenvalues[0])  # far outside its range

        which, signs = map(np.array, zip(*map(paired, mixes[:, : problem.count]), strict=True))
        eigenvalues = np.take_along_axis(spectrum, which, axis=1)
        mixes = np.take_along_axis(mixes.swapaxes(1, 2), which[..., None], 1) * signs[..., None]
        products = (2 * mixes[..., rows] * mixes[..., columns]).reshape(which.size, -1)
        gradients = (products @ self.coupling).reshape(*which.shape, -1) * damping[:, None] ** 2
        gradients += mixes**2 @ slopes.swapaxes(0, 1)
        gradients *= (hertz(eigenvalues) / eigenvalues / 2)[..., None]

        corrections = ((changes * damping) @ self.excitation).swapaxes(0, 1)
        stiffening, works = self.static(changes)
        return Responses(
            hertz(eigenvalues),
            hertz(spectrum[:, : problem.count]),
            mixes @ (problem.shapes.T @ problem.inertia - corrections),
            problem.static[:, 0] @ problem.loads[:, 1:] - stiffening.T,
            np.hstack([gradients, -works.swapaxes(0, 1)]),
        )


def second_order(problem: Problem) -> SecondOrder:
    """Prepare the expansion, at the cost of one solve for each cell and mode."""
    tracked, cells = len(problem.eigenvalues), len(problem.cells)
    eigenvalues, shapes = _with_higher_modes(problem)
    forces, local = problem.cell_forces(problem.shapes), problem.by_cell(shapes)
    energies = (forces.swapaxes(1, 2) @ local).transpose(1, 2, 0)
    swayed, participation = problem.body.solve(problem.inertia), shapes.T @ problem.inertia
    quadratic, excitation = np.empty((tracked, cells, cells)), np.empty((tracked, cells, 3))
    for mode, own in enumerate(energies):
        # From the static flexibility, take out the tracked modes and give the next their inertia.
        gaps = np.maximum(eigenvalues - eigenvalues[mode], _LEAST_GAP * eigenvalues)
        weighted = own.T * ((np.arange(len(gaps)) >= tracked) / gaps - 1 / eigenvalues)
        loads = _cell_loads(problem, forces[..., mode])
        quadratic[mode] = loads.T @ problem.body.solve(loads.toarray()) + weighted @ own
        excitation[mode] = loads.T @ swayed + weighted @ participation
    linear = energies[np.diag_indices(tracked)]
    modal = _resummed(linear, quadratic, _yielding(linear, np.einsum("mcc->mc", quadratic)))
    coupling = energies[np.tril_indices(tracked, -1)]
    return SecondOrder(problem, modal, coupling, excitation, _static(problem))


def _with_higher_modes(problem: Problem) -> tuple[Array, Array]:
    tracked = len(problem.eigenvalues)
    count = min(2 * tracked + 10, available_modes(problem.body), MOST_MODES)
    eigenvalues, shapes = lowest_modes(problem.body, count, problem.level)
    eigenvalues[:tracked], shapes[:, :tracked] = problem.eigenvalues, problem.shapes
    return eigenvalues, shapes


def _static(problem: Problem) -> _Energies:
    cells = len(problem.cells)
    quadratic = np.empty((problem.sensors, cells, cells))
    forces = problem.cell_forces(problem.static)
    linear = np.einsum("cus,cu->sc", problem.by_cell(problem.static), forces[..., 0])
    loads = _cell_loads(problem, forces[..., 0])
    moved = problem.body.solve(loads.toarray())
    for sensor in range(problem.sensors):
        product = _cell_loads(problem, forces[..., sensor + 1]).T @ moved
        quadratic[sensor] = (product + product.T) / 2
    yielding = _yielding(linear[0], (loads.T @ moved).diagonal())
    return _resummed(linear[1:], quadratic, np.tile(yielding, (problem.sensors, 1)))


def _cell_loads(problem: Problem, forces: Array) -> sparse.csc_array:
    """Return each cell's `forces`, (cells, unknowns), as a load of its own."""
    starts = np.arange(0, forces.size + 1, forces.shape[1])
    return (
        problem.scatter @ sparse.csc_array((forces.ravel(), np.arange(forces.size), starts))
    ).tocsc()


def _yielding(energy: Array, relief: Array) -> Array:
    return np.asarray(np.clip(relief / np.where(energy > 0, energy, np.inf), 0, 1))


def _resummed(linear: Array, quadratic: Array, yielding: Array) -> _Energies:
    np.einsum("ecc->ec", quadratic)[:] -= yielding * linear
    return _Energies(linear[:, None], yielding[:, None], quadratic)
