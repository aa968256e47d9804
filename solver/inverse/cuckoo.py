"""Cuckoo search: a global search by Levy flights, a whole population at a time."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

NESTS = 25
_DISCOVERY = 0.25
_TAIL = 1.5


def cuckoo_search(
    cost: Callable[[Array], Array],
    low: Array,
    high: Array,
    evaluations: int,
    random: np.random.Generator,
) -> Array:
    """Return the cheapest point found in a box. `cost` maps (nests, unknowns) to (nests,).

    Generations alternate between a Levy flight from each nest and the rebuilding of discovered
    nests from the difference of two others. A nest moves only to a better place.
    """
    nests = random.uniform(low, high, (NESTS, len(low)))
    costs = cost(nests)
    for generation in range(evaluations // NESTS - 1):
        if generation % 2:
            apart = random.permutation(nests) - random.permutation(nests)
            steps = random.random((NESTS, 1)) * apart * (random.random(nests.shape) > _DISCOVERY)
        else:
            steps = 0.1 * _levy(nests.shape, random) * (nests - nests[costs.argmin()])
        trials = np.clip(nests + steps, low, high)
        trial_costs = cost(trials)
        better = trial_costs < costs
        nests[better], costs[better] = trials[better], trial_costs[better]
    return np.asarray(nests[costs.argmin()])


def _levy(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Return heavy-tailed steps by Mantegna's ratio of two normal variables."""
    above = math.gamma(1 + _TAIL) * math.sin(math.pi * _TAIL / 2)
    below = math.gamma((1 + _TAIL) / 2) * _TAIL * 2 ** ((_TAIL - 1) / 2)
    ratio = above / below / np.abs(random.standard_normal(shape))
    return np.asarray(random.standard_normal(shape) * ratio ** (1 / _TAIL))
