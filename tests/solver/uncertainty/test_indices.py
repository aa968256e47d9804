import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestRegressor

from damtwin.solver.uncertainty import advice, forest
from damtwin.solver.uncertainty.chaos import Chaos, univariate
from damtwin.solver.uncertainty.fields import Covariance, RandomField, decompose, independent
from damtwin.solver.uncertainty.indices import Attribution, agreement, spearman
from damtwin.solver.uncertainty.sampling import Runner
from damtwin.solver.uncertainty.surrogates import Design, Output

INPUTS = np.random.default_rng(0).normal(size=(150, 6))
VALUES = INPUTS @ [3, -2, 1, 0, 0, 0]
LINE = np.arange(20.0)[:, None]


def test_rank_correlation_is_that_of_scipy():
    expected = [stats.spearmanr(column, VALUES).statistic for column in INPUTS.T]
    assert spearman(INPUTS, np.exp(VALUES)[:, None])[0] == pytest.approx(expected)


def test_forest_importance_is_that_of_shuffling_each_input_in_scikit_learns_forest():
    values, generator = VALUES / VALUES.std(), np.random.default_rng(1)
    grown = RandomForestRegressor(300, min_samples_split=6, max_features=1 / 3, random_state=0)
    grown.fit(INPUTS, values)
    expected = np.zeros(6)
    for tree, drawn in zip(grown.estimators_, grown.estimators_samples_, strict=True):
        unseen, truth = np.delete(INPUTS, drawn, 0), np.delete(values, drawn)
        for column, chosen in enumerate(np.eye(6, dtype=bool)):
            shuffled = np.where(chosen, generator.permutation(unseen), unseen)
            plain, worse = (((tree.predict(x) - truth) ** 2).mean() for x in (unseen, shuffled))
            expected[column] += (worse - plain) / 300
    # The highest importance of a few hundred random trees has a scatter of about 3%.
    assert forest.importance(INPUTS, VALUES, 0, Runner()) == pytest.approx(
        expected, rel=0.1, abs=0.02
    )


def test_agreement_allows_for_a_power_law():
    x = np.linspace(0, 1, 50)
    assert agreement(x, 2 * x**0.5 + 1) == pytest.approx(1, abs=1e-3)
    assert agreement(x, np.arange(50) % 2) < 0.1


def test_in_a_correlated_field_an_index_is_the_squared_correlation_with_a_linear_output():
    covariance, slopes = Covariance((4,), "exponential"), np.cos(LINE[:, 0] / 5)
    field, matrix = RandomField(decompose(LINE, covariance), 0.1), covariance.between(LINE, LINE)
    chaos = Chaos(20, 0, univariate(np.arange(20), 1), slopes @ field.basis, 0)
    first, total = Attribution(field, np.arange(20), 20, np.ones(20))(chaos)
    assert first == pytest.approx((matrix @ slopes) ** 2 / (slopes @ matrix @ slopes), abs=1e-6)
    assert np.isnan(total).all()
    volumes = np.r_[1.0:6, np.zeros(15)]
    group = Attribution(field, np.where(volumes, 0, -1), 1, volumes)(chaos)[0]
    expected = (volumes @ matrix @ slopes) ** 2 / (volumes @ matrix @ volumes) / chaos.variance
    assert group == pytest.approx(expected, abs=1e-6)


def test_a_surrogate_that_only_memorises_is_poor():
    points = np.random.default_rng(0).normal(size=(60, 500))
    output = Output("effective_mass", 0, points.sum(axis=1), sampling_error=0)
    fit = Design(points, 40, 20).fit(output)
    assert fit.quality == "poor"
    assert fit.moments == pytest.approx((output.values.mean(), output.values.std(ddof=1)))


def test_regions_follow_the_mass_of_the_map_and_never_overlap():
    importance = np.zeros(20)
    importance[[2, 3, 4, 15]] = 0.2, 0.2, 0.2, 0.4
    found = [(centre, cells.tolist()) for centre, cells in advice.regions(LINE, importance, 1)]
    assert found == [(3, [2, 3, 4]), (15, [14, 15, 16])]


def test_the_next_sensor_goes_where_the_present_ones_tell_least():
    field, targets = RandomField(independent(20), 0.1), np.zeros((1, 20))
    targets[0, [2, 10]] = 0.8, 0.6
    fresh = list(advice.placements(field, targets, np.zeros((0, 20)), LINE, 1))
    assert fresh == [(2, pytest.approx(0.64 / 1.1)), (10, pytest.approx(0.36 / 1.1))]
    assert next(advice.placements(field, targets, np.eye(20)[[2]], LINE, 1))[0] == 10
