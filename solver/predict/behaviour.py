"""What a sensor reads under given loads, before any band: a curve, a learner, or both."""

from dataclasses import dataclass

import numpy as np

from damtwin.solver.predict.curve import Curve, Parts
from damtwin.solver.predict.factors import Factors, Frame
from damtwin.solver.predict.learned import Learned
from damtwin.solver.predict.loads import DAY, Array


def level_rate(factors: Factors, frame: Frame) -> Array:
    """Return by how much the level changed in the day before each time."""
    before = factors.earlier(DAY).load("level", frame.bridging())
    return np.asarray(np.abs(factors.load("level", frame) - before))


@dataclass(frozen=True)
class Behaviour:
    """With both members, the curve takes over while the level moves more than `fast` a day."""

    curve: Curve | None = None
    learned: Learned | None = None
    fast: float = 0.0

    @property
    def terms(self) -> tuple[str, ...]:
        """Every term in use."""
        table = ("level",) if self.curve and self.curve.water_table.size else ()
        members = (member.terms for member in (self.curve, self.learned) if member)
        return sum(members, table)

    def parts(self, factors: Factors, frame: Frame) -> Parts:
        """Return the water, thermal and irreversible parts."""
        parts = [member.parts(factors, frame) for member in (self.curve, self.learned) if member]
        if len(parts) == 1:
            return parts[0]
        water, thermal, irreversible = np.where(level_rate(factors, frame) > self.fast, *parts)
        return water, thermal, irreversible

    def expected(self, factors: Factors, frame: Frame) -> Array:
        """Return the sum of the parts."""
        water, thermal, irreversible = self.parts(factors, frame)
        return water + thermal + irreversible
