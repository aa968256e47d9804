"""Inversions and model updates. Their events carry their results, so replay never solves."""

from damtwin.events.catalog.base import Event
from damtwin.events.catalog.results import Inputs


class ModelUpdated(Event):
    """The zones took new moduli, which starts a new model version."""

    kind = "model.updated"
    moduli_gpa: dict[str, float]
    inputs: Inputs
