"""Acceptance criteria for gravity sections, as data that an owner can replace."""

from collections.abc import Mapping
from dataclasses import dataclass

from damtwin.solver.errors import ModelError
from damtwin.solver.stability.equilibrium import Stability


@dataclass(frozen=True)
class Criteria:
    """Limits for one class of load case, and the document that they come from.

    The resultant must lie in the `middle` share of the base, such as 1/3.
    `compression` is the highest stress allowed on the base, in Pa.
    """

    source: str
    sliding_factor: float
    middle: float
    compression: float | None = None

    def __post_init__(self) -> None:
        if not (self.source.strip() and self.sliding_factor >= 1 and 0 < self.middle <= 1):
            raise ModelError(
                f"{self} needs a source, a sliding factor of at least 1, "
                "and a middle share of the base above 0 and up to 1."
            )


_MANUAL = "USACE EM 1110-2-2200 (1995), Table 4-1, as quoted by others; check the original"

DEFAULT_CRITERIA: Mapping[str, Criteria] = {
    "usual": Criteria(_MANUAL, sliding_factor=2.0, middle=1 / 3),
    "unusual": Criteria(_MANUAL, sliding_factor=1.7, middle=1 / 2),
    "extreme": Criteria(_MANUAL, sliding_factor=1.3, middle=1.0),
}


@dataclass(frozen=True)
class Check:
    """One criterion applied. `value` is None where the section has no equilibrium."""

    name: str
    value: float | None
    limit: float
    passed: bool
    source: str


def check(stability: Stability, criteria: Criteria) -> tuple[Check, ...]:
    """Return the checks `sliding_factor`, `middle` and, if it is limited, `compression`."""
    limits = {"sliding_factor": criteria.sliding_factor, "middle": criteria.middle}
    if criteria.compression is not None:
        limits["compression"] = criteria.compression
    contact = stability.contact
    if contact is None:
        return tuple(Check(name, None, limits[name], False, criteria.source) for name in limits)
    values = {
        "sliding_factor": contact.sliding_factor,
        "middle": abs(2 * contact.resultant / stability.base - 1),
        "compression": max(contact.heel_stress, contact.toe_stress),
    }
    checks = []
    for name, limit in limits.items():
        passed = values[name] >= limit if name == "sliding_factor" else values[name] <= limit
        checks.append(Check(name, values[name], limit, passed, criteria.source))
    return tuple(checks)
