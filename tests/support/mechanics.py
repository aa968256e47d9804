"""Small meshes of any element, and a check that shows computed beside reference values."""

from dataclasses import replace

import numpy as np
import pytest
import skfem

from damtwin.solver.fe.materials import Materials
from damtwin.solver.mesh.elements import ELEMENTS
from damtwin.solver.mesh.model import Mesh

KOYNA = [(0, 0), (70, 0), (19.25, 66.5), (14.8, 103), (0, 103)]
ON_ROCK = Materials(*np.array([[30e9, 15e9], [0.2, 0.25], [2400, 0], [1e-5, 8e-6]]))
SOLIDS = [name for name, element in ELEMENTS.items() if element.face]
_GRIDS = {(2, 3): skfem.MeshTri, (2, 4): skfem.MeshQuad, (3, 4): skfem.MeshTet}


def agrees(name, computed, reference, rel):
    """Check values against their reference; `pytest -s` shows both."""
    with np.printoptions(precision=5):
        print(f"\n{name}: computed {np.array(computed)}, reference {np.array(reference)}")
    assert computed == pytest.approx(reference, rel=rel)


def cube(kind, *counts, jitter=0.0):
    """Return the unit square or cube, unsupported; `jitter` moves its inner corners."""
    element = ELEMENTS[kind]
    dimension = element.nodes.shape[1]
    counts = np.broadcast_to(counts, dimension)
    family = _GRIDS.get((dimension, element.corner_count), skfem.MeshHex)
    grid = family.init_tensor(*(np.linspace(0, 1, count + 1) for count in counts))
    corners = grid.p.T[grid.t.T]
    if element.is_simplex:
        flipped = np.linalg.det(corners[:, 1:] - corners[:, :1]) < 0
        corners[flipped, :2] = corners[flipped, 1::-1]
    else:
        corners = corners.min(axis=1)[:, None] + np.array(element.outline.corners) / counts
    inner = ((corners > 1e-9) & (corners < 1 - 1e-9)).all(axis=2, keepdims=True)
    corners += (
        jitter * inner * np.sin(corners @ np.arange(5, 5 + dimension**2).reshape(dimension, -1))
    )
    linear = ELEMENTS[kind.rstrip("0123456789")]
    points = (linear.shape(element.nodes)[0] @ corners).reshape(-1, dimension)
    nodes, cells = np.unique(points.round(12) + 0.0, axis=0, return_inverse=True)
    zero = np.zeros(len(corners), dtype=np.intp)
    free = np.zeros(nodes.shape, dtype=bool)
    return Mesh(nodes, cells.reshape(len(zero), -1), element, ("a",), zero, (), zero - 1, free)


def wall(kind, size, counts, **options):
    """Return a block that stands on z = 0 and has water at x = 0."""
    mesh = cube(kind, *counts)
    x, z = mesh.nodes[:, 0], mesh.nodes[:, -1]
    marks = {"upstream": x == 0, "downstream": x == 1, "base": z == 0, "crest": z == 1}
    boundaries = {name: mesh.faces_within(mark) for name, mark in marks.items()}
    fixed = mesh.fixed | (z == 0)[:, None]
    return replace(mesh, nodes=mesh.nodes * size, fixed=fixed, boundaries=boundaries, **options)
