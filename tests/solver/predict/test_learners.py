import numpy as np
import pytest
import torch
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from damtwin.solver.predict.learned import EVALUATORS
from damtwin.solver.predict.learners import TRAINERS
from damtwin.solver.predict.transfer import transfer

SEQUENCES = np.random.default_rng(0).normal(size=(90, 4, 3))
TARGETS = np.sin(SEQUENCES[:, -1, 0]) + SEQUENCES[:, -2, 1] / 5


def remember(monkeypatch, owner, method):
    """Collect the objects on which the trainer calls a library's method."""
    seen, original = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *args: seen.append(args[0]) or original(*args))
    return seen


@pytest.mark.parametrize(
    ("kind", "library"),
    [
        ("bp", MLPRegressor),
        ("svm", SVR),
        ("gp", GaussianProcessRegressor),
        ("trees", GradientBoostingRegressor),
    ],
)
def test_exported_arrays_predict_as_the_library_does(kind, library, monkeypatch):
    trained = remember(monkeypatch, library, "fit")
    weights = TRAINERS[kind](SEQUENCES[:60], TARGETS[:60], 0)
    theirs = trained[-1].predict(SEQUENCES[:, -1])
    assert EVALUATORS[kind](weights, SEQUENCES) == pytest.approx(theirs, abs=1e-8)


def test_the_exported_lstm_predicts_as_torch_does_and_repeats_with_its_seed(monkeypatch):
    cells, head = (
        remember(monkeypatch, part, "forward") for part in (torch.nn.LSTM, torch.nn.Linear)
    )
    weights, again = (TRAINERS["lstm"](SEQUENCES[:60], TARGETS[:60], 3) for _ in range(2))
    theirs = head[0](cells[0](torch.tensor(SEQUENCES).float())[0][:, -1]).detach().numpy()
    # torch works in single precision.
    assert EVALUATORS["lstm"](weights, SEQUENCES) == pytest.approx(theirs[:, 0], abs=1e-5)
    np.testing.assert_array_equal(weights["recurrent"], again["recurrent"])


def test_a_point_without_a_sensor_inherits_its_share_of_what_the_model_misses():
    days = np.arange(200)
    computed, missed = np.sin(days / 20), 0.25 * np.sin(days / 20) + days / 500
    sizes, zeros = np.array([[10.0], [4.0]]), np.array([[7.0], [-3.0]])
    expected = sizes * (computed + missed) + zeros
    values = transfer(6 * computed, sizes * computed, expected, np.array([5.0, 20.0]))
    assert values == pytest.approx(6 * (computed + missed))
