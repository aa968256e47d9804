"""Checks that a user's mesh can be solved. A refusal names an element by the file's number."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from damtwin.solver.errors import ModelError
from damtwin.solver.mesh.elements import Array, Element, Indices, Mask
from damtwin.solver.mesh.model import Faces, Mesh


def refuse(faulty: Mask, numbers: Indices, fault: str) -> None:
    """Refuse the mesh if any element is `faulty`; `fault` continues "Element 7 ..."."""
    if faulty.any():
        others = f" (and {faulty.sum() - 1} more)" if faulty.sum() > 1 else ""
        raise ModelError(f"Element {numbers[faulty.argmax()]}{others} {fault}")


def upright(nodes: Array, cells: Indices, element: Element, numbers: Indices) -> Indices:
    """Return `cells` with the mirrored ones turned over; refuse those that are flat or twisted."""
    places = nodes[cells] - nodes[cells[:, :1]]
    smallest = 1e-9 * np.abs(places).max(axis=(1, 2)) ** nodes.shape[1]
    positive, negative = np.ones((2, len(cells)), dtype=bool)
    for slopes in element.shape(np.vstack([element.nodes, element.quadrature(2)[0]]))[1]:
        volume = np.linalg.det(slopes.T @ places)
        positive &= volume > smallest
        negative &= volume < -smallest
    refuse(
        ~(positive | negative),
        numbers,
        f"is twisted, concave or collapsed. Check that its nodes are in the order that the "
        f"format gives for a {element.name}, or mesh that region again.",
    )
    mirrored = element.nodes[:, [1, 0, 2][: nodes.shape[1]]]
    mirror = np.abs(mirrored[:, None] - element.nodes).sum(axis=2).argmin(axis=1)
    return np.where(negative[:, None], cells[:, mirror], cells)


def face_normals(nodes: Array, corners: Indices) -> Array:
    """Return the outward normals of faces, each as long as its face is large."""
    points = nodes[corners]
    if nodes.shape[1] == 2:
        return np.asarray((points[:, 1] - points[:, 0])[:, ::-1] * [1, -1])
    return np.asarray(np.cross(points[:, 2] - points[:, 0], points[:, -1] - points[:, 1]) / 2)


def neighbours(nodes: Array, cells: Indices, element: Element, numbers: Indices) -> Indices:
    """Return the pairs of cells (2, pairs) that share a face; refuse cells that overlap there."""
    outline = np.array(element.outline.faces)
    corners = cells[:, outline].reshape(-1, outline.shape[1])
    keys = np.sort(corners, axis=1)
    order = np.lexsort(keys.T)
    same = np.asarray(~np.diff(keys[order], axis=0).any(axis=1))
    pairs = np.array([order[:-1][same], order[1:][same]])
    first, second = (face_normals(nodes, corners[side]) for side in pairs)
    folded = ((first * second).sum(axis=1) > 0) | np.append(same[1:], False)[same]
    overlapping = np.isin(np.arange(len(cells)), pairs[:, folded] // len(outline))
    refuse(overlapping, numbers, "overlaps its neighbour. Mesh that region again.")
    return pairs // len(outline)


def require_supports(mesh: Mesh, pairs: Indices, numbers: Indices) -> None:
    """Refuse a mesh of which some part can move or turn freely."""
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(mesh.cells),) * 2)
    _, part = connected_components(graph, directed=False)
    order = np.argsort(part, kind="stable")
    for cells in np.split(order, np.flatnonzero(np.diff(part[order])) + 1):
        nodes = mesh.cells[cells].ravel()
        held = mesh.nodes[nodes[mesh.fixed[nodes].all(axis=1)]]
        if len(held) == 0 or np.linalg.matrix_rank(held - held[0], 1e-6) < mesh.dimension - 1:
            refuse(
                np.ones(len(cells), dtype=bool),
                numbers[cells],
                "can move freely: that part of the mesh has too few fixed nodes. "
                "Add supports to it, or merge its nodes with its neighbour's.",
            )


def require_standing(mesh: Mesh) -> None:
    """Refuse a dam that seems to lie on its side, as one drawn with another axis up does."""

    def facing(faces: Faces) -> Array:
        corners = mesh.face_nodes(faces)[:, : mesh.face_element.corner_count]
        return np.asarray(face_normals(mesh.nodes, corners).sum(axis=0))

    ground = facing(mesh.faces_within(np.asarray(mesh.fixed.all(axis=1))))
    wet = facing(mesh.boundary("upstream"))
    if ground[-1] > -0.1 * np.abs(ground).max() and wet.any():
        raise ModelError(
            "The fixed faces are not underneath the dam, so the mesh seems to lie on its side. "
            'Say which axis of the file points up, such as up = "y".'
        )
