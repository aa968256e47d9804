"""The vectors were made with ADTK 0.6.2's PersistAD."""

import numpy as np
import pytest

from damtwin.solver.errors import ModelError
from damtwin.solver.persist import Persist
from damtwin.solver.predict.loads import DAY

ROW = np.arange(40)
BASE = (7 * ROW**2 + 3 * ROW) % 11.0
SPIKE, STEP = BASE + 100 * (ROW == 20), BASE + 100 * (ROW >= 20)
GAP, MOVED = np.where(ROW == 10, np.nan, BASE), ROW + 99 * (ROW >= 20)
THREE_DAYS = Persist(3 * DAY, duration=True)


@pytest.mark.parametrize(
    ("days", "values", "test", "threshold", "flagged", "missing"),
    [
        (ROW, BASE, Persist(), 27, [], [0]),
        (ROW, SPIKE, Persist(), 27, [20, 21], [0]),
        (ROW, SPIKE, Persist(side=1), 27, [20], [0]),
        (ROW, SPIKE, Persist(side=-1), 27, [21], [0]),
        (ROW, SPIKE, Persist(2), 18.625, [20, 21, 22], [0, 1]),
        (ROW, SPIKE, Persist(3), 15, [20], [0, 1, 2]),
        (ROW, SPIKE, Persist(3, aggregate="mean"), 16.6667, [20, 21, 22, 23], [0, 1, 2]),
        (ROW, STEP, Persist(), 27, [20], [0]),
        (ROW, STEP, Persist(5), 21, [20, 21, 22], [0, 1, 2, 3, 4]),
        (ROW, np.where(ROW == 19, np.nan, STEP), Persist(), 27, [], [0, 19, 20]),
        (ROW, GAP, Persist(3), 11, [], [0, 1, 2, 10, 11, 12, 13]),
        (ROW, GAP, Persist(3, fewest=1), 14, [], [0, 10]),
        (ROW, GAP, THREE_DAYS, 14, [], [0, 10]),
        (ROW, BASE + 2 * np.maximum(ROW - 20, 0), Persist(), 27, [], [0]),
        (ROW, BASE[np.minimum(ROW, 19)], Persist(), 20, [], [0]),
        (ROW, 0.01 * (ROW >= 20), Persist(), 0, [20], [0]),
        (MOVED, BASE + MOVED, Persist(), 25, [20], [0]),
        (MOVED, BASE + MOVED, THREE_DAYS, 21, [], [0, 20]),
    ],
)
def test_it_matches_the_published_detector(days, values, test, threshold, flagged, missing):
    fitted = test.threshold(days * DAY, values)
    assert fitted == pytest.approx(threshold, abs=1e-4)
    assert np.flatnonzero(test.flags(days * DAY, values, fitted)).tolist() == flagged
    assert np.flatnonzero(np.isnan(test.changes(days * DAY, values))).tolist() == missing


def test_a_series_without_a_whole_window_cannot_train_it():
    with pytest.raises(ModelError, match="longer series"):
        Persist(3).threshold(ROW[:3], BASE[:3])
