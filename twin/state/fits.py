"""The behaviour models that are in service."""

from damtwin.events.catalog.predictors import (
    PredictorFitted,
    PredictorRestored,
    PredictorWithdrawn,
    RefitFailed,
)
from damtwin.events.codec import Record
from damtwin.twin.state.result import Result

KINDS = (PredictorFitted, PredictorRestored, PredictorWithdrawn, RefitFailed)
"""The kinds that change them. Each counts from when it is recorded."""
OUTDATED = "The model rests on readings that have changed since. Run `damtwin fit`."


class Fit(Result):
    """A sensor's predictor, and the last refit that failed to replace it."""

    event: PredictorFitted | PredictorRestored
    failed: RefitFailed | None = None


def evolve(fits: dict[str, Fit], record: Record) -> dict[str, Fit]:
    """Return the fits, by sensor, as they stand after the event."""
    match event := record.event:
        case PredictorFitted():
            fit = Fit(position=record.position, inputs=event.inputs, event=event)
            return fits | {event.sensor: fit}
        case PredictorWithdrawn():
            return {name: fit for name, fit in fits.items() if name != event.sensor}
        case RefitFailed():
            return fits | {event.sensor: fits[event.sensor].model_copy(update={"failed": event})}
    return fits
