"""The behaviour models that are in service."""

from damtwin.events.catalog.predictors import PredictorFitted
from damtwin.events.codec import Record
from damtwin.twin.state.result import Result

KINDS = (PredictorFitted,)
"""The kinds that change them. Each counts from when it is recorded."""


class Fit(Result):
    """A sensor's predictor."""

    event: PredictorFitted


def evolve(fits: dict[str, Fit], record: Record) -> dict[str, Fit]:
    """Return the fits, by sensor, as they stand after the event."""
    if isinstance(event := record.event, PredictorFitted):
        fit = Fit(position=record.position, inputs=event.inputs, event=event)
        return fits | {event.sensor: fit}
    return fits
