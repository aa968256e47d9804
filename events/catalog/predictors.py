"""Behaviour models. Their events carry all their numbers, so replay never trains."""

from pydantic import JsonValue

from damtwin.events.catalog.base import Event
from damtwin.events.catalog.results import Inputs


class PredictorFitted(Event):
    """A behaviour model went into service for one sensor. Its one blob holds its arrays."""

    kind = "predictor.fitted"
    sensor: str
    model: str
    inputs: Inputs
    settings: dict[str, JsonValue]
    blobs: tuple[str, ...]
