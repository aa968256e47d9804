"""Least-angle regression on a Gram matrix, scored by the corrected leave-one-out error."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack

from damtwin.solver.mesh.elements import Array, Indices, Mask

_DEPENDENT = 1e-8


@dataclass(frozen=True)
class Regressors:
    """Candidate terms at the samples, centred and of unit length. Outputs can share them."""

    rows: Array
    means: Array
    lengths: Array
    gram: Array

    @classmethod
    def of(cls, terms: Array) -> Self:
        """Return the regressors of `terms`, (candidates, samples)."""
        means = terms.mean(axis=1)
        rows = terms - means[:, None]
        lengths = np.sqrt(np.einsum("ps,ps->p", rows, rows))
        rows /= lengths[:, None]
        return cls(rows, means, lengths, rows @ rows.T)


def select(regressors: Regressors, values: Array) -> tuple[Indices, float, Array, float]:
    """Return the best set on the path, and its least-squares constant, coefficients and error.

    With P terms, leverages h and G = (ΨᵀΨ)⁻¹, the error is
    mean((r / (1 - h))²) / Var(y) · N / (N - P) · (1 + trace G), after Blatman and Sudret.
    One triangular factor gives it for every set on the path.
    """
    count, centred = len(values), values - values.mean()
    active, factor = _path(regressors, centred)
    inverse = lapack.dtrtri(factor)[0]
    orthonormal = blas.dtrmm(1.0, inverse, regressors.rows[active].T, side=True).T
    projections = orthonormal @ centred
    residuals = centred - np.cumsum(projections[:, None] * orthonormal, axis=0)
    residuals /= np.maximum(1 - 1 / count - np.cumsum(orthonormal**2, axis=0), 1e-12)
    unscaled = inverse / regressors.lengths[active, None]
    traces = np.cumsum((unscaled**2).sum(axis=0) + (regressors.means[active] @ unscaled) ** 2)
    corrections = (1 + 1 / count + traces) * count / (count - 2 - np.arange(len(active)))
    errors = np.einsum("ps,ps->p", residuals, residuals) / count / values.var(ddof=1) * corrections
    size = int(errors.argmin()) + 1
    coefficients = unscaled[:size, :size] @ projections[:size]
    constant = values.mean() - coefficients @ regressors.means[active[:size]]
    return active[:size], float(constant), coefficients, float(errors[size - 1])


def _path(regressors: Regressors, centred: Array) -> tuple[Indices, Array]:
    """Return the candidates in the order in which they enter, and their upper Cholesky factor.

    The path ends once an estimate of the error, from the residual alone, has stopped falling.
    """
    gram, count = regressors.gram, len(centred)
    most = min(count - 2, len(gram))
    correlations = regressors.rows @ centred
    remaining, angles = correlations.copy(), np.zeros(len(gram))
    factor, closed = np.zeros((most, len(gram))), np.zeros(len(gram), dtype=bool)
    entering = int(np.abs(correlations).argmax())
    common, left = abs(correlations[entering]), centred @ centred
    active: list[int] = []
    best = (np.inf, 0)
    while len(active) < min(most, best[1] + max(40, most // 12)) and not closed[entering]:
        size, closed[entering] = len(active), True
        row = gram[entering] - factor[:size, entering] @ factor[:size]
        if row[entering] > _DEPENDENT:
            factor[size] = row / np.sqrt(row[entering])
            row /= row[entering]
            angles += (np.sign(correlations[entering]) - angles[entering]) * row
            left -= (remaining[entering] / factor[size, entering]) ** 2
            remaining -= remaining[entering] * row
            active.append(entering)
            best = min(best, (float(abs(left)) / (count - size - 1.5) ** 4, size))
        entering, step = _next(correlations, angles, common, closed)
        correlations -= step * angles
        common -= step
    return np.array(active), np.triu(factor[: len(active), active])


def _next(correlations: Array, angles: Array, common: float, closed: Mask) -> tuple[int, float]:
    """Return which candidate first becomes as correlated as the active ones, and how soon."""
    tiny = 1e-14 * common + 1e-300
    rates = np.maximum(
        (1 - angles) / np.maximum(common - correlations, tiny),
        (1 + angles) / np.maximum(common + correlations, tiny),
    )
    rates[closed] = -1
    entering = int(rates.argmax())
    return entering, 1 / rates[entering]
