"""A straight gravity dam of blocks, in eight-node bricks with incompatible modes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from damtwin.solver.errors import ModelError
from damtwin.solver.mesh.elements import ELEMENTS, Array
from damtwin.solver.mesh.foundation import Foundation
from damtwin.solver.mesh.lattice import (
    AIR,
    CONCRETE,
    ROCK,
    divided,
    graded,
    lattice_mesh,
    require_solvable,
)
from damtwin.solver.mesh.model import Mesh
from damtwin.solver.mesh.outline import Profile, profile


@dataclass(frozen=True)
class Block:
    """A monolith, `length` m along the dam. On a bank, its `base` lies above the outline's."""

    name: str
    length: float
    base: float | None = None


def gravity_mesh(
    outline: ArrayLike,
    blocks: Sequence[Block],
    foundation: Foundation | None = None,
    refinement: float = 1,
    start: float = 0,
) -> Mesh:
    """Return the mesh of `blocks` with the cross-section `outline`, in a row from y = `start`.

    Each block is a section. The joints are closed, and the two ends of the model slide in their
    own planes, so that blocks of one height are in plane strain.
    """
    dam = profile(outline)
    upstream, downstream = _faces(dam)
    bases = _bases(dam, blocks)
    joints = start + np.cumsum([0, *(block.length for block in blocks)])
    rock = foundation or Foundation(1, 1)
    first, growth = dam.height / 36 / refinement, 1.75 ** (1 / refinement)
    beside, below = graded(first, rock.reach, growth), graded(first, rock.depth, growth)
    breaks = np.unique(np.r_[dam.points[:, 1], bases])
    z = np.r_[breaks[0] - below[:0:-1], divided(breaks, dam.height / 18 / refinement)]
    y = divided(joints, dam.height / 10 / refinement)
    heel, toe = (np.interp(z, face[:, 1], face[:, 0]) for face in (upstream, downstream))
    across = _across(max(2, round(8 * refinement)))[:, None]
    x = np.vstack(
        [heel - beside[:0:-1, None], heel + across * (toe - heel), toe + beside[1:, None]]
    )
    require_solvable(x.size * len(y))
    points = np.stack(np.broadcast_arrays(x[:, None], y[:, None], z), axis=-1)

    filling = np.full([count - 1 for count in points.shape[:3]], AIR)
    filling[len(beside) - 1 : 1 - len(beside)] = CONCRETE
    filling[:, z[:-1] < bases[np.searchsorted(joints, y[:-1], side="right") - 1, None]] = ROCK
    mesh = lattice_mesh(
        points, filling, ELEMENTS["hexahedron"], bool(foundation), sliding_ends=True
    )
    block = np.searchsorted(joints, mesh.centres[:, 1]) - 1
    return replace(
        mesh,
        sections=tuple(each.name for each in blocks),
        section=np.where(mesh.zone == CONCRETE, block, -1),
    )


def _across(count: int) -> Array:
    """Return fractions of the thickness that crowd towards the faces, where stress is highest."""
    even = np.linspace(0, 1, count + 1)
    return np.asarray(even - 0.12 * np.sin(2 * np.pi * even))


def _faces(dam: Profile) -> tuple[Array, Array]:
    """Return the upstream and downstream faces, from the base upwards."""
    upstream, downstream = dam.side("upstream")[::-1], dam.side("downstream")
    rising = all((np.diff(face[:, 1]) > 0).all() for face in (upstream, downstream))
    level = np.ptp(dam.side("base")[:, 1]) == 0 and upstream[-1, 1] == downstream[-1, 1]
    if not (rising and level and downstream[-1, 0] > upstream[-1, 0]):
        raise ModelError(
            "A gravity dam's outline needs a level base, a level crest and faces without ledges. "
            'Simplify it, or use kind = "section", which takes any outline.'
        )
    return upstream, downstream


def _bases(dam: Profile, blocks: Sequence[Block]) -> Array:
    lowest, crest = dam.points[:, 1].min(), dam.points[:, 1].max()
    for block in blocks:
        if block.base is not None and not lowest <= block.base < crest:
            raise ModelError(
                f"Block {block.name} has its base at {block.base:g} m. "
                f"Give an elevation within the outline, from {lowest:g} m to below {crest:g} m."
            )
    return np.array([lowest if block.base is None else block.base for block in blocks])
