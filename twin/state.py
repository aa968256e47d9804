"""What is known about a dam apart from its readings, as a fold over its events."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from difflib import get_close_matches
from typing import Any, TypeVar

from damtwin.events.catalog.base import DAM, Value
from damtwin.events.catalog.calibrations import (
    Calibration,
    CalibrationCorrected,
    Instrument,
    InstrumentEvent,
    InstrumentRecalibrated,
    InstrumentReplaced,
    InstrumentRezeroed,
)
from damtwin.events.catalog.models import Inputs, ModelUpdated, PredictorFitted
from damtwin.events.catalog.readings import (
    ConflictSettled,
    ImportUndone,
    ReadingCorrected,
    ReadingsVerified,
)
from damtwin.events.catalog.sensors import Sensor, SensorDescribed, SensorRetired
from damtwin.events.catalog.site import (
    NoteWritten,
    SiteDescribed,
    StructureDescribed,
    UserAdded,
    UserRemoved,
)
from damtwin.events.catalog.structure import Structure
from damtwin.events.codec import Record
from damtwin.twin import lineage, times
from damtwin.twin.errors import NotFound

_Item = TypeVar("_Item")

FOLDED = (
    *(SiteDescribed, StructureDescribed, SensorDescribed, SensorRetired, UserAdded, UserRemoved),
    *(InstrumentRezeroed, InstrumentReplaced, InstrumentRecalibrated, CalibrationCorrected),
    *(ReadingCorrected, ConflictSettled, ReadingsVerified, ImportUndone, NoteWritten),
    *(ModelUpdated, PredictorFitted),
)
"""The kinds that `evolve` takes notice of. A past state is read from these alone."""


class Change(Value):
    """One entry in an instrument's life: the gist of the event at `position`."""

    position: int
    kind: str
    since: datetime
    until: datetime | None = None
    instrument: Instrument | None = None
    calibration: Calibration | None = None
    shift: float = 0


class Result(Value):
    """Something computed from readings. It is `outdated` once any of them is superseded."""

    position: int = 0
    inputs: Inputs | None = None
    outdated: bool = False


class Model(Result):
    """The material model in force."""

    version: int = 0
    moduli_gpa: dict[str, float] = {}


class Fit(Result):
    """A sensor's predictor in service."""

    event: PredictorFitted


class State(Value):
    """The register, models and people of a dam. The defaults are those of an empty log."""

    name: str = ""
    timezone: str = "UTC"
    simulated: bool = False
    structure: Structure | None = None
    volumes: dict[str, dict[str, float]] = {}
    model: Model = Model()
    sensors: dict[str, Sensor] = {}
    retired: dict[str, Sensor] = {}
    changes: dict[str, tuple[Change, ...]] = {}
    verified: dict[str, dict[int, ReadingsVerified]] = {}
    undone: tuple[int, ...] = ()
    interventions: tuple[NoteWritten, ...] = ()
    fits: dict[str, Fit] = {}
    users: dict[str, UserAdded] = {}

    @property
    def sections(self) -> list[str]:
        """The names of all sections, starting with the whole dam."""
        named = {*self.volumes, *(sensor.section for sensor in self.sensors.values())}
        return [DAM, *sorted(named - {DAM})]

    def sensor(self, name: str) -> Sensor:
        """Return a sensor, present or retired, or raise NotFound."""
        found = self.sensors.get(name) or self.retired.get(name)
        if found is None:
            raise not_found("sensor", name, self.sensors)
        return found

    def section(self, name: str) -> str:
        """Return `name` if there is such a section, or raise NotFound."""
        if name not in (sections := self.sections):
            raise not_found("section", name, sections)
        return name

    def but(self, **changes: Any) -> "State":
        """Return a copy with some fields changed."""
        return self.model_copy(update=changes)


def not_found(what: str, name: str, known: Collection[str]) -> NotFound:
    """Return the refusal for an unknown name, with the names that were probably meant."""
    folded = {other.casefold(): other for other in known}
    close = [folded[match] for match in get_close_matches(name[:200].casefold(), folded)]
    listed = ", ".join(list(known)[:12]) + (", ..." if len(known) > 12 else "")
    hint = f"Did you mean {' or '.join(close)}?" if close else f"There are: {listed or 'none'}."
    return NotFound(f"There is no {what} {name[:200]!r}. {hint}")


