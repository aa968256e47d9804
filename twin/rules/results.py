"""Results of fits and inversions age: they go stale while they run, or outdated afterwards."""

from collections.abc import Sequence

from damtwin.events.catalog.base import Event
from damtwin.events.catalog.results import Inputs
from damtwin.twin import lineage
from damtwin.twin.requests import Answer, Decision
from damtwin.twin.state.dam import FOLDED
from damtwin.twin.view import View


def is_stale(view: View, inputs: Inputs) -> bool:
    """Return whether any of a result's inputs was superseded since it read them."""
    records = list(view.twin.log.read(inputs.position, view.position, FOLDED))
    state = view.twin.view(known=inputs.position).state if records else view.state
    changes = (lineage.superseded(state, record.event) for record in records)
    return any(change.touches(inputs) for change in changes if change)


def with_outdated(view: View, events: Sequence[Event], answer: Answer) -> Decision:
    """Return a decision whose answer names the models that its events make outdated."""
    state = view.state
    changes = [change for event in events if (change := lineage.superseded(state, event))]
    results = {f"predictor of {name}": fit for name, fit in state.fits.items()}
    outdated = [
        name
        for name, result in {"material model": state.model, **results}.items()
        if any(change.touches(result.inputs) for change in changes)
    ]
    return Decision(events, answer | {"outdated": outdated})
