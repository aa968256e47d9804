"""Breiman's importance: how much a forest's out-of-bag error rises when an input is shuffled."""

import numpy as np

from damtwin.solver.mesh.elements import Array
from damtwin.solver.uncertainty.sampling import Runner

TREES = 500
_TREES_AT_ONCE = 10


def importance(inputs: Array, values: Array, seed: int, runner: Runner) -> Array:
    """Return each input's rise in mean squared error, over the variance of `values`."""
    data = (inputs.astype(np.float32), (values - values.mean()) / values.std())
    seeds = [(seed, start) for start in range(0, TREES, _TREES_AT_ONCE)]
    return np.asarray(sum(runner.map(_grove, data, seeds)) / TREES)


def _grove(data: tuple[Array, Array], seed: tuple[int, int]) -> Array:
    generator = np.random.default_rng(seed)
    return np.asarray(sum(_tree(*data, generator) for _ in range(_TREES_AT_ONCE)))


def _tree(inputs: Array, values: Array, generator: np.random.Generator) -> Array:
    """Grow one tree on a third of the inputs at each split, and return its rises in error."""
    from sklearn.tree import DecisionTreeRegressor

    count = len(values)
    drawn = np.bincount(generator.integers(count, size=count), minlength=count)
    tree = DecisionTreeRegressor(
        min_samples_split=6, max_features=1 / 3, random_state=generator.integers(1 << 31)
    ).fit(inputs, values, sample_weight=drawn)
    unseen, truth = inputs[drawn == 0], values[drawn == 0]
    if not len(unseen) or tree.get_depth() == 0:
        return np.zeros(inputs.shape[1])
    # Shuffling an input can move only the samples whose path tests it.
    rows, nodes = tree.decision_path(unseen).nonzero()
    tests = np.unique(np.column_stack([rows, tree.tree_.feature[nodes]]), axis=0)
    rows, columns = tests[tests[:, 1] >= 0].T
    shuffled = unseen[rows]
    shuffled[np.arange(len(rows)), columns] = generator.permuted(unseen, axis=0)[rows, columns]
    plain = (tree.predict(unseen) - truth) ** 2
    rises = (tree.predict(shuffled, check_input=False) - truth[rows]) ** 2 - plain[rows]
    return np.bincount(columns, rises, inputs.shape[1]) / len(unseen)
