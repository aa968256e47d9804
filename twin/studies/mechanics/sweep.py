"""A what-if over a range of levels, and the level at which each margin runs out."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

import numpy as np

from damtwin.twin.errors import Refused
from damtwin.twin.physics import refusing
from damtwin.twin.progress import Progress
from damtwin.twin.requests import Answer
from damtwin.twin.rules.scenarios import Sweep
from damtwin.twin.studies.mechanics.case import case_of
from damtwin.twin.studies.mechanics.responses import respond
from damtwin.twin.studies.mechanics.whatif import context, outcome
from damtwin.twin.studies.model import current
from damtwin.twin.view import View

_PRECISION_M = 0.005
Margin = tuple[str, str]
"""A section with one of its criteria, or a sensor with one of its limits."""


@refusing()
def sweep(view: View, request: Sweep, progress: Progress) -> Answer:
    """Return the outcome at each level, and where margins run out."""
    model = current(view)
    crest = model.elevations[1]
    low = crest - model.height / 2 if request.low is None else request.low
    high = crest + model.height / 10 if request.high is None else request.high
    if low >= high:
        raise Refused(f"The sweep would run from {low:g} to {high:g} m. Give `low` below `high`.")
    case, levels = case_of(model, request, low), np.linspace(low, high, request.steps).tolist()

    @cache
    def at(level: float) -> Answer:
        return outcome(model, request, case.at(level), respond(model, case.at(level)))

    rows = []
    for level in levels:
        rows.append(at(level))
        progress(len(rows), len(levels))
    found = _ends(levels, cache(lambda level: _failing(at(level))))
    ends = sorted(found, key=lambda row: (row["level"], row["of"], row["margin"]))
    return {"levels": rows, "runs_out": ends} | context(model, request, case, levels, rows[-1])


def _failing(found: Answer) -> set[Margin]:
    margins = {(name, limit) for name, limits in found["limits_passed"].items() for limit in limits}
    for name, row in found["stability"].items():
        margins |= {(name, key) for key, check in row["checks"].items() if not check["passed"]}
        if row["state"] in ("slides", "overturns", "floats"):
            margins.add((name, "equilibrium"))
    return margins


def _ends(levels: list[float], failing: Callable[[float], set[Margin]]) -> Iterator[Answer]:
    """Yield each last level at which a margin holds, and on which side of it that `fails`."""
    for of, margin in set.intersection(*map(failing, levels)):
        yield {"of": of, "margin": margin, "fails": "throughout", "level": levels[0]}
    for lower, upper in pairwise(levels):
        for margin in failing(lower) ^ failing(upper):
            good, bad = (lower, upper) if margin in failing(upper) else (upper, lower)
            while abs(bad - good) > _PRECISION_M:
                middle = (good + bad) / 2
                good, bad = (good, middle) if margin in failing(middle) else (middle, bad)
            side = "above" if bad > good else "below"
            yield {"of": margin[0], "margin": margin[1], "fails": side, "level": round(good, 2)}
