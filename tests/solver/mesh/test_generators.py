"""The generators give sound meshes, with the volume and the faces of their description."""

import numpy as np
import pytest

from damtwin.solver.errors import ModelError
from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.integration import face_rule, volumes
from damtwin.solver.fe.locate import find
from damtwin.solver.mesh.arch import Arch, arch_mesh
from damtwin.solver.mesh.foundation import Foundation
from damtwin.solver.mesh.gravity import Block, gravity_mesh
from damtwin.solver.mesh.outline import cross
from damtwin.solver.mesh.section import section_mesh
from support.mechanics import KOYNA, ON_ROCK

KEYED = [(0, -4), (5, -4), (5, 0), (40, 3), (20, 25), (14, 25), (6, 50), (-2, 50), (0, 46)]


def area(outline):
    points = np.array(outline, dtype=float)
    return abs(cross(points, np.roll(points, -1, axis=0)).sum()) / 2


def projected(mesh, name):
    rule = face_rule(mesh, mesh.boundary(name))
    return (rule.normals * rule.weights[..., None]).sum(axis=(0, 1))


@pytest.mark.parametrize("outline", [KOYNA, KEYED, [(0, 0), (30, 0), (0, 40)]])
@pytest.mark.parametrize("foundation", [None, Foundation(60, 40)])
def test_section_fills_its_outline_and_is_wet_over_its_height(outline, foundation):
    mesh, z = section_mesh(outline, foundation=foundation), np.array(outline)[:, 1]
    assert volumes(mesh)[mesh.zone == 0].sum() == pytest.approx(area(outline))
    assert projected(mesh, "upstream")[0] == pytest.approx(-np.ptp(z))
    sides = sum(projected(mesh, name) for name in ("upstream", "downstream", "crest", "base"))
    assert sides == pytest.approx([0, 0], abs=1e-9)


def test_random_jagged_outlines_are_meshed_whole():
    random = np.random.default_rng(0)
    for _ in range(25):
        angles = np.linspace(0.1, 3, 9) + random.uniform(-0.1, 0.1, 9)
        top = random.uniform(20, 60, (9, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
        outline = np.vstack([(-61, -5), (61, -5 + random.uniform(-9, 3)), top])
        mesh = section_mesh(outline, foundation=Foundation(50, 50))
        assert volumes(mesh)[mesh.zone == 0].sum() == pytest.approx(area(outline))


def test_order_of_corners_and_survey_coordinates_change_nothing():
    def crest(outline, level):
        body = Elasticity(section_mesh(outline, foundation=Foundation(90, 90)), ON_ROCK)
        return body.displacement(body.upstream.forces(level)).max()

    surveyed = np.array([*KOYNA, KOYNA[0]])[::-1] + np.array([2_600_100.3, 412.7])
    assert crest(surveyed, 502.7) == pytest.approx(crest(KOYNA, 90), rel=1e-4)


@pytest.mark.parametrize(
    ("outline", "message"),
    [
        ([(0, 0), (70, 0), (0, 100), (10, 100)], "crosses itself"),
        ([(0, 0), (1, 1), (2, 2)], "no area"),
        ([(0, 0), (10, 50), (-10, 50)], "no base"),
    ],
)
def test_unusable_outlines_are_refused(outline, message):
    with pytest.raises(ModelError, match=message):
        section_mesh(outline)


@pytest.mark.parametrize("foundation", [None, Foundation(100, 100)])
def test_blocks_on_a_bank_stand_on_their_own_bases(foundation):
    mesh = gravity_mesh(KOYNA, [Block("A", 10, 66.5), Block("B", 25)], foundation, start=500)
    found = [volumes(mesh)[mesh.section == index].sum() for index in (0, 1)]
    assert found == pytest.approx([10 * 36.5 * (19.25 + 14.8) / 2, 25 * area(KOYNA)])
    assert projected(mesh, "upstream") == pytest.approx([-365 - 2575, 0, 0], abs=1e-6)
    assert mesh.nodes[:, 1].min() == 500


def test_gravity_dam_refuses_what_only_a_section_can_take():
    with pytest.raises(ModelError, match='kind = "section"'):
        gravity_mesh(KEYED, [Block("A", 10)])
    with pytest.raises(ModelError, match="Block A has its base at 200"):
        gravity_mesh(KOYNA, [Block("A", 10, 200)])


def test_arch_has_its_volume_and_room_for_an_anchor_in_the_rock():
    arch = Arch(239, 45, 166, 50, 110, 80, 2, 6, overhang=1, bulge=1, crown=(9e5, 6e6))
    mesh = arch_mesh(arch, ["L", "M", "R"], Foundation(67, 67), divisions=(2, 21, 8))
    simpson = 45 / 6 * (166 * 2 + 4 * 108 * 4 + 50 * 6)
    assert volumes(mesh)[mesh.zone == 0].sum() == pytest.approx(simpson, rel=1e-4)
    cells, _ = find(mesh, [(9e5 - 1, 6e6, z) for z in (196, 161)])
    assert (mesh.zone[cells].tolist(), mesh.section[cells].tolist()) == ([0, 1], [1, -1])


def test_arch_is_symmetric_unless_its_valley_floor_is_offset():
    even = arch_mesh(Arch(100, 100, 240, 60, 150, 90, 4, 14), divisions=(1, 12, 6))
    askew = arch_mesh(Arch(100, 100, 240, 60, 150, 90, 4, 14, base_offset=25))
    assert (len(even.cells), len(askew.cells)) == (72, 320)
    assert even.centres[:, 1].mean() == pytest.approx(0, abs=1e-9)
    assert askew.centres[:, 1].mean() > 5


def test_arch_that_curls_up_is_refused():
    with pytest.raises(ModelError, match="lengths and radii"):
        arch_mesh(Arch(100, 100, 400, 60, 100, 90, 4, 14))


def test_a_mesh_too_large_to_solve_is_refused():
    with pytest.raises(ModelError, match="Lower the refinement"):
        gravity_mesh(KOYNA, [Block("A", 5000)], Foundation(150, 150), refinement=4)
