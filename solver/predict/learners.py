"""Train the LSTM in torch and the comparators in scikit-learn, and keep only their arrays."""

import warnings
from collections.abc import Callable

import numpy as np

from damtwin.solver.errors import ModelError
from damtwin.solver.predict.factors import CUBIC, SEASON
from damtwin.solver.predict.learned import Learned, Weights, inputs
from damtwin.solver.predict.loads import Array
from damtwin.solver.predict.record import Record

_HIDDEN = 32
_EPOCHS = 150
_BATCH = 100
_MOST_FOR_KERNELS = 600


def learn(kind: str, record: Record, seed: int) -> Learned:
    """Train a learner on the eleven HST factors; on eight if the level is of no use."""
    record = record.thinned(_MOST_FOR_KERNELS) if kind in ("svm", "gp") else record.thinned()
    terms = (CUBIC if "level" in record.usable else ()) + SEASON
    first, last = map(int, record.times[[0, -1]])
    dates = (first, *(time for time in record.interventions if first < time <= last))
    raw = inputs(kind, terms, dates, record.factors, record.frame)
    known = np.isfinite(raw).all(axis=(1, 2))
    if known.sum() < 5:
        raise ModelError(f"Only {known.sum()} readings have the level history that {kind} needs.")
    table = np.column_stack([raw[known, -1], record.values[known]])
    centre, spread = table.mean(axis=0), np.where(np.ptp(table, axis=0), table.std(axis=0), 1)
    sequences = (raw[known] - centre[:-1]) / spread[:-1]
    weights = TRAINERS[kind](sequences, (table[:, -1] - centre[-1]) / spread[-1], seed)
    weights = {name: np.array(value, np.float64, ndmin=1) for name, value in weights.items()}
    return Learned(kind, terms, dates, np.array([centre, spread]), weights)


def _lstm(sequences: Array, targets: Array, seed: int) -> Weights:
    import torch

    x, y = torch.tensor(sequences).float(), torch.tensor(targets).float()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        cells = torch.nn.LSTM(x.shape[2], _HIDDEN, batch_first=True)
        head = torch.nn.Linear(_HIDDEN, 1)
        orders = [torch.randperm(len(y)) for _ in range(_EPOCHS)]
    adam = torch.optim.Adam([*cells.parameters(), *head.parameters()], lr=3e-3, weight_decay=1e-3)
    for order in orders:
        squared = 0.0
        for batch in torch.split(order, _BATCH):
            loss = (head(cells(x[batch])[0][:, -1])[:, 0] - y[batch]).square().mean()
            adam.zero_grad()
            torch.autograd.backward(loss)
            adam.step()
            squared += loss.item() * len(batch) / len(y)
        if squared**0.5 < 1e-5:
            break
    state = {
        name: value.numpy() for name, value in (cells.state_dict() | head.state_dict()).items()
    }
    return {
        "input": state["weight_ih_l0"],
        "recurrent": state["weight_hh_l0"],
        "bias": state["bias_ih_l0"] + state["bias_hh_l0"],
        "output": state["weight"][0],
        "offset": state["bias"],
    }


def _network(sequences: Array, targets: Array, seed: int) -> Weights:
    from sklearn.neural_network import MLPRegressor

    network = MLPRegressor(
        hidden_layer_sizes=16, activation="tanh", solver="lbfgs", alpha=1.0, random_state=seed
    )
    with warnings.catch_warnings(action="ignore"):  # Stopping at the iteration limit is intended.
        network.fit(sequences[:, -1], targets)
    (inner, outer), (bias, offset) = network.coefs_, network.intercepts_
    return {"input": inner, "bias": bias, "output": outer[:, 0], "offset": offset}


def _svm(sequences: Array, targets: Array, seed: int) -> Weights:
    """Differential evolution, a genetic search, tunes C, the kernel and the tube on later data."""
    from scipy.optimize import differential_evolution
    from sklearn.svm import SVR

    points, split = sequences[:, -1], len(targets) * 3 // 4

    def machine(genes: Array) -> SVR:
        return SVR(C=10 ** genes[0], gamma=10 ** genes[1], epsilon=10 ** genes[2])

    def misfit(genes: Array) -> float:
        fitted = machine(genes).fit(points[:split], targets[:split])
        return float(np.mean((fitted.predict(points[split:]) - targets[split:]) ** 2))

    bounds = [(-1, 2), (-3, 0), (-2, -0.5)]
    search = differential_evolution(misfit, bounds, popsize=4, maxiter=6, polish=False, seed=seed)
    best = machine(search.x).fit(points, targets)
    return {
        "centres": best.support_vectors_,
        "length": (2 * best.gamma) ** -0.5,
        "output": best.dual_coef_[0],
        "offset": best.intercept_,
    }


def _gaussian_process(sequences: Array, targets: Array, seed: int) -> Weights:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, WhiteKernel

    process = GaussianProcessRegressor(1.0 * RBF(5.0) + WhiteKernel(0.05), random_state=seed)
    with warnings.catch_warnings(action="ignore"):  # A parameter may well end on its bound.
        process.fit(sequences[:, -1], targets)
    signal = process.kernel_.k1
    return {
        "centres": sequences[:, -1],
        "length": signal.k2.length_scale,
        "output": signal.k1.constant_value * process.alpha_,
        "offset": np.zeros(1),
    }


def _trees(sequences: Array, targets: Array, seed: int) -> Weights:
    from sklearn.ensemble import GradientBoostingRegressor

    boosted = GradientBoostingRegressor(
        n_estimators=200, learning_rate=0.05, subsample=0.7, random_state=seed
    ).fit(sequences[:, -1], targets)
    trees = [stage.tree_ for stage in boosted.estimators_[:, 0]]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    links = []
    for tree, root in zip(trees, roots, strict=True):
        children = np.array([tree.children_left, tree.children_right])
        children = np.where(children < 0, np.arange(tree.node_count), children)
        links.append(np.vstack([np.maximum(tree.feature, 0), root + children]))
    return {
        "roots": roots,
        "links": np.hstack(links),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "output": boosted.learning_rate * np.concatenate([tree.value[:, 0, 0] for tree in trees]),
        "offset": boosted.init_.constant_[0],
    }


TRAINERS: dict[str, Callable[[Array, Array, int], Weights]] = {
    "lstm": _lstm,
    "bp": _network,
    "svm": _svm,
    "gp": _gaussian_process,
    "trees": _trees,
}
