"""An arch dam of single or double curvature, in twenty-node bricks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from damtwin.solver.errors import ModelError
from damtwin.solver.mesh.elements import ELEMENTS, Array
from damtwin.solver.mesh.foundation import Foundation
from damtwin.solver.mesh.lattice import AIR, CONCRETE, ROCK, graded, lattice_mesh, require_solvable
from damtwin.solver.mesh.model import Mesh

_WIDEST_ANGLE = 75


@dataclass(frozen=True)
class Arch:
    """Circular arches in a trapezoidal valley. Lengths and radii are those of the mid-surface.

    Length, radius and thickness vary linearly from the crest to the base.
    """

    crest_elevation: float
    height: float
    crest_length: float
    base_length: float
    crest_radius: float
    base_radius: float
    crest_thickness: float
    base_thickness: float
    overhang: float = 0
    """How far the crown's crest lies downstream of its base."""
    bulge: float = 0
    """How far the crown at mid-height lies upstream of the line between the two."""
    base_offset: float = 0
    """How far the middle of the valley floor lies from the crown, towards +y."""
    crown: tuple[float, float] = (0, 0)
    """The (x, y) of the middle of the crest."""

    def point(self, across: Array, along: Array, up: Array) -> Array:
        """Return (x, y, z) at fractions of the thickness, the arch's length and the height."""
        down = 1 - up
        length = up * self.crest_length + down * self.base_length
        radius = up * self.crest_radius + down * self.base_radius
        thickness = up * self.crest_thickness + down * self.base_thickness
        angle = ((along - 0.5) * length + down * self.base_offset) / radius
        if np.degrees(np.abs(angle).max()) > _WIDEST_ANGLE:
            raise ModelError(
                f"The arch turns {np.degrees(np.abs(angle).max()):.0f} degrees from its crown to "
                f"an abutment, and {_WIDEST_ANGLE} is the most. Check its lengths and radii."
            )
        centre = self.crown[0] - down * (self.overhang + 4 * up * self.bulge) + radius
        arm = radius + (0.5 - across) * thickness
        x, y = centre - arm * np.cos(angle), self.crown[1] + arm * np.sin(angle)
        z = self.crest_elevation - down * self.height
        return np.stack(np.broadcast_arrays(x, y, z), axis=-1)


def arch_mesh(
    arch: Arch,
    blocks: Sequence[str] = (),
    foundation: Foundation | None = None,
    divisions: tuple[int, int, int] = (2, 20, 8),
    refinement: float = 1,
) -> Mesh:
    """Return the mesh of `arch`, with `divisions` bricks across, along and up, times `refinement`.

    `blocks` name sections of equal length along the crest, towards +y. A brick belongs to the
    block that holds its centre.
    """
    counts = [max(1, round(count * refinement)) for count in divisions]
    require_solvable(8 * counts[0] * counts[1] * counts[2])
    body = arch.point(*np.ix_(*(np.linspace(0, 1, 2 * count + 1) for count in counts)))
    rock = foundation or Foundation(1, 1)
    first, growth = arch.base_thickness / 3 / refinement, 3 ** (1 / refinement)
    beside, below = (_halved(graded(first, far, growth)) for far in (rock.reach, rock.depth))
    side, under = len(beside) - 1, len(below) - 1
    points = np.pad(body, [(side, side), (side, side), (under, 0), (0, 0)], mode="edge")
    require_solvable(points.size // 3 if foundation else 0)
    for axis in (0, 1):
        shift = np.r_[-beside[:0:-1], np.zeros(body.shape[axis]), beside[1:]]
        np.moveaxis(points[..., axis], axis, -1)[:] += shift
    points[:, :, :under, 2] -= below[:0:-1]

    filling = np.full([count // 2 for count in points.shape[:3]], ROCK)
    valley = filling[:, side // 2 : -side // 2, under // 2 :]
    valley[:] = AIR
    valley[side // 2 : -side // 2] = CONCRETE
    element = ELEMENTS["hexahedron20"]
    mesh = lattice_mesh(points, filling, element, bool(foundation), sliding_ends=False)
    if not blocks:
        return mesh
    joints = arch.point(np.array(0.5), np.linspace(0, 1, len(blocks) + 1)[1:-1], np.array(1.0))
    block = np.searchsorted(joints[:, 1], mesh.centres[:, 1])
    return replace(mesh, sections=tuple(blocks), section=np.where(mesh.zone == CONCRETE, block, -1))


def _halved(marks: Array) -> Array:
    return np.asarray(np.interp(np.arange(2 * len(marks) - 1) / 2, np.arange(len(marks)), marks))
