"""Data for plots, and for the form of a round."""

from damtwin.api.operations.base import Operation, query
from damtwin.twin.queries import plots, rounds

OPERATIONS: tuple[Operation, ...] = (
    query("plot", plots.PlotQuery, plots.plot, arguments=("sensor",), for_people=plots.as_rows),
    query("envelope", plots.EnvelopeQuery, plots.envelope, arguments=("sensor",)),
    query("drift", plots.DriftQuery, plots.drift, arguments=("sensor",)),
    query("span", plots.SpanQuery, plots.span),
    query("round", rounds.RoundQuery, rounds.sheet, arguments=("section",)),
)
