"""The block of rock under a generated dam."""

from dataclasses import dataclass

ZONES = ("concrete", "rock")
"""The zones of a generated mesh. Without a foundation it has the first only."""


@dataclass(frozen=True)
class Foundation:
    """How far the rock is modelled, in m. It is held fixed beyond that."""

    reach: float
    """Upstream of the heel, downstream of the toe and, for an arch, into each bank."""
    depth: float
    """Below the lowest point of the dam."""
