"""Sparse expansions from values alone, with a hyperbolic truncation and an adaptive degree."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations, combinations_with_replacement, permutations
from math import comb
from operator import add

import numpy as np

from damtwin.solver.mesh.elements import Array, Indices
from damtwin.solver.uncertainty.chaos import Chaos, Family, Terms, deviation_of
from damtwin.solver.uncertainty.lars import Regressors, select

_MOST_VARIABLES = 600
_WHOLE_SET = 1000
_NEW_CANDIDATES = 400


def hyperbolic(variables: Indices, degree: int, q: float, most: int | None = None) -> Terms:
    """Return the terms whose powers have a q-norm of `degree` at most.

    Each pattern of powers takes only as many of the first `variables` as give `most` terms.
    """
    parts = []
    for orders in _patterns(len(variables), degree, q):
        size, width = len(variables), len(orders[0])
        while most and size > width and comb(size, width) * len(orders) > most:
            size -= 1
        chosen = np.sort(list(combinations(variables[:size].tolist(), width)), axis=1)
        parts.append(Terms(np.repeat(chosen, len(orders), 0), np.tile(orders, (len(chosen), 1))))
    return reduce(add, parts)


@dataclass(frozen=True, eq=False)
class Regression:
    """Fits outputs that were sampled at the same `points`, (samples, variables)."""

    points: Array
    family: Family = "hermite"
    degrees: range = range(2, 6)
    q: float = 0.75

    def fit(self, values: Array) -> Chaos:
        """Return the expansion of least error.

        Where a degree has too many candidates, the terms found so far are joined by those in the
        variables that matter most. The degree rises until the error has twice failed to fall, or
        once with candidates so chosen.
        """
        count = self.points.shape[1]
        if not deviation_of(values):
            return Chaos.constant(count, float(values.mean()))
        best, failures = self._select(*self._start(values), values), 0
        for degree in self.degrees[1:]:
            is_whole = _size(count, degree, self.q) <= _WHOLE_SET
            terms = (
                hyperbolic(np.arange(count), degree, self.q)
                if is_whole
                else self._grown(best, degree)
            )
            found = self._select(terms, self._regressors(terms), values)
            failures = 0 if found.loo_error < 0.9 * best.loo_error else failures + 1
            best = min(best, found, key=lambda chaos: chaos.loo_error)
            if failures > is_whole:
                break
        return best

    def _start(self, values: Array) -> tuple[Terms, Regressors]:
        if self.points.shape[1] <= _MOST_VARIABLES:
            return self._shared
        ranked = np.argsort(-np.abs((values - values.mean()) @ self.points))
        terms = hyperbolic(ranked[:_MOST_VARIABLES], self.degrees[0], self.q)
        return terms, self._regressors(terms)

    @cached_property
    def _shared(self) -> tuple[Terms, Regressors]:
        terms = hyperbolic(np.arange(self.points.shape[1]), self.degrees[0], self.q)
        return terms, self._regressors(terms)

    def _grown(self, chaos: Chaos, degree: int) -> Terms:
        """Rank variables by their variance: screening on the residual would flatter the error."""
        used = chaos.terms.powers > 0
        weights = np.repeat(chaos.coefficients**2, used.sum(axis=1))
        ranked = np.argsort(-np.bincount(chaos.terms.variables[used], weights, chaos.count))
        share = _NEW_CANDIDATES * 2 // len(list(_patterns(chaos.count, degree, self.q)))
        terms = chaos.terms + hyperbolic(ranked[:_MOST_VARIABLES], degree, self.q, share)
        return terms[np.unique(np.hstack([terms.variables, terms.powers]), True, axis=0)[1]]

    def _regressors(self, terms: Terms) -> Regressors:
        return Regressors.of(terms.at(self.points, self.family))

    def _select(self, terms: Terms, regressors: Regressors, values: Array) -> Chaos:
        active, mean, coefficients, error = select(regressors, values)
        return Chaos(self.points.shape[1], mean, terms[active], coefficients, error, self.family)


def _patterns(variables: int, degree: int, q: float) -> Iterator[list[tuple[int, ...]]]:
    """Yield each admissible set of powers, in all its orders."""
    for width in range(1, min(variables, int(degree**q + 1e-9)) + 1):
        for powers in combinations_with_replacement(range(1, degree + 1), width):
            if sum(power**q for power in powers) <= degree**q + 1e-9:
                yield sorted(set(permutations(powers)))


def _size(variables: int, degree: int, q: float) -> int:
    return sum(
        comb(variables, len(each[0])) * len(each) for each in _patterns(variables, degree, q)
    )
