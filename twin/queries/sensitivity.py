"""The maps of a recorded sensitivity study."""

from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from damtwin.events.blobs import to_arrays
from damtwin.events.catalog.sensitivity import SensitivityStudied
from damtwin.twin.errors import NotFound, not_found
from damtwin.twin.requests import Answer, Query
from damtwin.twin.view import View

OVERALL = "overall"
INDICES = ("sobol_first", "sobol_total", "spearman", "forest")


class StudyQuery(Query):
    """A question about a recorded study."""

    study: int | None = Field(None, ge=1, lt=1 << 62)
    """The study's position in the log. Left out, it is the latest."""

    def find(self, view: View) -> tuple[int, SensitivityStudied]:
        """Return the study's position and its event."""
        until = min(view.recorded_until, self.study or view.position)
        record = next(view.twin.log.read_back(until, SensitivityStudied), None)
        event = record and record.event
        if (
            record
            and isinstance(event, SensitivityStudied)
            and self.study in (None, record.position)
        ):
            return record.position, event
        which = f"at position {self.study}" if self.study else "yet. Run `damtwin sensitivity`"
        raise NotFound(f"There is no sensitivity study {which}.")


class MapsQuery(StudyQuery):
    """Show a study's map by element, section and zone, with its advice."""

    response: str = OVERALL
    """Such as frequency_1, effective_mass_2 or displacement_PL1."""
    index: Literal["sobol_first", "sobol_total", "spearman", "forest"] = "sobol_first"
    """Which measure of importance."""


class SurrogateQuery(StudyQuery):
    """Give a response's mean, variance and quantiles from its stored surrogate."""

    response: str
    """Such as frequency_1, effective_mass_2 or displacement_PL1."""
    quantile: tuple[Annotated[float, Field(ge=0.001, le=0.999)], ...] = Field(
        (0.025, 0.5, 0.975), max_length=1000
    )
    """A probability. Left out, they are 0.025, 0.5 and 0.975."""


class ExportMaps(StudyQuery):
    """Save a study's plots as one web page, or its maps for ParaView."""

    format: Literal["html", "vtu"] | None = None
    """Left out, it is VTU for a file named so, and otherwise HTML."""


def number_of(study: SensitivityStudied, name: str) -> int:
    """Return where the response called `name` stands among the study's."""
    names = [response.name for response in study.responses]
    if name not in names:
        raise not_found("response", name, names)
    return names.index(name)


def listed(values: NDArray[Any]) -> list[float] | None:
    """Return a map as a list, or None if there is no map."""
    return None if np.isnan(values).all() else values.astype(float).round(9).tolist()


def maps(view: View, query: MapsQuery) -> Answer:
    """Return one map. `same_mesh` says whether its elements are those of the view's model."""
    position, study = query.find(view)
    stored, outdated = (
        to_arrays(view.blob(study.blobs[0])),
        view.state.model.version != study.model_version,
    )
    then = view.twin.view(known=study.basis).state.structure if outdated else view.state.structure
    now = view.state.structure
    row = -1 if query.response == OVERALL else number_of(study, query.response)

    def grouped(kind: str, names: tuple[str, ...]) -> dict[str, float] | None:
        values = stored.get(f"{kind}.{query.index}")
        found = None if values is None else listed(values[row])
        return None if found is None else dict(zip(names, found, strict=True))

    return {
        "study": position,
        "outdated": outdated,
        "same_mesh": bool(then and now and then.geometry == now.geometry),
        "response": query.response,
        "index": query.index,
        "quality": None if row < 0 else study.responses[row].quality,
        "elements": listed(stored[query.index][row]),
        "sections": grouped("sections", study.sections),
        "zones": grouped("zones", study.zones),
        "responses": {response.name: response.quality for response in study.responses},
    } | study.model_dump(mode="json", include={"settings", "regions", "next_sensors", "notes"})
