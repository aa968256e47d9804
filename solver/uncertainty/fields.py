"""Random fields at the midpoints of elements, as functions of independent normal variables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import linalg, sparse, special
from scipy.spatial.distance import cdist

from damtwin.solver.errors import ModelError
from damtwin.solver.mesh.elements import Array

_MOST_ENTRIES = 60_000_000
_PIVOTS_AT_ONCE = 200


@dataclass(frozen=True)
class Covariance:
    """The correlation exp(-r²) or exp(-r), where r is a distance in units of `lengths`."""

    lengths: tuple[float, ...]
    """In m: one for all axes, or one for each column of the points."""
    kind: Literal["squared_exponential", "exponential"] = "squared_exponential"

    def __post_init__(self) -> None:
        if not all(0 < length < np.inf for length in self.lengths):
            raise ModelError(f"The correlation lengths are {self.lengths}. Give positive ones.")

    def between(self, points: Array, others: Array) -> Array:
        """Return the correlation of each of `points` with each of `others`."""
        metric = "euclidean" if self.kind == "exponential" else "sqeuclidean"
        return np.asarray(np.exp(-cdist(points / self.lengths, others / self.lengths, metric)))


@dataclass(frozen=True, eq=False)
class RandomField:
    """Factors on the elements' moduli, with a mean of 1 and a coefficient of variation `cov`.

    They are a function of the Gaussian field `basis` ξ, where ξ is standard normal. A lognormal
    field's covariance is that of its logarithm.
    """

    basis: Array | sparse.csr_array
    """(elements, variables), from `independent`, `decompose` or `karhunen_loeve`."""
    cov: float
    distribution: Literal["lognormal", "gaussian"] = "lognormal"

    @property
    def variables(self) -> int:
        """Return the number of independent variables."""
        return int(self.basis.shape[1])

    @property
    def is_independent(self) -> bool:
        """Return whether each element has a variable of its own."""
        return bool(sparse.issparse(self.basis))

    @cached_property
    def variance(self) -> Array:
        """Return the share of each element's variance that the basis holds."""
        return np.asarray((self.basis**2).sum(axis=1))

    def multipliers(self, variables: Array) -> Array:
        """Return the factors, ([samples,] elements), for `variables` ([samples,] variables)."""
        gaussian = np.asarray(variables @ self.basis.T)
        if self.distribution == "lognormal":
            return np.asarray(np.exp(self._scale * gaussian - self._scale**2 * self.variance / 2))
        if self.cov * gaussian.min() <= -1:
            raise ModelError(
                f"A Gaussian field with a variation of {self.cov:g} gave a negative modulus. "
                "Use a lognormal field."
            )
        return np.asarray(1 + self.cov * gaussian)

    def pull_back(self, multipliers: Array, gradients: Array) -> Array:
        """Return `gradients` by the `multipliers`, (..., elements), as ones by the variables."""
        slopes = self._scale * multipliers if self.distribution == "lognormal" else self.cov
        flat = (gradients * slopes).reshape(-1, gradients.shape[-1])
        return np.asarray(flat @ self.basis).reshape(*gradients.shape[:-1], self.variables)

    @property
    def _scale(self) -> float:
        return float(np.sqrt(np.log1p(self.cov**2)))


def independent(elements: int) -> sparse.csr_array:
    """Return the basis of a field without correlation."""
    return sparse.eye_array(elements, format="csr")


def decompose(
    points: Array, covariance: Covariance, tolerance: float = 1e-8, most: int | None = None
) -> Array:
    """Return L, (points, rank), whose L Lᵀ is within `tolerance` of the correlation matrix.

    This is Cholesky's method with pivots drawn by their remaining variance, so the whole matrix
    is never built. It stops early once it has `most` columns.
    """
    count, generator = len(points), np.random.default_rng(0)
    room = min(count, _MOST_ENTRIES // count)
    rows, left, rank = np.empty((room, count)), np.ones(count), 0
    while (open_ := np.flatnonzero(left > tolerance)).size and rank < (most or count):
        if rank == room:
            raise ModelError(
                f"A field on {count} elements with correlation lengths of {covariance.lengths} m "
                f"needs over {room} variables. Give longer lengths, or fewer elements."
            )
        size = min(len(open_), _PIVOTS_AT_ONCE, room - rank)
        drawn = generator.choice(open_, size, replace=False, p=left[open_] / left[open_].sum())
        block = covariance.between(points[drawn], points) - rows[:rank, drawn].T @ rows[:rank]
        factor, pivots, found, _ = linalg.lapack.dpstrf(block[:, drawn], tolerance / 2, lower=True)
        added = linalg.solve_triangular(
            factor[:found, :found], block[pivots[:found] - 1], lower=True
        )
        rows[rank : rank + found] = added
        left -= (added**2).sum(axis=0)
        rank += found
    return rows[:rank].T


def karhunen_loeve(
    points: Array, covariance: Covariance, share: float = 0.99, most: int | None = None
) -> Array:
    """Return the correlation's eigenvectors times the roots of its eigenvalues, largest first.

    There are as many as give every point `share` of its variance, or else `most`.
    """
    factor = decompose(points, covariance, max((1 - share) / 5, 1e-8), most and 10 * most)
    basis = factor @ linalg.eigh(factor.T @ factor, driver="evd", overwrite_a=True)[1][:, ::-1]
    short = np.cumsum(basis**2, axis=1).min(axis=0) < share
    basis = basis[:, : min(int(short.sum()) + 1, most or len(points))]
    # An eigenvector's sign is arbitrary, and a seeded sample must not be.
    signs = np.sign(np.random.default_rng(0).standard_normal(len(points)) @ basis)
    return np.asarray(basis * signs)


def latin_hypercube(samples: int, variables: int, generator: np.random.Generator) -> Array:
    """Return standard normal (samples, variables), one in each equally likely slice."""
    slices = generator.permuted(np.tile(np.arange(samples), (variables, 1)), axis=1).T
    return np.asarray(special.ndtri((slices + generator.uniform(size=slices.shape)) / samples))
