"""A polynomial chaos expansion, and what can be read from its coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from damtwin.solver.mesh.elements import Array, Indices

Family = Literal["hermite", "legendre"]
"""The polynomials of standard normal variables, or of ones that are uniform on (-1, 1)."""

_ENTRIES_AT_ONCE = 2_000_000
_ROUND_OFF = 1e-9
_QUANTILE_POINTS = 4000


def polynomials(values: Array, degree: int, family: Family = "hermite") -> Array:
    """Return the orthonormal polynomials up to `degree` at `values`, along a new first axis."""
    orders = np.arange(degree + 1.0)
    steps = np.sqrt(orders if family == "hermite" else orders**2 / (4 * orders**2 - 1))
    table = np.ones((degree + 1, *values.shape))
    for order in range(degree):
        table[order + 1] = (values * table[order] - steps[order] * table[order - 1]) / steps[
            order + 1
        ]
    return table


def deviation_of(values: Array) -> Array:
    """Return the standard deviation along the first axis, or 0 where it is only round-off."""
    deviation = values.std(axis=0, ddof=1)
    return np.where(deviation > _ROUND_OFF * np.abs(values).max(axis=0), deviation, 0)


@dataclass(frozen=True)
class Terms:
    """Products of polynomials in a few variables each. A spare slot has the power 0."""

    variables: Indices
    powers: Indices
    """Both are (terms, slots)."""

    def __len__(self) -> int:
        return len(self.powers)

    def __getitem__(self, which: NDArray[Any] | slice) -> "Terms":
        return Terms(self.variables[which], self.powers[which])

    def __add__(self, other: "Terms") -> "Terms":
        slots = max(self.powers.shape[1], other.powers.shape[1])

        def stacked(*parts: Indices) -> Indices:
            return np.vstack([np.pad(each, [(0, 0), (0, slots - each.shape[1])]) for each in parts])

        return Terms(stacked(self.variables, other.variables), stacked(self.powers, other.powers))

    @property
    def degree(self) -> int:
        """Return the highest total degree."""
        return int(self.powers.sum(axis=1).max(initial=0))

    def at(self, points: Array, family: Family) -> Array:
        """Return each term at each of `points`, (terms, points)."""
        used, slots = np.unique(self.variables, return_inverse=True)
        table = polynomials(points.T[used], int(self.powers.max(initial=0)), family)
        product = table[self.powers[:, 0], slots[:, 0]]
        for slot in range(1, slots.shape[1]):
            filled = np.flatnonzero(self.powers[:, slot])
            product[filled] *= table[self.powers[filled, slot], slots[filled, slot]]
        return np.asarray(product)


def univariate(variables: Indices, degree: int) -> Terms:
    """Return the terms in one of `variables` alone, ordered by power and then by variable."""
    powers = np.repeat(np.arange(1, degree + 1), len(variables))
    return Terms(np.tile(variables, degree)[:, None], powers[:, None])


@dataclass(frozen=True)
class Chaos:
    """`mean` plus `coefficients` times orthonormal `terms` in `count` independent variables."""

    count: int
    mean: float
    terms: Terms
    coefficients: Array
    loo_error: float
    """The leave-one-out error: a mean square over the variance."""
    family: Family = "hermite"

    @classmethod
    def constant(cls, count: int, mean: float) -> Self:
        """Return the expansion of something that does not vary."""
        return cls(count, mean, univariate(np.arange(0), 1), np.empty(0), 0)

    @property
    def variance(self) -> float:
        """Return the variance of the expansion."""
        return float(self.coefficients @ self.coefficients)

    @property
    def linear(self) -> Array:
        """Return the coefficient of each variable's term of degree one."""
        which = self.terms.powers.sum(axis=1) == 1
        return _sums(self.terms.variables[which, 0], self.coefficients[which], self.count)

    def __call__(self, points: Array) -> Array:
        """Return the expansion at each row of `points`."""
        chunks = np.array_split(points, 1 + len(points) * len(self.terms) // _ENTRIES_AT_ONCE)
        parts = [self.coefficients @ self.terms.at(chunk, self.family) for chunk in chunks]
        return self.mean + np.concatenate(parts)

    def error_on(self, points: Array, values: Array) -> float:
        """Return the mean squared error at `points`, over the variance of their `values`."""
        deviation = deviation_of(values)
        return float(((self(points) - values) ** 2).mean() / deviation**2) if deviation else 0

    def quantiles(self, probabilities: Array) -> Array:
        """Return quantiles of a Hermite expansion, from points stratified along its linear part."""
        points = np.random.default_rng(0).standard_normal((_QUANTILE_POINTS, self.count))
        if length := np.linalg.norm(self.linear):
            direction = self.linear / length
            strata = special.ndtri((np.arange(len(points)) + 0.5) / len(points))
            points += np.outer(strata - points @ direction, direction)
        return np.asarray(np.quantile(self(points), probabilities, method="hazen"))

    def sobol(self, groups: Indices | None = None) -> tuple[Array, Array] | None:
        """Return the first-order and total indices of each variable, or None without variance.

        With `groups`, which numbers each variable's group, they are those of the groups.
        """
        if not self.variance:
            return None
        groups = np.arange(self.count) if groups is None else groups
        shares, size = self.coefficients**2 / self.variance, int(groups.max()) + 1
        members = groups[self.terms.variables]
        members = np.sort(np.where(self.terms.powers > 0, members, members[:, :1]), axis=1)
        alone, new = members[:, 0] == members[:, -1], np.diff(members, prepend=-1) > 0
        first = _sums(members[alone, 0], shares[alone], size)
        return first, _sums(members[new], np.repeat(shares, new.sum(axis=1)), size)

    def explained_by(self, directions: Array) -> Array:
        """Return Var(E[Y|X]) / Var(Y) for each X = u·ξ, with u a unit column of `directions`.

        For Hermite terms of degree n, E[ψ_k|X] = √(n! / k!) u^k ψ_n(X), by multi-index k.
        """
        terms, degrees = self.terms, self.terms.powers.sum(axis=1)
        factorials = np.cumprod(np.r_[1.0, 1 : terms.degree + 1])
        weights = self.coefficients * np.sqrt(
            factorials[degrees] / factorials[terms.powers].prod(1)
        )
        explained = np.zeros(directions.shape[1])
        for degree in np.unique(degrees):
            which = np.flatnonzero(degrees == degree)
            factors = np.repeat(terms.variables[which], terms.powers[which].ravel())
            total = np.zeros(len(explained))
            for start in range(0, len(which), 64):
                rows = factors.reshape(-1, degree)[start : start + 64]
                total += weights[which[start : start + 64]] @ directions[rows.T].prod(axis=0)
            explained += total**2
        return explained / self.variance

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return a Hermite expansion as arrays to store."""
        scalars = np.array([self.count, self.mean, self.loo_error])
        return {"scalars": scalars, "coefficients": self.coefficients, **vars(self.terms)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Return the expansion that `to_arrays` stored."""
        count, mean, loo_error = arrays["scalars"].tolist()
        terms = Terms(arrays["variables"], arrays["powers"])
        return cls(int(count), mean, terms, arrays["coefficients"], loo_error)


def _sums(groups: Indices, values: Array, count: int) -> Array:
    return np.bincount(groups, values, count).astype(float)
