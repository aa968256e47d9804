"""What is believed of the log moduli before any reading: a Gaussian random field.

It is the sum of a free value for each zone, 10% for each section of a zone, and a smooth 8% with
a correlation length of a quarter of the dam's height.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from damtwin.solver.fe.integration import volumes
from damtwin.solver.mesh.elements import Array, Mask
from damtwin.solver.mesh.model import Mesh
from damtwin.solver.uncertainty.fields import Covariance, karhunen_loeve

_SECTION = 0.1
_SMOOTH = 0.08
_SMOOTH_TERMS = 120
_UNSEEN_SHARE = 0.01


@dataclass(frozen=True)
class Part:
    """A zone within one section or, with None, within the whole dam."""

    zone: str
    section: str | None = None


@dataclass(frozen=True, eq=False)
class Prior:
    """The field is `basis` (elements, terms) times independent standard normal variables.

    The first terms, and the first parts, are the `zones`.
    """

    zones: tuple[str, ...]
    basis: Array
    unresolved: Array
    """The variance at each element that the basis leaves out."""
    parts: tuple[Part, ...]
    members: Mask
    """(elements, parts)."""
    shares: Array
    """(elements, parts): each element's share of the part's volume."""


def field_prior(mesh: Mesh, zones: Sequence[str], sensitivity: Array, height: float) -> Prior:
    """Return the prior on `zones`. Its smooth terms go to the elements that the sensors feel."""
    within = {Part(zone): mesh.zone == mesh.zones.index(zone) for zone in zones}
    for zone in zones:
        for index in np.unique(mesh.section[within[Part(zone)] & (mesh.section >= 0)]):
            within[Part(zone, mesh.sections[index])] = within[Part(zone)] & (mesh.section == index)
    members = np.column_stack(list(within.values()))
    whole, cut = np.hsplit(members, [len(zones)])
    terms = max(4, _SMOOTH_TERMS // len(zones))
    smooth = np.hstack([_smooth(mesh, each * sensitivity, height / 4, terms) for each in whole.T])
    unresolved = (whole.any(axis=1) - (smooth**2).sum(axis=1)).clip(0) * _SMOOTH**2
    basis = np.hstack([whole, _SECTION * cut, _SMOOTH * smooth])
    weights = members * volumes(mesh)[:, None]
    return Prior(tuple(zones), basis, unresolved, tuple(within), members, weights / weights.sum(0))


def _smooth(mesh: Mesh, sensitivity: Array, length: float, terms: int) -> Array:
    order = np.argsort(sensitivity, kind="stable")
    seen = order[np.cumsum(sensitivity[order]) > _UNSEEN_SHARE * sensitivity.sum()]
    if len(seen) < 2:
        return np.zeros((len(sensitivity), 0))
    found = karhunen_loeve(mesh.centres[seen], Covariance((length,)), most=terms)
    basis = np.zeros((len(sensitivity), found.shape[1]))
    basis[seen] = found
    return basis
