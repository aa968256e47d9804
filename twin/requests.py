"""What all questions and commands share. Every transport validates into these models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from damtwin.events.catalog.base import Event, Value
from damtwin.twin import times
from damtwin.twin.errors import Refused
from damtwin.twin.times import Time
from damtwin.twin.view import View

if TYPE_CHECKING:
    from damtwin.twin.replay import Twin

Answer = dict[str, Any]
"""A reply as JSON types. NaN stands for a missing number, and is sent as null."""


def _position_or_time(typed: object) -> int | datetime:
    text = str(typed).strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else times.parse(typed)


Remark = Annotated[str, Field(max_length=10_000)]
Known = Annotated[int | datetime, BeforeValidator(_position_or_time)]


def position_of(twin: "Twin", known: int | datetime | None) -> int | None:
    """Return the position that the log had reached at a time; a position stays as it is."""
    if not isinstance(known, datetime):
        return known
    position = twin.log.recorder.position_at(times.instant(known, twin.state.timezone))
    return min(position, twin.head.position)


class Request(Value):
    """A question or a command. Each field's docstring is its help text."""

    model_config = ConfigDict(use_attribute_docstrings=True, validate_by_name=True)


class Query(Request):
    """A question that can be put to the past as well as the present."""

    at: Time | None = None
    """Look at the twin as it was at this time."""
    known: Known | None = None
    """Use only what had been recorded by this time, or up to this position of the log."""

    def view(self, twin: "Twin") -> View:
        """Return the view of `twin` that the question is put to."""
        at = times.instant(self.at, twin.state.timezone) if self.at else times.END
        return twin.view(at, position_of(twin, self.known))


class Period(Request):
    """A request about a period. Both ends are included."""

    start: Time | None = Field(None, alias="from")
    """The start of the period."""
    end: Time | None = Field(None, alias="to")
    """The end of the period; a date alone means its 00:00."""

    def period(self, view: View) -> tuple[int, int]:
        """Return the first and last instant."""
        start = times.instant(self.start, view.state.timezone) if self.start else times.BEGINNING
        end = times.instant(self.end, view.state.timezone) if self.end else times.END
        if start > end:
            raise Refused("The period ends before it starts. Swap `from` and `to`.")
        return start, end


class SensorRequest(Request):
    """A request about one sensor."""

    sensor: str
    """The sensor's id."""


@dataclass(frozen=True)
class Decision:
    """What a command records in one transaction, and what its sender is told."""

    events: Sequence[Event] = ()
    answer: Answer = field(default_factory=dict)
    blobs: Sequence[bytes] = ()


Decide = Callable[[View, int], Decision]
"""A command that is ready for the writer: given the present view and time, it decides."""


def explain(
    error: ValidationError, name: Callable[[tuple[int | str, ...]], str] | None = None
) -> str:
    """Return the first few faults of invalid input, each with its key."""
    faults = []
    for fault in error.errors(include_url=False)[:5]:
        key = name(fault["loc"]) if name else ".".join(map(str, fault["loc"]))[:200]
        words = _REMEDIES.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
        faults.append(f"{key}: {words.rstrip('.')}." if key else f"{words.rstrip('.')}.")
    more = error.error_count() - len(faults)
    return " ".join(faults) + (f" There are {more} more faults." if more else "")


_REMEDIES = {
    "missing": "this is required; add it",
    "extra_forbidden": "this key is unknown; check its spelling, or remove it",
}
