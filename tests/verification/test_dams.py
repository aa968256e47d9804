"""Koyna, Pine Flat, two NAFEMS problems, and CalculiX. docs/verification.md has the sources."""

import importlib
from dataclasses import replace

import numpy as np
import pytest

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.integration import face_rule, scatter
from damtwin.solver.fe.locate import interpolation
from damtwin.solver.fe.materials import uniform
from damtwin.solver.fe.modal import natural_modes
from damtwin.solver.fe.static import Loads, forces, solve_static
from damtwin.solver.fe.stress import tensors_at
from damtwin.solver.fe.water import push
from damtwin.solver.mesh.arch import Arch, arch_mesh
from damtwin.solver.mesh.foundation import Foundation
from damtwin.solver.mesh.gravity import Block, gravity_mesh
from damtwin.solver.mesh.section import section_mesh
from support import ROOT, program
from support.mechanics import KOYNA, ON_ROCK, agrees, cube

KOYNA_CONCRETE = uniform(31.027e9, 0.2, 2643)
PINE_FLAT = [(0, 0), (95.805, 0), (29.236, 85.344), (20.976, 97.536), (15.292, 109.728)]
PINE_FLAT += [(14.859, 121.92), (5.105, 121.92), (5.105, 102.108)]
KOYNA_MM = {
    "stress": {"water": (10.924, 2.750), "weight": (-7.673, -5.079)},
    "strain": {"water": (10.592, 2.693), "weight": (-7.364, -4.862)},
}


def crest_mm(body, level, point):
    row = interpolation(body.mesh, [point])
    parts = solve_static(body, Loads(level)).parts
    return {name: 1e3 * (row @ field)[0, [0, -1]] for name, field in parts.items()}


@pytest.mark.parametrize("plane", ["stress", "strain"])
def test_koyna_crest(plane):
    found = crest_mm(Elasticity(section_mesh(KOYNA, plane), KOYNA_CONCRETE), 91.75, (0, 0, 103))
    for part, reference in KOYNA_MM[plane].items():
        agrees(f"Koyna, plane {plane}, {part}", found[part], reference, rel=2e-3)


@pytest.mark.parametrize(
    ("level", "hertz"),
    [(None, [3.008, 7.986, 10.852, 15.741]), (91.75, [2.640, 6.660, 10.668, 12.758])],
)
def test_koyna_frequencies(level, hertz):
    modes = natural_modes(Elasticity(section_mesh(KOYNA, "stress"), KOYNA_CONCRETE), 4, level)
    agrees(f"Koyna, level {level}", modes.frequencies_hz, hertz, rel=2e-3)


def test_koyna_as_a_block_of_bricks():
    body = Elasticity(gravity_mesh(KOYNA, [Block("B1", 15)]), KOYNA_CONCRETE)
    for part, found in crest_mm(body, 91.75, (0, 7, 103)).items():
        agrees(f"Koyna in bricks, {part}", found, KOYNA_MM["strain"][part], rel=0.012)
    agrees("Koyna in bricks", 2 * np.pi * natural_modes(body, 1).frequencies_hz, [19.281], rel=0.01)


def test_pine_flat_dry():
    body = Elasticity(section_mesh(PINE_FLAT, "stress"), uniform(22.41e9, 0.2, 2483))
    hertz = natural_modes(body, 4).frequencies_hz
    agrees("Pine Flat", hertz, [3.136, 6.588, 8.724, 11.417], rel=2e-3)
    found = crest_mm(body, 116.13, (5.105, 0, 121.92))
    agrees("Pine Flat crest", [found["water"][0], found["weight"][0]], [17.98, -9.62], rel=2e-3)


def test_pine_flat_on_massless_rock():
    mesh = section_mesh(PINE_FLAT, "stress", Foundation(305, 122))
    both = replace(ON_ROCK, modulus=np.full(2, 22.41e9), poisson=np.full(2, 0.2))
    body = Elasticity(mesh, replace(both, density=np.array([2483.0, 0])))
    agrees("Pine Flat on rock", 1 / natural_modes(body, 1).frequencies_hz, [0.4037], rel=5e-3)


def test_nafems_fv32():
    mesh = cube("quad9", 16, 8)
    along, across = mesh.nodes.T
    nodes = np.column_stack([10 * along, (across - 0.5) * (5 - 4 * along)])
    mesh = replace(mesh, nodes=nodes, fixed=mesh.fixed | (along == 0)[:, None], plane="stress")
    hertz = natural_modes(Elasticity(mesh, uniform(200e9, 0.3, 8000)), 6).frequencies_hz
    agrees("FV32", hertz, [44.623, 130.03, 162.70, 246.05, 379.90, 391.44], rel=1e-3)


def test_nafems_le10():
    mesh = cube("hexahedron20", 12, 12, 4)
    out, around, up = mesh.nodes.T
    # Cells shrink towards the point that is read, and keep their midside nodes midway.
    marks = np.linspace(0, 1, 13)
    radial, angle = (np.interp(each, marks, marks**1.7) for each in (out, around))
    x = (2 + 1.25 * radial) * np.cos(angle * np.pi / 2)
    y = (1 + 1.75 * radial) * np.sin(angle * np.pi / 2)
    rim = out == 1
    fixed = np.column_stack([rim | (around == 1), rim | (around == 0), rim & (up == 0.5)])
    mesh = replace(mesh, nodes=np.column_stack([x, y, 0.6 * up - 0.3]), fixed=fixed)
    body, top = (
        Elasticity(mesh, uniform(210e9, 0.3, 7800)),
        face_rule(mesh, mesh.faces_within(up == 1)),
    )
    moved = body.displacement(scatter(top.nodes, push(top, np.array(1e6)), len(x)))
    agrees("LE10", tensors_at(body, [(2, 0, 0.3)], moved).stress[0, 1, 1] / 1e6, -5.38, rel=0.02)


@pytest.fixture
def calculix(monkeypatch):
    program("ccx")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("calculix")


def test_calculix_agrees_on_an_arch_on_rock(calculix):
    arch = Arch(239, 45, 166, 50, 110, 70, 2, 6, overhang=2, bulge=2, base_offset=10)
    mesh = arch_mesh(arch, foundation=Foundation(30, 30), divisions=(1, 10, 5))
    body = Elasticity(mesh, ON_ROCK)
    rise = 0.1 * (mesh.nodes[:, 2] - 194) + 0.05 * mesh.nodes[:, 0]
    loads = Loads(237, temperature=rise)
    expected, _ = calculix.static(body, forces(body, loads)["water"], True, rise)
    found = solve_static(body, loads).displacement
    agrees("Arch, largest mm", 1e3 * np.abs(found).max(), 1e3 * np.abs(expected).max(), rel=1e-3)
    assert np.abs(found - expected).max() < 1e-3 * np.abs(expected).max()
    hertz, _ = calculix.frequencies(body, 20)
    agrees("Arch", natural_modes(body, 20).frequencies_hz, hertz, rel=1e-4)


def test_calculix_agrees_on_bricks_with_incompatible_modes(calculix):
    blocks = [Block("B1", 20, base=30), Block("B2", 20)]
    body = Elasticity(gravity_mesh(KOYNA, blocks, Foundation(60, 60)), ON_ROCK)
    expected, _ = calculix.static(body, body.upstream.forces(91.75))
    found = body.displacement(body.upstream.forces(91.75))
    # The two programs' incompatible modes are not the same on distorted bricks.
    agrees("Blocks, largest mm", 1e3 * found.max(), 1e3 * expected.max(), rel=5e-3)
    assert np.abs(found - expected).max() < 5e-3 * expected.max()
