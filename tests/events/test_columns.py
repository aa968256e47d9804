import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from damtwin.events.columns import pack, unpack

ROWS = st.sampled_from([1, 20, 127, 128, 300])


@given(ROWS.flatmap(lambda rows: arrays(np.int64, (4, rows))))
def test_any_bits_come_back(columns):
    assert np.array_equal(unpack(pack(columns)), columns)


@given(arrays(np.float64, 200, elements=st.floats().map(lambda x: round(x, 3)), fill=st.just(1.5)))
def test_decimals_come_back_with_their_sign_of_zero_and_nan(values):
    columns = np.stack([values.view(np.int64), np.arange(200)])
    assert np.array_equal(unpack(pack(columns)), columns)


@pytest.mark.parametrize("step", [127, 128, -128, -129, 2**15, 2**31, -(2**31) - 1])
def test_differences_at_the_edge_of_a_width_come_back(step):
    columns = np.stack([np.zeros(200, np.int64), step * np.arange(200)])
    assert np.array_equal(unpack(pack(columns)), columns)


def test_three_decimal_hourly_readings_take_a_few_bytes():
    values = np.random.default_rng(0).normal(100, 1, 5000).round(3)
    columns = np.stack([values.view(np.int64), 3_600_000_000 * np.arange(5000)])
    assert len(pack(columns)) < 3 * 5000
