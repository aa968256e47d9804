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


LEVELS = ("low_low", "low", "high", "high_high")
_RISING = "limits must rise in the order low_low, low, high, high_high"


class Guard(Value):
    """How a set of limits rings, why it was set, and what to do when it is passed."""

    deadband: float = Field(0, ge=0)
    on_delay: Duration | None = None
    off_delay: Duration | None = None
    reason: str = Field("", max_length=2000)
    response: str = Field("", max_length=2000)


class Bounds(Guard):
    """Two levels each way."""

    low_low: float | None = None
    low: float | None = None
    high: float | None = None
    high_high: float | None = None

    @property
    def given(self) -> list[float]:
        """The limits that are set, from low to high."""
        return [limit for name in LEVELS if (limit := getattr(self, name)) is not None]

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if self.given != sorted(self.given):
            raise ValueError(_RISING)
        return self


class RateLimits(Bounds):
    """Limits on the change within the period `per`. A fall is negative."""

    per: Duration

    @model_validator(mode="after")
    def _signed(self) -> Self:
        falls, rises = (self.low, self.low_low), (self.high, self.high_high)
        if any((x or -1) > 0 for x in falls) or any((x or 1) < 0 for x in rises):
            raise ValueError("write a fall as a negative low, and a rise as a positive high")
        return self


class ReservoirLimits(Guard):
    """Limits with one number for each of the reservoir's `levels`, and straight lines between."""

    levels: tuple[float, ...] = Field(min_length=2, max_length=100)
    low_low: tuple[float, ...] | None = None
    low: tuple[float, ...] | None = None
    high: tuple[float, ...] | None = None
    high_high: tuple[float, ...] | None = None

    @model_validator(mode="after")
    def _table(self) -> Self:
        given = [limits for name in LEVELS if (limits := getattr(self, name)) is not None]
        if list(self.levels) != sorted(set(self.levels)):
            raise ValueError("list the levels from the lowest to the highest, each once")
        if not given or any(len(limits) != len(self.levels) for limits in given):
            raise ValueError(f"give a limit as {len(self.levels)} numbers, one for each level")
        if any(list(row) != sorted(row) for row in zip(*given, strict=True)):
            raise ValueError(_RISING)
        return self


class Limits(Bounds):
    """The engineer's limits: fixed ones in the sensor's unit, and three further sets."""

    raw: Bounds | None = None
    rate: RateLimits | None = None
    reservoir: ReservoirLimits | None = None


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
    stale_after: Duration | None = None
    """How long it may be silent, if not for two intervals."""
    logger: Name | None = None
    """What it reports through. By default, a section's sensors share one logger."""
    mode: int | None = Field(None, ge=1, le=50)
    """Which natural mode a `frequency` sensor follows, counting from 1."""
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

    @property
    def reported_unit(self) -> str:
        """The unit of its raw values."""
        return self.raw_unit or self.unit

    @property
    def longest_silence(self) -> timedelta | None:
        """The time without a value that makes it stale. One late reading is not yet a fault."""
        return self.stale_after or (self.interval and 2 * self.interval)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.direction is not None and not any(self.direction):
            raise ValueError("direction has no length; downstream is [1, 0, 0]")
        if self.reference is not None and self.position is None:
            raise ValueError("a reference needs a position as well")
        if self.formula and (self.calibration or self.raw_unit):
            raise ValueError("a formula has no raw values; remove calibration and raw_unit")
        if self.formula and self.limits and self.limits.raw:
            raise ValueError("a formula has no raw values; put limits.raw on its inputs")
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
