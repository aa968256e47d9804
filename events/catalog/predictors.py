"""Behaviour models. Their events carry all their numbers, so replay never trains."""

from pydantic import AwareDatetime

from damtwin.events.catalog.base import Event
from damtwin.events.catalog.results import Inputs


class PredictorFitted(Event):
    """A behaviour model went into service for one sensor. Its one blob holds its numbers."""

    kind = "predictor.fitted"
    sensor: str
    model: str
    version: int
    inputs: Inputs
    start: AwareDatetime
    readings: int
    """It was fitted on so many readings, from `start` to the end of `inputs`."""
    until: AwareDatetime
    """How far the record was considered. Open anomalies can end the readings sooner."""
    pinned: bool
    """Someone chose `until`, so no scheduled refit moves it."""
    loads: dict[str, str]
    """The sensor that gave each kind of load."""
    units: dict[str, str]
    """The unit that each of the inputs had."""
    interventions: tuple[AwareDatetime, ...]
    accepted: int
    """Anomalies flagged up to this position count as normal behaviour."""
    scores: dict[str, float | None]
    """From rolling-origin validation, from the loads alone."""
    notes: tuple[str, ...]
    blobs: tuple[str, ...]


class PredictorRestored(PredictorFitted):
    """An earlier version went back into service."""

    kind = "predictor.restored"
    reason: str


class PredictorWithdrawn(Event):
    """A sensor is left without a behaviour model."""

    kind = "predictor.withdrawn"
    sensor: str
    reason: str


class RefitFailed(Event):
    """A refit that was due for a `cause` failed, when the last reading was that of `seen`."""

    kind = "predictor.refit_failed"
    sensor: str
    cause: str
    seen: AwareDatetime
    message: str
