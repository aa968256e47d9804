"""Putting behaviour models into service, and taking them back."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from damtwin.events.catalog.base import Event, Reason
from damtwin.events.catalog.predictors import (
    PredictorFitted,
    PredictorRestored,
    PredictorWithdrawn,
    RefitFailed,
)
from damtwin.events.codec import Record
from damtwin.twin.errors import Refused
from damtwin.twin.requests import Answer, Decision, Request, SensorRequest
from damtwin.twin.rules.results import is_stale
from damtwin.twin.times import Time
from damtwin.twin.view import View

ModelName = Annotated[
    Literal[
        "auto", "hst", "htt", "delayed", "hybrid", "fe",
        "lstm", "lstm-fe", "bp", "svm", "gp", "trees",
    ],
    BeforeValidator(lambda typed: str(typed).strip().lower()),
]  # fmt: skip
Sensors = Annotated[tuple[str, ...], Field(max_length=20_000)]
Seed = Annotated[int, Field(ge=0, lt=1 << 31)]


class FitRequest(Request):
    """Fit behaviour models to the named sensors, or to every response, and put them in service."""

    sensors: Sensors = ()
    """The sensors' ids."""
    model: ModelName = "auto"
    """The kind of model."""
    until: Time | None = None
    """Learn from readings up to this time, and keep scheduled refits to it."""
    accept: bool = False
    """Learn open steps, drifts and frozen runs as normal, instead of leaving them out."""
    due: bool = False
    """Refit only the models that are due, as a server does by itself."""
    seed: Seed = 0
    """For the models that draw random numbers."""

    @model_validator(mode="after")
    def _due_alone(self) -> Self:
        if self.due and (self.until or self.accept or self.model != "auto"):
            raise ValueError("`due` refits each model as it is; leave out model, until and accept")
        return self


class RollBack(SensorRequest):
    """Put an earlier version of a sensor's model back in service."""

    reason: Reason
    """Why, for the log."""
    version: int | None = Field(None, ge=0)
    """Which one; 0 leaves no model. Left out, it is the one before the present."""


def decide_fitted(
    fitted: Sequence[tuple[PredictorFitted, bytes]],
    failed: Sequence[RefitFailed],
    skipped: Mapping[str, str],
    warnings: Sequence[str],
    view: View,
    now: int,
) -> Decision:
    """Return the models that still rest on what is known. The others are stale."""
    first = min((event.inputs.position for event, _ in fitted), default=view.position)
    kinds = (PredictorFitted, PredictorRestored, PredictorWithdrawn)
    meanwhile = {vars(each.event)["sensor"] for each in view.twin.log.read(first, kinds=kinds)}
    stale = {
        event.sensor: "Its readings, loads or model changed during the fit. Fit it again."
        for event, _ in fitted
        if event.sensor in meanwhile or is_stale(view, event.inputs)
    }
    kept = [(event, blob) for event, blob in fitted if event.sensor not in stale]
    if stale and not kept:
        raise Refused("The readings or the models changed during the fit. Fit again.")
    events: list[Event] = [event for event, _ in kept]
    events += [event for event in failed if event.sensor in view.state.fits]
    answer = {
        "fitted": [summary(event) for event, _ in kept],
        "skipped": [{"sensor": name, "reason": why} for name, why in {**skipped, **stale}.items()],
        "warnings": list(warnings),
    }
    return Decision(events, answer, [blob for _, blob in kept])


def decide_rollback(request: RollBack, view: View, now: int) -> Decision:
    """Return an earlier version, pinned to its period so that no scheduled refit undoes this."""
    sensor, fit = view.state.sensor(request.sensor), view.state.fits.get(request.sensor)
    earlier = {event.version: event for _, event in fitted(view) if event.sensor == sensor.id}
    present = fit.event.version if fit else 0
    version = max(present - 1, 0) if request.version is None else request.version
    if version and version not in earlier:
        raise Refused(f"{sensor.id} has no version {version}. See `damtwin models --sensor`.")
    if not (present or version):
        raise Refused(f"{sensor.id} has no model to roll back.")
    answer = {"sensor": sensor.id, "version": version}
    if version == present:
        return Decision(answer=answer)
    said: dict[str, Any] = {"section": sensor.section, "reason": request.reason}
    if not version:
        return Decision([PredictorWithdrawn(sensor=sensor.id, **said)], answer)
    if is_stale(view, earlier[version].inputs):
        raise Refused(
            f"Version {version} of {sensor.id} rests on readings that have changed since. "
            "Fit it again with --model and --until."
        )
    restored = PredictorRestored(**dict(earlier[version]) | said | {"pinned": True})
    return Decision([restored], answer)


def fitted(view: View) -> list[tuple[Record, PredictorFitted]]:
    """Return every fit that was recorded, oldest first."""
    records = view.twin.log.read(until=view.recorded_until, kinds=[PredictorFitted])
    return [(each, each.event) for each in records if isinstance(each.event, PredictorFitted)]


def summary(event: PredictorFitted) -> Answer:
    """Return what people want to know about a fit."""
    said = event.model_dump(mode="json")
    return {
        **{key: said[key] for key in ("sensor", "model", "version")},
        "from": said["start"],
        "to": said["inputs"]["end"],
        "readings": event.readings,
        "loads": event.inputs.sensors[1:],
        "unit": event.units[event.sensor],
        **{key: event.scores[key] for key in ("rmse", "mae", "maxe", "r2")},
        "notes": event.notes,
    }
