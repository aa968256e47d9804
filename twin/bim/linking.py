"""Which section or sensor each element of a model is."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pydantic import Base64Bytes, Field

from damtwin.events.catalog.bim import Basis, BimImported, Element, Role
from damtwin.events.catalog.sensors import Point
from damtwin.twin.bim.queries import describe
from damtwin.twin.errors import not_found
from damtwin.twin.requests import Decision, Remark, Request
from damtwin.twin.state.dam import State
from damtwin.twin.view import View

LARGEST_FILE = 64 << 20

Names = Mapping[Role, Mapping[str, str]]
"""The twin's sections and sensors, by their names in lower case."""


class ImportBim(Request):
    """Import an IFC model, and link its elements to the twin's sections and sensors."""

    model: Base64Bytes = Field(max_length=LARGEST_FILE, repr=False)
    """The .ifc file, of up to 64 MB."""
    origin: Point | None = None
    """Where the twin's (0, 0, 0) is, in m: easting, northing and height on the model's map or,
    if it has none, the model's own x, y and z."""
    downstream: float | None = Field(None, ge=0, le=360)
    """The bearing of the twin's x axis, in degrees clockwise from north, or from the model's y."""
    link: dict[str, str] = {}
    """GLOBALID=NAME links an element to a sensor or a section, whatever it is called."""
    dry_run: bool = False
    """Show what would be linked, and store nothing."""
    reason: Remark = ""
    """Why the model changed, for the log."""


@dataclass(frozen=True)
class Candidate:
    """An element, what it is called, and what the wholes that hold it are, nearest first."""

    element: Element
    labels: Sequence[str]
    parents: Sequence[str]


def link(
    state: State, found: Sequence[Candidate], typed: Mapping[str, str], before: BimImported | None
) -> list[Element]:
    """Return the elements with their links. Of two that claim one sensor, neither gets it."""
    names: Names = {
        "section": {name.casefold(): name for name in state.sections},
        "sensor": {name.casefold(): name for name in state.sensors},
    }
    known = {each.element.global_id for each in found}
    for global_id, name in typed.items():
        if global_id not in known:
            raise not_found("element with the GlobalId", global_id, known)
        if not any(name.casefold() in each for each in names.values()):
            raise not_found("sensor or section", name, [*state.sensors, *state.sections])
    earlier = [each for each in (before.elements if before else ()) if each.linked]
    taken = {name.casefold() for name in typed.values()} & names["sensor"].keys()
    kept = [e for e in earlier if e.by == "hand" and str(e.linked).casefold() not in taken]
    by_hand = {each.global_id: str(each.linked) for each in kept} | dict(typed)
    by_id = {each.global_id: str(each.linked) for each in earlier}
    return _settled([_linked(each, names, by_hand, by_id) for each in found])


def decide_import(model: BimImported, geometry: bytes, view: View, now: int) -> Decision:
    """Return the event that records a model, with its geometry."""
    return Decision([model], describe(view.state, model), [geometry])


def _linked(
    candidate: Candidate, names: Names, by_hand: Mapping[str, str], by_id: Mapping[str, str]
) -> Element:
    element = candidate.element
    is_sensor = element.role == "sensor"
    roles: Sequence[Role] = ("sensor",) if is_sensor else ("section", "sensor")
    clues: Iterable[tuple[Basis, Sequence[str], Sequence[Role]]] = (
        ("hand", [by_hand.get(element.global_id, "")], roles),
        ("name", candidate.labels, roles),
        ("GlobalId", [by_id.get(element.global_id, "")], roles),
        ("parent", candidate.parents, () if is_sensor else ("section",)),
    )
    for by, labels, allowed in clues:
        for label in labels:
            for role in allowed:
                if name := names[role].get(label.strip().casefold()):
                    return element.model_copy(update={"role": role, "linked": name, "by": by})
    return element.model_copy(update={"problem": f"No {' or '.join(roles)} has its name."})


def _settled(elements: list[Element]) -> list[Element]:
    """Leave each sensor to its best claim: by hand, then by name, and by an IfcSensor first."""

    def rank(element: Element) -> tuple[bool, bool, bool]:
        return element.by != "hand", element.by != "name", element.ifc_class != "IfcSensor"

    claims = [each for each in elements if each.role == "sensor" and each.linked]
    best = {each.linked: rank(each) for each in sorted(claims, key=rank, reverse=True)}
    rivals = Counter(each.linked for each in claims if rank(each) == best[each.linked])

    def settle(element: Element) -> Element:
        name = element.linked
        if element.role != "sensor" or not name or (rank(element), rivals[name]) == (best[name], 1):
            return element
        problem = f"Another element is {name} too. Choose with --link GLOBALID={name}."
        return element.model_copy(update={"linked": None, "by": None, "problem": problem})

    return list(map(settle, elements))
