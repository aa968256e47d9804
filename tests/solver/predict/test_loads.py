import numpy as np
import pytest

from damtwin.solver.errors import ModelError
from damtwin.solver.predict.loads import DAY, YEAR, History, Series

HOUR = DAY // 24


def test_a_delayed_step_reaches_63_percent_after_its_time_constant():
    days = np.arange(500) * DAY
    step = Series(days, days >= 400 * DAY)
    delayed = History(step, np.array([412 * DAY]), 3 * DAY, amounts=False).delayed(12)
    assert delayed == pytest.approx(1 - np.exp(-1))


def test_a_delayed_wave_has_the_gain_and_lag_of_theory_on_uneven_times():
    times = np.sort(np.random.default_rng(0).integers(0, 3 * YEAR, 20_000))
    omega, tau, late = 2 * np.pi / YEAR, 30 * DAY, times[times > 2 * YEAR]
    delayed = History(Series(times, np.sin(omega * times)), late, DAY, amounts=False).delayed(30)
    exact = np.sin(omega * late - np.arctan(omega * tau)) / np.hypot(1, omega * tau)
    # Holding each reading delays the wave by the mean spacing, 1.3 hours, or 1e-3 radians.
    assert delayed == pytest.approx(exact, abs=2e-3)


@pytest.mark.parametrize("spacing", [DAY, HOUR])
def test_rain_is_summed_whatever_the_gauge_s_interval(spacing):
    times = np.arange(0, 400 * DAY, spacing) + spacing // 2
    rain = Series(times, np.full(times.size, 6 * spacing / DAY))
    assert History(rain, np.array([399 * DAY]), 3 * DAY, True).delayed(5) == pytest.approx(6)


def test_a_long_gap_makes_a_delayed_load_unknown_until_it_is_forgotten():
    days = np.delete(np.arange(600), slice(400, 430)) * DAY
    history = History(Series(days, np.ones(570)), np.array([431, 460]) * DAY, 3 * DAY, False)
    assert history.delayed(12) == pytest.approx([np.nan, 1], nan_ok=True)


@pytest.mark.parametrize(("times", "message"), [([2, 1], "out of order"), ([1], "pair them")])
def test_a_malformed_series_is_refused(times, message):
    with pytest.raises(ModelError, match=message):
        Series(times, [0.0, 0.0])
