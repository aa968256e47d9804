"""Measuring points, as described in `dam.toml` and recorded in the log."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from damtwin.events.catalog.base import DAM, Event, Name, Value
from damtwin.events.catalog.calibrations import Calibration, Instrument

LoadKind = Literal[
    "reservoir_level", "tailwater_level", "air_temperature", "water_temperature", "rainfall"
]
SensorKind = Literal[
    LoadKind,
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

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400}


def _duration(typed: object) -> object:
    if isinstance(typed, timedelta) or str(typed).startswith("P"):
        return typed
    match = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) *(s|min|h|d)", str(typed).strip().lower())
    if not match:
        raise ValueError('write a duration as "30 s", "15 min", "1 h" or "7 d"')
    return timedelta(seconds=float(match[1]) * _SECONDS[match[2]])


Duration = Annotated[
    timedelta, Field(gt=timedelta(0), le=timedelta(days=3660)), BeforeValidator(_duration)
]


class Limits(Value):
    """The engineer's fixed limits, in the sensor's unit."""

    low_low: float | None = None
    low: float | None = None
    high: float | None = None
    high_high: float | None = None
    deadband: float = Field(0, ge=0)

    @model_validator(mode="after")
    def _rising(self) -> Self:
        given = [x for x in (self.low_low, self.low, self.high, self.high_high) if x is not None]
        if given != sorted(given):
            raise ValueError("limits must rise in the order low_low, low, high, high_high")
        return self


class Sensor(Value):
    """A measuring point. Its instrument may change; its id and history do not."""

    id: Name
    kind: SensorKind
    unit: str = Field(max_length=50)
    section: Name = DAM
    position: Point | None = None
    reference: Point | None = None
    direction: Point | None = None
    column: Name | None = None
    limits: Limits | None = None
    in_service: bool = True
    interval: Duration | None = None
    """How often a reading is due."""
    outliers: bool | None = None
    """Whether readings are tested for outliers. By default all but rainfall are."""
    raw_unit: str | None = Field(None, max_length=50)
    """The unit that the instrument reports in, if it is not `unit`."""
    no_data: tuple[float, ...] | None = None
    """Numbers that mean "no value" for this sensor. They replace a file format's own codes."""
    instrument: Instrument | None = None
    calibration: Calibration | None = None
    """The first instrument and its calibration. Later ones are events of their own."""
    formula: str | None = Field(None, min_length=1, max_length=2000)
    """Makes this a derived channel, computed from other sensors."""
    tolerance: Duration | None = None
    """How far apart in time the inputs of a formula or a compensation may be."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.direction is not None and not any(self.direction):
            raise ValueError("direction has no length; downstream is [1, 0, 0]")
        if self.reference is not None and self.position is None:
            raise ValueError("a reference needs a position as well")
        if self.formula and (self.calibration or self.raw_unit):
            raise ValueError("a formula has no raw values; remove calibration and raw_unit")
        return self


class SensorDescribed(Event):
    """A measuring point was added, or its description changed."""

    kind = "sensor.described"
    sensor: Sensor
    reason: str = ""


class SensorRetired(Event):
    """A measuring point left `dam.toml`. Its history stays."""

    kind = "sensor.retired"
    sensor: str
    reason: str = ""
