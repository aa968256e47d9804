"""What a report is asked for."""

from pydantic import Field

from damtwin.twin.requests import Period, Query
from damtwin.twin.times import Time

MOST_PLOTS = 40


class ReportQuery(Query, Period):
    """Write the periodic report as one HTML file. --known POSITION writes an earlier one again."""

    start: Time = Field(alias="from")
    """The start of the period."""
    end: Time = Field(alias="to")
    """The end of the period. A date alone means its 00:00, so March ends on 04-01."""
    plot: tuple[str, ...] = Field((), max_length=5 * MOST_PLOTS)
    """A sensor to plot. Left out, it is up to 40, those that need attention first."""
