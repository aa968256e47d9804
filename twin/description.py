"""A dam as its engineer describes it: the part of `dam.toml` that `apply` records."""

from collections import Counter
from typing import Self

from pydantic import Field, ValidationError, field_validator, model_validator

from damtwin.events.catalog.alarms import Policy
from damtwin.events.catalog.base import Name
from damtwin.events.catalog.calibrations import Calibration, Thermistor, VibratingWire
from damtwin.events.catalog.layout import clock_rule
from damtwin.events.catalog.sensors import Sensor
from damtwin.events.catalog.structure import Conditions, Geometry, Material, Structure

MOST_SENSORS = 20_000


class Description(Conditions):
    """Without a geometry the twin monitors and predicts, but has no mechanics."""

    name: Name
    timezone: str = "UTC"
    simulated: bool = False
    geometry: Geometry | None = None
    materials: dict[Name, Material] = {}
    sensors: tuple[Sensor, ...] = Field((), max_length=MOST_SENSORS)
    alarms: Policy = Policy()

    @property
    def structure(self) -> Structure | None:
        """The geometry with its materials."""
        if self.geometry is None:
            return None
        return Structure(**{name: getattr(self, name) for name in Structure.model_fields})

    @field_validator("timezone")
    @classmethod
    def _known_clock(cls, name: str) -> str:
        clock_rule(name)
        return name

    @field_validator("sensors")
    @classmethod
    def _distinct(cls, sensors: tuple[Sensor, ...]) -> tuple[Sensor, ...]:
        for name, count in Counter(sensor.id.casefold() for sensor in sensors).items():
            if count > 1:
                twice = next(sensor.id for sensor in sensors if sensor.id.casefold() == name)
                raise ValueError(f"{count} sensors have the id {twice!r}; give each its own")
        return tuple(
            sensor.model_copy(update={"raw_unit": sensor.raw_unit or reads(sensor.calibration)})
            for sensor in sensors
        )

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.materials and not self.geometry:
            raise ValueError("materials need a [geometry]; add one, or remove the materials")
        if not any(sensor.kind == "reservoir_level" for sensor in self.sensors):
            for sensor in self.sensors:
                if sensor.limits and sensor.limits.reservoir:
                    raise ValueError(f"the limits of {sensor.id} need a reservoir_level sensor")
        try:
            _ = self.structure
        except ValidationError as error:
            raise ValueError(f"materials: {error.errors()[0]['ctx']['error']}") from None
        return self


def reads(calibration: Calibration | None) -> str | None:
    """Return the unit of the raw values that a calibration takes, if its formula fixes one."""
    if isinstance(calibration, VibratingWire):
        return "Hz" if calibration.reads == "hz" else "digits"
    return "ohm" if isinstance(calibration, Thermistor) else None
