"""A mesh's outer surface as triangles, for drawing. A plane mesh is its own surface."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import Delaunay

from damtwin.solver.mesh.elements import Element, Indices
from damtwin.solver.mesh.model import Faces, Mesh
from damtwin.solver.mesh.outline import cross


@dataclass(frozen=True, eq=False)
class Skin:
    """`triangles` index `nodes`, anticlockwise from outside."""

    nodes: Indices
    triangles: Indices
    faces: Faces
    """The face that each triangle is part of; on a plane mesh, its cell and -1."""


def skin_of(mesh: Mesh) -> Skin:
    """Return the triangles, which pass through every node of the surface."""
    if mesh.dimension == 2:
        faces = np.column_stack([np.arange(len(mesh.cells)), np.full(len(mesh.cells), -1)])
        patches, pattern = mesh.cells, _tiling(mesh.element)
    else:
        faces = mesh.surface
        patches, pattern = mesh.face_nodes(faces), _tiling(mesh.face_element)
    nodes, triangles = np.unique(patches[:, pattern], return_inverse=True)
    return Skin(nodes, triangles.reshape(-1, 3), np.repeat(faces, len(pattern), axis=0))


def _tiling(element: Element) -> Indices:
    triangles = Delaunay(element.nodes).simplices
    first, second, third = element.nodes[triangles.T]
    return np.asarray(triangles[cross(second - first, third - first) > 1e-9])
