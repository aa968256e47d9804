"""Requests for studies of the behaviour models. None of them changes the twin."""

from typing import Annotated

from pydantic import Field

from damtwin.events.catalog.sensors import Point
from damtwin.twin.requests import Period, Query
from damtwin.twin.rules.fits import ModelName, Seed, Sensors
from damtwin.twin.times import Time


class _Trial(Query):
    sensor: Sensors = ()
    """Try only this sensor. Left out, it is every response."""
    seed: Seed = 0
    """For what draws random numbers."""


class Evaluate(_Trial):
    """Fit each kind of model on the readings up to a time, and compare them on those after it.

    `evaluation` writes the same comparison with plots.
    """

    split: Time
    """The last time to learn from."""
    model: Annotated[tuple[ModelName, ...], Field(max_length=20)] = ()
    """Try only this kind of model. Left out, it is every kind that the site allows."""


class PlotEvaluation(Evaluate):
    """Compare the models as `evaluate` does, and write the tables and plots as one HTML page."""


class Backtest(_Trial):
    """Inject faults into the site's own later readings, and report how well they are found."""

    split: Time | None = None
    """The last time to learn from. Left out, it is two thirds through each sensor's record."""
    model: ModelName = "auto"
    """The kind of model."""


class Estimate(Query, Period):
    """Estimate how a point without a sensor moved, from the FE model and the nearby pendulums."""

    position: Point
    """The point, as x,y,z."""
    direction: Point = (1, 0, 0)
    """The direction of the displacement. Left out, it is downstream."""
