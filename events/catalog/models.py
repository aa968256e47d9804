"""Results of fits and inversions. They carry their numbers, so replay never solves or trains."""

from typing import Literal

from pydantic import AwareDatetime, JsonValue

from damtwin.events.catalog.base import Event, Value


class Inputs(Value):
    """The readings behind a result: these sensors over this period, as known at `position`."""

    position: int
    sensors: tuple[str, ...]
    start: AwareDatetime
    end: AwareDatetime


class PredictorFitted(Event):
    """A behaviour model went into service for one sensor. Its one blob holds its arrays."""

    kind = "predictor.fitted"
    sensor: str
    model: str
    inputs: Inputs
    settings: dict[str, JsonValue]
    blobs: tuple[str, ...]


class ZoneEstimate(Value):
    """A zone's modulus with its 95% interval, and whether the readings determine it."""

    modulus_gpa: float
    low_gpa: float | None
    high_gpa: float | None
    identified: bool


class InversionCompleted(Event):
    """An inversion ran on model `model_version`. Only an accepted one updates the model."""

    kind = "inversion.completed"
    outcome: Literal["accepted", "rejected", "not_identified", "stale"]
    model_version: int
    inputs: Inputs
    zones: dict[str, ZoneEstimate]


class ModelUpdated(Event):
    """The zones took new moduli, which starts a new model version."""

    kind = "model.updated"
    moduli_gpa: dict[str, float]
    inputs: Inputs
