"""Storing the surrogates, and asking them without solving again."""

from collections.abc import Sequence

import numpy as np

from damtwin.events.blobs import from_arrays, to_arrays
from damtwin.solver.uncertainty.chaos import Chaos
from damtwin.solver.uncertainty.surrogates import Surrogate
from damtwin.twin.progress import Progress
from damtwin.twin.queries.sensitivity import SurrogateQuery, number_of
from damtwin.twin.requests import Answer
from damtwin.twin.view import View


def to_blob(fits: Sequence[Surrogate]) -> bytes:
    """Return each expansion with the values that it was fitted to."""
    return from_arrays(
        {
            f"{number}.{part}": array
            for number, fit in enumerate(fits)
            for part, array in (fit.chaos.to_arrays() | {"values": fit.output.values}).items()
        }
    )


def statistics(view: View, query: SurrogateQuery, progress: Progress) -> Answer:
    """Return a response's distribution: from its samples, unless its surrogate is good."""
    position, study = query.find(view)
    number = number_of(study, query.response)
    response, prefix = study.responses[number], f"{number}."
    arrays = to_arrays(view.blob(study.blobs[1])).items()
    parts = {name.removeprefix(prefix): each for name, each in arrays if name.startswith(prefix)}
    probabilities, is_good = np.array(query.quantile), response.quality == "good"
    if is_good:
        values = Chaos.from_arrays(parts).quantiles(probabilities)
    else:
        values = np.quantile(parts["values"], probabilities)
    quantiles = zip(query.quantile, values.tolist(), strict=True)
    return {
        "study": position,
        "outdated": study.model_version != view.state.model.version,
        **response.model_dump(include={"name", "unit", "mean", "std", "quality"}),
        "variance": response.std**2,
        "source": "surrogate" if is_good else f"{len(parts['values'])} samples",
        "quantiles": [{"probability": level, "value": value} for level, value in quantiles],
    }
