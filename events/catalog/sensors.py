"""Measuring points, as described in `dam.toml` and recorded in the log."""

from typing import Annotated, Literal

from pydantic import Field

from damtwin.events.catalog.base import DAM, Value

SensorKind = Literal[
    "reservoir_level",
    "tailwater_level",
    "air_temperature",
    "water_temperature",
    "rainfall",
    "displacement",
    "opening",
    "piezometric_level",
    "pressure",
    "flow",
    "temperature",
    "strain",
    "stress",
    "frequency",
    "other",
]
Point = tuple[float, float, float]
Name = Annotated[str, Field(min_length=1, max_length=200)]


class Limits(Value):
    """The engineer's fixed limits, in the sensor's unit."""

    low_low: float | None = None
    low: float | None = None
    high: float | None = None
    high_high: float | None = None
    deadband: float = Field(0, ge=0)


class Sensor(Value):
    """A measuring point. Its instrument may change; its id and history do not."""

    id: Name
    kind: SensorKind
    unit: str
    section: Name = DAM
    position: Point | None = None
    reference: Point | None = None
    direction: Point | None = None
    column: Name | None = None
    limits: Limits | None = None
    raw_unit: str | None = None
    """The unit that the instrument reports in, when a calibration turns it into `unit`."""
    no_data: tuple[float, ...] | None = None
    """Numbers that mean "no value" for this sensor. They replace a file format's own codes."""
