"""Where a dam meets air and water, and the thin layers of cells that conduction needs there."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from damtwin.solver.errors import ModelError
from damtwin.solver.fe.integration import face_rule, jacobians, scatter
from damtwin.solver.fe.layers import Layered, cut_layers
from damtwin.solver.mesh.elements import Array, Indices
from damtwin.solver.mesh.model import Faces, Mesh

_MOST_NODES = 40_000


def exposed_layers(mesh: Mesh, cells: Indices, thinnest: float) -> Layered:
    """Return `cells` in layers along their `upstream` faces and their other, `dry`, faces."""
    faces = {"upstream": mesh.boundary("upstream"), "dry": _dry_faces(mesh)}
    faces = {name: some[np.isin(some[:, 0], cells)] for name, some in faces.items()}
    if not any(map(len, faces.values())):
        raise ModelError("The zones that conduct heat have no face in air or water.")
    # Sides are searched apart, or the narrow faces of one would hide the wide faces of the next.
    exposed = np.vstack(list(faces.values()))
    normals = face_rule(mesh, exposed).normals[:, 0]
    side = np.hstack([normals, -normals]).argmax(axis=1)
    depths = [_depth_below(mesh, exposed[side == one]) for one in np.unique(side)]

    def depth(places: Array) -> Array:
        return np.asarray(np.min([below(places) for below in depths], axis=0))

    most = max(_MOST_NODES, 2 * len(mesh.nodes))
    return cut_layers(mesh, cells, faces, depth, thinnest, most)


def _dry_faces(mesh: Mesh) -> Faces:
    """Return the downstream faces and crest, or if they have no name, all that are left free."""
    if len(mesh.boundary("downstream")):
        return np.vstack([mesh.boundary("downstream"), mesh.boundary("crest")])
    taken = np.zeros((len(mesh.cells), len(mesh.element.faces)), dtype=bool)
    held = mesh.faces_within(np.asarray(mesh.fixed.any(axis=1)))
    for faces in (held, mesh.boundary("upstream"), mesh.boundary("base")):
        taken[tuple(faces.T)] = True
    return np.asarray(mesh.surface[~taken[tuple(mesh.surface.T)]])


def _depth_below(mesh: Mesh, faces: Faces) -> Callable[[Array], Array]:
    """Return the distance to `faces`, each taken as flat around its nearest sample point."""
    element, corners = mesh.face_element, mesh.nodes[mesh.face_nodes(faces)]
    points = element.quadrature(2)[0]
    values, derivatives = element.shape(points)
    samples = (values @ corners).reshape(-1, mesh.dimension)
    tangents = jacobians(corners, derivatives).reshape(len(samples), mesh.dimension, -1)
    inverses, tree = np.linalg.pinv(tangents), KDTree(samples)

    def depth(places: Array) -> Array:
        nearest = np.full(len(places), np.inf)
        for near in tree.query(places, k=range(1, min(3, len(samples)) + 1))[1].T:
            apart, start = places - samples[near], points[near % len(points)]
            foot = np.clip(start + np.einsum("prx,px->pr", inverses[near], apart), 0, 1)
            if element.is_simplex:
                foot /= np.maximum(foot.sum(axis=1, keepdims=True), 1)
            apart -= np.einsum("pxr,pr->px", tangents[near], foot - start)
            nearest = np.minimum(nearest, np.linalg.norm(apart, axis=1))
        return nearest

    return depth


def areas_below(mesh: Mesh, name: str, levels: Array) -> Array:
    """Return each node's share in m2 of the boundary `name` below each level, (nodes, levels)."""
    if len(mesh.boundary(name)) == 0:
        return np.zeros((len(mesh.nodes), len(levels)))
    rule = face_rule(mesh, mesh.boundary(name))
    # Each quadrature point stands for a strip, which the water covers gradually.
    strip = np.ptp(mesh.nodes[rule.nodes, -1], axis=1)[:, None, None] * 0.42 + 1e-9
    wet = np.clip((levels - rule.positions[..., -1:]) / strip + 0.5, 0, 1)
    shares = rule.values.swapaxes(1, 2) @ (wet * rule.weights[..., None])
    return scatter(rule.nodes, shares, len(mesh.nodes))


def surface_layer(mesh: Mesh) -> float:
    """Return how deep the cells at the named boundaries reach, in m, on average by area."""
    faces = np.vstack(list(mesh.boundaries.values()))
    rule = face_rule(mesh, faces)
    inward = rule.positions[:, :1] - mesh.nodes[mesh.cells[faces[:, 0]]]
    reach = (inward * rule.normals[:, :1]).sum(axis=2).max(axis=1)
    return float(np.average(reach, weights=rule.weights.sum(axis=1)))
