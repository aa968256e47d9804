"""What every stored result says about its basis."""

from pydantic import AwareDatetime

from damtwin.events.catalog.base import Value


class Inputs(Value):
    """The readings behind a result: these sensors over this period, as known at `position`."""

    position: int
    sensors: tuple[str, ...]
    start: AwareDatetime
    end: AwareDatetime
