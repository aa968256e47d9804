"""From the maps to advice: which regions to inspect, and where to measure next."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from damtwin.solver.mesh.elements import Array, Indices
from damtwin.solver.uncertainty.fields import RandomField

_PICKS = 5
_CANDIDATE_CENTRES = 300
_NOISE = 0.1
"""The variance of a measurement's error, over that of what it measures."""


def regions(centres: Array, importance: Array, radius: float) -> Iterator[tuple[int, Indices]]:
    """Yield the balls that hold most `importance`, as a centre and the elements not yet taken."""
    left = importance.copy()
    taken = np.zeros(len(left), dtype=bool)
    for _ in range(_PICKS):
        candidates = np.argsort(-left)[: min(_CANDIDATE_CENTRES, np.count_nonzero(left))]
        if not len(candidates):
            return
        near = (cdist(centres[candidates], centres) <= radius) & ~taken
        best = int((near @ left).argmax())
        yield int(candidates[best]), np.flatnonzero(near[best])
        left[near[best]] = 0
        taken |= near[best]


def placements(
    field: RandomField, targets: Array, measured: Array, centres: Array, radius: float
) -> Iterator[tuple[int, float]]:
    """Yield the elements whose modulus is most worth measuring, and what each would explain.

    `targets` and what is `measured` already are rows of linear coefficients, scaled to a variance
    of 1. Each pick removes the largest mean share of the targets' variance, given all that is known
    before it, and lies over `radius` from the earlier picks.
    """
    known = np.zeros((0, field.variables))
    for row in measured:
        known = _conditioned(known, row)
    free = np.ones(len(centres), dtype=bool)
    for _ in range(_PICKS):
        covariances = field.basis @ (targets - targets @ known.T @ known).T
        variances = field.variance - ((field.basis @ known.T) ** 2).sum(axis=1) + _NOISE
        gains = (covariances**2).mean(axis=1) / variances * free
        if not gains[best := int(gains.argmax())]:
            return
        yield best, float(gains[best])
        known = _conditioned(known, (np.arange(len(centres)) == best) @ field.basis)
        free &= np.linalg.norm(centres - centres[best], axis=1) > radius


def _conditioned(known: Array, row: Array) -> Array:
    """Return Q, where I - QᵀQ is the variables' covariance once `row` is measured as well."""
    covariance = row - known @ row @ known
    return np.vstack([known, covariance / np.sqrt(covariance @ row + _NOISE)])
