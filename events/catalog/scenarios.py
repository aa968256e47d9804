"""What-ifs that someone chose to keep."""

from damtwin.events.catalog.base import Event


class ScenarioSaved(Event):
    """A what-if was saved. It changes nothing in the twin.

    `blobs` are its request and its answer, as JSON; it was answered as known at `known`.
    """

    kind = "scenario.saved"
    name: str
    known: int
    blobs: tuple[str, str]
