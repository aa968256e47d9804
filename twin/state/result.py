"""Something that was computed from readings, and so can be outdated."""

from typing import Self

from damtwin.events.catalog.base import Value
from damtwin.events.catalog.results import Inputs
from damtwin.twin.lineage import Superseded


class Result(Value):
    """The event at `position` brought it. It is `outdated` once an input is superseded."""

    position: int = 0
    inputs: Inputs | None = None
    outdated: bool = False

    def after(self, superseded: Superseded) -> Self:
        """Return the result, marked if it rests on a value that has changed."""
        return (
            self.model_copy(update={"outdated": True}) if superseded.touches(self.inputs) else self
        )