def evolve(state: State, record: Record) -> State:
    """Return `state` as it stands after the event."""
    event, position = record.event, record.position
    if not isinstance(event, FOLDED):
        return state
    state = _outdate(state, record)
    match event:
        case SiteDescribed():
            return state.but(name=event.name, timezone=event.timezone, simulated=event.simulated)
        case StructureDescribed():
            return _with_structure(state, position, event)
        case ModelUpdated():
            return _with_model(state, position, event.moduli_gpa, Result(inputs=event.inputs))
        case PredictorFitted():
            fit = Fit(position=position, inputs=event.inputs, event=event)
            return state.but(fits=state.fits | {event.sensor: fit})
        case SensorDescribed(sensor=sensor):
            retired = _without(state.retired, sensor.id)
            return state.but(sensors=state.sensors | {sensor.id: sensor}, retired=retired)
        case SensorRetired(sensor=name):
            retired = state.retired | {name: state.sensors[name]}
            return state.but(sensors=_without(state.sensors, name), retired=retired)
        case InstrumentEvent():
            return _with_change(state, position, event)
        case ReadingsVerified():
            return _with_verified(state, position, event)
        case ImportUndone():
            return state.but(undone=tuple(sorted({*state.undone, *event.positions})))
        case NoteWritten(intervention=True):
            return state.but(interventions=(*state.interventions, event))
        case UserAdded():
            return state.but(users=state.users | {event.name: event})
        case UserRemoved():
            return state.but(users=_without(state.users, event.name))
    return state


def fold(records: Iterable[Record], at: int = times.END) -> State:
    """Return the state that was in force at the instant `at`, as the records tell it."""
    state = State()
    for record in records:
        counted = record if record.recorded <= at else _in_hindsight(state, record)
        state = evolve(state, counted) if counted else state
    return state


def _in_hindsight(state: State, record: Record) -> Record | None:
    """Return what a later event says about the past. Limits and models say nothing about it."""
    match event := record.event:
        case ModelUpdated() | PredictorFitted() | SensorRetired() | UserAdded() | UserRemoved():
            return None
        case StructureDescribed() if state.structure:
            return None
        case SensorDescribed(sensor=sensor):
            then = state.sensors.get(sensor.id)
            kept = {"limits": then and then.limits, "in_service": not then or then.in_service}
            described = event.model_copy(update={"sensor": sensor.model_copy(update=kept)})
            return replace(record, event=described)
    return record


def _outdate(state: State, record: Record) -> State:
    stale = (state.model.inputs or state.fits) and lineage.superseded(state, record.event)
    if not stale:
        return state
    outdated = {"outdated": True}
    fits = {
        name: fit.model_copy(update=outdated) if stale.touches(fit.inputs) else fit
        for name, fit in state.fits.items()
    }
    model = state.model.model_copy(update=outdated if stale.touches(state.model.inputs) else {})
    return state.but(fits=fits, model=model)


def _with_structure(state: State, position: int, event: StructureDescribed) -> State:
    materials = event.structure.materials if event.structure else {}
    as_typed = event.moduli_gpa == {name: zone.modulus_gpa for name, zone in materials.items()}
    state = state.but(structure=event.structure, volumes=event.volumes)
    return _with_model(state, position, event.moduli_gpa, Result() if as_typed else state.model)


def _with_model(state: State, position: int, moduli_gpa: dict[str, float], basis: Result) -> State:
    model = Model(
        position=position,
        inputs=basis.inputs,
        outdated=basis.outdated,
        version=state.model.version + 1,
        moduli_gpa=moduli_gpa,
    )
    return state.but(model=model)


def _with_change(state: State, position: int, event: InstrumentEvent) -> State:
    gist = {name: value for name, value in event if name in Change.model_fields}
    change = Change(position=position, kind=event.kind, **gist)
    changes = (*state.changes.get(event.sensor, ()), change)
    return state.but(changes=state.changes | {event.sensor: changes})


def _with_verified(state: State, position: int, event: ReadingsVerified) -> State:
    beyond = {
        earlier: period
        for earlier, period in state.verified.get(event.sensor, {}).items()
        if period.start < event.start or period.end > event.end
    }
    return state.but(verified=state.verified | {event.sensor: beyond | {position: event}})


def _without(items: dict[str, _Item], name: str) -> dict[str, _Item]:
    return {key: item for key, item in items.items() if key != name}
