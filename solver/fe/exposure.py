"""Where a dam meets air and water, and the thin layers of cells that conduction needs there."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from damtwin.solver.errors import ModelError
from damtwin.solver.fe.integration import face_rule, face_rule_at, scatter
from damtwin.solver.mesh.elements import Array, Indices
from damtwin.solver.fe.layers import Layered, cut_layers
from damtwin.solver.mesh.model import Faces, Mesh

_MOST_NODES = 40_000


def exposed_layers(mesh: Mesh, cells: Indices, thinnest: float) -> Layered:
    """Return `cells` in layers along their `upstream` faces and their other, `dry`, faces."""
    faces = {"upstream": mesh.boundary("upstream"), "dry": _dry_faces(mesh)}
    faces = {name: some[np.isin(some[:, 0], cells)] for name, some in faces.items()}
    if not any(map(len, faces.values())):
        raise ModelError("The zones that conduct heat have no face in air or water.")
    depth = _depth_below(mesh, np.vstack(list(faces.values())))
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
    """Return the distance to `faces`, taken as overlapping discs."""
    points, weights = mesh.face_element.quadrature(5)
    rule = face_rule_at(mesh, faces, points[None], weights[None])
    centres, normals = (v.reshape(-1, mesh.dimension) for v in (rule.positions, rule.normals))
    radii = np.repeat(
        np.linalg.norm(np.ptp(mesh.nodes[rule.nodes], axis=1), axis=1) / 4, len(points)
    )
    tree = KDTree(centres)

    def depth(places: Array) -> Array:
        apart, near = tree.query(places, k=range(1, min(6, len(centres)) + 1))
        across = np.einsum("pkx,pkx->pk", places[:, None] - centres[near], normals[near])
        beside = np.sqrt(np.maximum(apart**2 - across**2, 0)) - radii[near]
        return np.asarray(np.hypot(across, np.maximum(beside, 0)).min(axis=1))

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
