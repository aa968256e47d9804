"""The hybrid's values at a point without a sensor."""

import numpy as np

from damtwin.solver.errors import ModelError
from damtwin.solver.predict.loads import Array


def transfer(point: Array, computed: Array, expected: Array, distances: Array) -> Array:
    """Return the change at a point since the first time, from its FE response and nearby sensors.

    `point` is the FE response there, water and thermal together, at some times. `computed` and
    `expected` have a row per sensor of the same kind, unit and direction: its FE response and its
    prediction. What the FE model misses at each sensor is scaled by how much the point moves
    relative to that sensor, and weighted by inverse squared distance. Sensors that move far less
    than the point count for less, since scaling them up would magnify their errors.
    """
    known = np.isfinite(point) & np.isfinite(computed + expected).all(axis=0)
    if not known.any() or not distances.size:
        raise ModelError("A point without a sensor needs a nearby sensor that has predictions.")
    first = int(np.argmax(known))
    point, computed, expected = (
        series - series[..., [first]] for series in (point, computed, expected)
    )
    size = np.sum(computed[:, known] ** 2, axis=1)
    overlap = computed[:, known] @ point[known]
    weights = 1 / np.maximum(distances, 1e-6) ** 2
    total = weights @ size
    return np.asarray(point + (weights * overlap) @ (expected - computed) / (total or 1))
