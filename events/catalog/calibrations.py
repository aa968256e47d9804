"""How an instrument's raw values become measurements, and the four ways in which that changes."""

from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from damtwin.events.catalog.base import Event, Name, Value


class Instrument(Value):
    """The device that is installed at a measuring point."""

    maker: Name | None = None
    model: Name | None = None
    serial: Name | None = None


class _Formula(Value):
    offset: float = 0
    """Added to the formula's result, in the formula's unit."""
    unit: str | None = None
    """The unit of the formula's result, if it is not the sensor's."""
    valid: tuple[float, float] | None = None
    """Raw values outside this range are faults of the instrument, and give no value."""
    tip_elevation_m: float | None = None
    """Turns the formula's pressure into a piezometric level."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.tip_elevation_m is not None and not self.unit:
            raise ValueError('tip_elevation_m needs the unit of the pressure; add unit = "kPa"')
        if self.valid and self.valid[0] >= self.valid[1]:
            raise ValueError("valid is [lowest, highest]; swap the two numbers")
        return self


class Linear(_Formula):
    """gain (raw - zero) + offset."""

    kind: Literal["linear"] = "linear"
    gain: float = 1
    zero: float = 0


class Polynomial(_Formula):
    """c0 + c1 raw + c2 raw^2 + ... + offset."""

    kind: Literal["polynomial"] = "polynomial"
    coefficients: tuple[float, ...] = Field(min_length=2, max_length=9)


class Compensation(Value):
    """factor (value - zero), where the value is another sensor's, in that sensor's unit."""

    sensor: Name
    factor: float
    zero: float


class VibratingWire(_Formula):
    """G (R - R0) or G (R0 - R), or A (R^2 - R0^2) + B (R - R0), for digits R = Hz^2 / 1000.

    The thermal term is added and the barometric term is subtracted.
    """

    kind: Literal["vibrating_wire"] = "vibrating_wire"
    reads: Literal["hz", "digits"]
    zero_digits: float
    gauge_factor: float | None = None
    convention: Literal["R-R0", "R0-R"] | None = None
    polynomial: tuple[float, float] | None = None
    thermal: Compensation | None = None
    barometric: Compensation | None = None

    @model_validator(mode="after")
    def _one_formula(self) -> Self:
        if (self.gauge_factor is None) == (self.polynomial is None):
            raise ValueError("give either gauge_factor or polynomial = [A, B]")
        if self.gauge_factor is not None and self.convention is None:
            raise ValueError('makers differ in sign; add convention = "R-R0" or "R0-R"')
        return self


class Thermistor(_Formula):
    """1 / (a + b ln r + c (ln r)^3) - 273.15 for r in ohms; by default the 3 kOhm type."""

    kind: Literal["thermistor"] = "thermistor"
    unit: str | None = "degC"
    a: float = 1.4051e-3
    b: float = 2.369e-4
    c: float = 1.019e-7


Calibration = Annotated[
    Linear | Polynomial | VibratingWire | Thermistor, Field(discriminator="kind")
]


class InstrumentEvent(Event):
    """A change to how one sensor's readings convert, from the instant `since`."""

    sensor: str
    since: AwareDatetime
    reason: str


class InstrumentRezeroed(InstrumentEvent):
    """The instrument was re-centred, from the raw value `before` to `after`.

    A shift keeps the series continuous until it is replaced. It is worked out from the calibration
    in force, so that it follows a correction. Of two at one instant, the later counts.
    """

    kind = "instrument.rezeroed"
    before: float
    after: float


class InstrumentReplaced(InstrumentEvent):
    """Another instrument took over the measuring point."""

    kind = "instrument.replaced"
    instrument: Instrument
    calibration: Calibration


class InstrumentRecalibrated(InstrumentEvent):
    """The same instrument has a new calibration, up to its next change."""

    kind = "instrument.recalibrated"
    calibration: Calibration


class CalibrationCorrected(InstrumentEvent):
    """The calibration recorded for a past period was wrong: up to `until`, or the next change."""

    kind = "calibration.corrected"
    until: AwareDatetime | None
    calibration: Calibration


class InstrumentChangeWithdrawn(InstrumentEvent):
    """The change recorded at `change`, to apply from `since`, never happened."""

    kind = "instrument.withdrawn"
    change: int
