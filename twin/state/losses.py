"""Losses of stiffness against the reference model. Updating the twin never hides them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from damtwin.events.catalog.base import DAM, Value
from damtwin.events.catalog.materials import Moduli, Modulus, Softening

LEAST_LOSS = 0.05


class Loss(Value):
    """The `fraction` of a zone's modulus that a section has lost, with its 95% interval."""

    zone: str
    fraction: float
    low: float
    high: float
    message: str


def significant(
    reference: Moduli, found: Moduli, softenings: Iterable[Softening]
) -> dict[str, Loss]:
    """Return each section's worst loss of at least 5% whose interval excludes zero.

    A loss that a whole zone shares is the dam's, not that of each of its sections.
    """
    losses = [*_against(reference, found), *_sudden(softenings)]
    losses = [pair for pair in losses if pair[1].fraction >= LEAST_LOSS and pair[1].low > 0]
    shared = {loss.zone: loss.fraction for section, loss in losses if section == DAM}
    return {
        section: loss
        for section, loss in sorted(losses, key=lambda pair: pair[1].low)
        if section == DAM or loss.fraction >= shared.get(loss.zone, 0) + LEAST_LOSS
    }


def _against(reference: Moduli, found: Moduli) -> Iterator[tuple[str, Loss]]:
    for section, zones in found.items():
        for zone, now in zones.items():
            then = reference.get(section, {}).get(zone) or reference[DAM][zone]
            if now.high_gpa:
                log = math.log(now.modulus_gpa / then.modulus_gpa)
                width = math.hypot(math.log(now.high_gpa / now.modulus_gpa), _below(then))
                basis = f"against the reference's {then.modulus_gpa:.3g} GPa"
                yield section, _loss(section, zone, log, width, basis)


def _sudden(softenings: Iterable[Softening]) -> Iterator[tuple[str, Loss]]:
    by_part = defaultdict(list)
    for each in softenings:
        by_part[each.section, each.zone].append(each)
    for (section, zone), steps in by_part.items():
        log = sum(math.log1p(-step.value) for step in steps)
        width = math.hypot(*(math.log((1 - step.low) / (1 - step.value)) for step in steps))
        basis = f"since {min(step.time for step in steps):%Y-%m-%d}"
        yield section, _loss(section, zone, log, width, basis)


def _below(modulus: Modulus) -> float:
    return math.log(modulus.modulus_gpa / (modulus.low_gpa or modulus.modulus_gpa))


def _loss(section: str, zone: str, log: float, width: float, basis: str) -> Loss:
    fraction, low, high = (-math.expm1(log + side * width) for side in (0, 1, -1))
    place = "the whole dam" if section == DAM else section
    message = (
        f"The {zone} of {place} has lost {fraction:.0%} of its stiffness {basis} "
        f"(95% interval {low:.0%} to {high:.0%})."
    )
    return Loss(zone=zone, fraction=fraction, low=low, high=high, message=message)
