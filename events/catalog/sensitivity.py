"""Which parts of the dam matter, as a study of random moduli found."""

from typing import Literal

from pydantic import JsonValue

from damtwin.events.catalog.base import Event, Value


class Scatter(Value):
    """A figure's mean and standard deviation over the replications."""

    mean: float
    std: float


class Response(Value):
    """One output and its surrogate. Its two errors are mean squares over the variance."""

    name: str
    quantity: Literal["frequency", "effective_mass", "participation", "displacement"]
    mode: int | None = None
    sensor: str | None = None
    direction: Literal["x", "y", "z"] | None = None
    unit: str
    mean: float
    std: float
    quality: Literal["good", "poor", "constant"]
    loo_error: float
    validation_error: float
    sampling_error: float
    """The fast method's root mean square error, over the standard deviation."""
    degree: int
    terms: int
    agreement: dict[str, float] = {}
    """The R² between two maps, by their names."""
    convergence: dict[int, float] = {}
    """The validation error, by the number of samples."""
    replications: dict[str, Scatter] = {}


class Place(Value):
    """The middle of an element. Elements count from 0, in the order of the mesh."""

    element: int
    position: tuple[float, float, float]
    zone: str
    section: str | None
    share: float
    """Of the overall map for a region; of the variance that it would explain for a sensor."""


class Region(Place):
    """The elements within `radius` m of a place that no earlier region has."""

    radius: float
    elements: int
    matters_most_to: tuple[str, ...]


class SensitivityStudied(Event):
    """A study of the model as it stood at position `basis`. It changes nothing in the twin.

    The blobs are .npz files: the maps, with a row for each response and a last for overall,
    and the surrogates, whose arrays are named "<number of the response>.<part>".
    """

    kind = "sensitivity.studied"
    basis: int
    model_version: int
    settings: dict[str, JsonValue]
    elements: int
    variables: int
    method: str
    sampling_error: float
    responses: tuple[Response, ...]
    sections: tuple[str, ...]
    zones: tuple[str, ...]
    regions: tuple[Region, ...]
    next_sensors: tuple[Place, ...]
    notes: tuple[str, ...]
    blobs: tuple[str, str]
