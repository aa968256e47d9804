"""Points on, near and off a mesh."""

import json
from dataclasses import replace

import numpy as np
import pytest

from damtwin.solver.errors import ModelError
from damtwin.solver.fe.locate import find, interpolation
from support import shared
from support.mechanics import SOLIDS, cube


def test_sensors_on_a_surveyed_slope_are_read_and_one_outside_is_refused_by_name():
    case, expected = (
        json.loads(shared(f"cases/18-sensor-on-or-off-mesh/{name}.json").read_text())
        for name in ("input", "expected")
    )
    mesh = replace(
        cube("triangle", 1), nodes=np.array(case["nodes"]), cells=np.array(case["triangles"])
    )
    inside = {name: value for name, value in expected["values"].items() if value is not None}
    rows = interpolation(mesh, [case["sensors"][name] for name in inside])
    assert rows @ case["nodal_value"] == pytest.approx(list(inside.values()))
    with pytest.raises(ModelError, match=r"^outside at \[2600150.0, 480.0\] is outside"):
        interpolation(mesh, list(case["sensors"].values()), list(case["sensors"]))


@pytest.mark.parametrize("kind", SOLIDS)
def test_a_linear_field_is_exact_anywhere_in_distorted_cells(kind):
    mesh = cube(kind, 3, jitter=0.07)
    points = np.random.default_rng(0).random((200, mesh.dimension))
    assert interpolation(mesh, points) @ mesh.nodes == pytest.approx(points, abs=1e-10)


@pytest.mark.parametrize("kind", SOLIDS)
def test_a_point_snaps_within_a_millimetre_of_a_sheared_face(kind):
    mesh = cube(kind, 2)
    nodes = 30 * mesh.nodes
    nodes[:, 0] += 3 * nodes[:, -1]
    outward = np.array([1, 0, -3]) / 10**0.5
    points = np.array([30 + 33, 10, 11]) + np.outer([0.9e-3, 1.1e-3], outward)
    assert (find(replace(mesh, nodes=nodes), points)[0] >= 0).tolist() == [True, False]
