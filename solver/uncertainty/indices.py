"""How much each element, and each group of elements, matters to an output."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from damtwin.solver.mesh.elements import Array, Indices
from damtwin.solver.uncertainty.chaos import Chaos
from damtwin.solver.uncertainty.fields import RandomField


@dataclass(frozen=True, eq=False)
class Attribution:
    """Shares out an expansion's variance among elements, or among `groups` of them.

    With independent elements these are Sobol's first-order and total indices. In a correlated
    field the first is Var(E[Y|X]) / Var(Y), where X is the element's Gaussian value or the group's
    mean by volume. These overlap, so they sum to more than 1, and there is no total index.
    """

    field: RandomField
    groups: Indices
    """The group of each element, from 0 to `count` - 1, or -1 for none."""
    count: int
    volumes: Array

    def __call__(self, chaos: Chaos) -> tuple[Array, Array]:
        """Return the first-order and total index of each group; NaN where there is none."""
        missing = np.full(self.count, np.nan)
        if not self.field.is_independent:
            return chaos.explained_by(self._directions) if chaos.variance else missing, missing
        found = chaos.sobol(self.groups + 1)
        if found is None:
            return missing, missing
        first, total = (np.pad(each[1:], (0, self.count + 1 - len(each))) for each in found)
        return first, total

    @cached_property
    def _directions(self) -> Array:
        members = np.flatnonzero(self.groups >= 0)
        entries = (self.volumes[members], (self.groups[members], members))
        means = sparse.csr_array(entries, shape=(self.count, len(self.groups))) @ self.field.basis
        lengths = np.maximum(np.linalg.norm(means, axis=1), np.finfo(float).tiny)
        return np.ascontiguousarray(means.T / lengths, dtype=np.float32)


def spearman(inputs: Array, outputs: Array) -> Array:
    """Return the rank correlations (outputs, inputs) of columns that have no ties."""
    first, second = (
        each.argsort(axis=0).argsort(axis=0) - (len(each) - 1) / 2 for each in (inputs, outputs)
    )
    return np.asarray(second.T @ first / (first[:, 0] @ first[:, 0]))


def agreement(importance: Array, other: Array) -> float:
    """Return the R² of the best fit of `other` by a x^b + c, where x is `importance`."""
    if not (importance.max() > 0 and np.ptp(importance) and np.ptp(other)):
        return 0
    scaled = np.maximum(importance, 0) / importance.max()
    powers = np.geomspace(0.05, 5, 101)
    return float(max(np.corrcoef(scaled**power, other)[0, 1] ** 2 for power in powers))
