import numpy as np
import pytest
from scipy import optimize, special

from damtwin.solver.errors import ModelError
from damtwin.solver.uncertainty import fields
from damtwin.solver.uncertainty.fields import Covariance, RandomField

POINTS = np.random.default_rng(1).uniform(0, 100, (400, 3))


@pytest.mark.parametrize(("kind", "power"), [("squared_exponential", 2), ("exponential", 1)])
def test_the_decomposition_gives_back_the_correlation_with_a_length_per_axis(kind, power):
    lengths = (200, 50, 30)
    distance = np.linalg.norm((POINTS[:, None] - POINTS) / lengths, axis=2)
    factor = fields.decompose(POINTS, Covariance(lengths, kind))
    assert np.abs(factor @ factor.T - np.exp(-(distance**power))).max() < 1e-7


def test_karhunen_loeve_has_the_eigenvalues_of_the_exponential_kernel():
    """On (-1, 1) with unit length they are 2 / (1 + w²), where w tan w = 1 or w = -tan w."""
    line = (np.arange(400)[:, None] + 0.5) / 200 - 1
    basis = fields.karhunen_loeve(line, Covariance((1,), "exponential"), share=1, most=40)
    even = optimize.brentq(lambda w: w * np.tan(w) - 1, 0, 1.5)
    odd = optimize.brentq(lambda w: w + np.tan(w), 1.6, 3.1)
    assert basis.shape == (400, 40)
    expected = [2 / (1 + w**2) for w in (even, odd)]
    assert (basis**2).sum(axis=0)[:2] / 200 == pytest.approx(expected, rel=1e-3)


def test_truncation_leaves_every_point_its_share_of_the_variance():
    basis = fields.karhunen_loeve(POINTS, Covariance((60,)), share=0.95)
    assert (basis**2).sum(axis=1).min() >= 0.95 > (basis[:, :-1] ** 2).sum(axis=1).min()
    assert basis.shape[1] < 80


@pytest.mark.parametrize("distribution", ["lognormal", "gaussian"])
def test_a_field_has_its_mean_variation_and_gradient(distribution):
    field = RandomField(fields.decompose(POINTS[:20], Covariance((50,))), 0.15, distribution)
    variables = fields.latin_hypercube(20_000, field.variables, np.random.default_rng(0))
    drawn = field.multipliers(variables)
    assert drawn.mean(axis=0) == pytest.approx(1, abs=1e-3)
    assert drawn.std(axis=0) == pytest.approx(0.15, rel=0.02)
    moved = field.multipliers(variables[0] + 1e-6 * np.eye(field.variables))
    slopes = (moved - drawn[0]).sum(axis=1) / 1e-6
    assert field.pull_back(drawn[0], np.ones(20)) == pytest.approx(slopes, abs=1e-5)


def test_a_gaussian_field_that_turns_negative_is_refused():
    with pytest.raises(ModelError, match="lognormal"):
        RandomField(fields.independent(2), 0.4, "gaussian").multipliers(np.array([0, -3.0]))


def test_a_latin_hypercube_fills_each_slice_once_and_follows_its_seed():
    first, second = (fields.latin_hypercube(50, 3, np.random.default_rng(4)) for _ in range(2))
    assert (np.arange(50) == np.sort((special.ndtr(first) * 50).astype(int), axis=0).T).all()
    assert (first == second).all()
