"""Readings, and what was later said about them."""

from damtwin.events.catalog.base import Value


class HeldRow(Value):
    """A reading that could not be taken, as text, with the reason."""

    sensor: str
    time: str
    value: str
    reason: str
    row: int = 0
