"""Expected values for stored readings."""

import numpy as np

from damtwin.twin.readings.series import Array, Series
from damtwin.twin.view import View


def ahead(view: View, sensor: str, series: Series) -> Array:
    """Return expected, low and high, one reading ahead, with shape (3, readings)."""
    return np.full((3, len(series)), np.nan)
