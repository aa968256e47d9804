"""How long work tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[float, float], None]
"""Called with the amount done and the total. It may raise, to cancel the work."""


def silent(done: float, total: float) -> None:
    """Report progress to nobody."""
