"""Heat conduction against NAFEMS T3 and T4, the temperature wave, and finer meshes."""

from dataclasses import replace

import numpy as np
import pytest
import skfem

from damtwin.solver.errors import ModelError
from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.expansion import skin_stress, thermal_readings
from damtwin.solver.fe.materials import Materials, uniform
from damtwin.solver.fe.probes import Probe
from damtwin.solver.fe.thermal import DAY, HeatProperties, Weather, conduct
from damtwin.solver.mesh.checks import upright
from damtwin.solver.mesh.elements import ELEMENTS
from damtwin.solver.mesh.foundation import Foundation
from damtwin.solver.mesh.gravity import Block, gravity_mesh
from damtwin.solver.mesh.model import Mesh
from damtwin.solver.mesh.section import section_mesh

DAYS = np.arange(1100)
OMEGA = 2 * np.pi / 365.25
FULL = np.full(len(DAYS), 1e3)
BARE = HeatProperties(1, DAY / 0.1, 1e7, 1e7)  # Diffusivity 0.1 m2/day, and no film.
WAVE = Weather(0 * DAYS, np.cos(OMEGA * DAYS), FULL)
KOYNA = [(0, 0), (70, 0), (19.25, 66.5), (14.8, 103), (0, 103)]


def box(kind, *axes):
    """Return a grid, in water at its least x and in air at its greatest."""
    family = {"quad": skfem.MeshQuad, "hexahedron": skfem.MeshHex, "tetra": skfem.MeshTet}[kind]
    grid, element = family.init_tensor(*axes), ELEMENTS[kind]
    nodes, cells = grid.p.T, grid.t.T[:, element.scikit_order].astype(np.intp)
    cells, zero = upright(nodes, cells, element, cells[:, 0]), 0 * cells[:, 0]
    mesh = Mesh(nodes, cells, element, ("concrete",), zero, (), zero - 1, nodes < -np.inf)
    wet, dry = (mesh.faces_within(nodes[:, 0] == x) for x in (axes[0][0], axes[0][-1]))
    return replace(mesh, boundaries={"upstream": wet, "downstream": dry})


def annual(series):
    """Return the complex amplitudes of the annual wave, after the first year."""
    waves = np.column_stack([np.cos(OMEGA * DAYS), -np.sin(OMEGA * DAYS), DAYS**0])
    parts = np.linalg.lstsq(waves[365:], series[365:])[0]
    return parts[0] + 1j * parts[1]


def test_nafems_t3():
    seconds = np.linspace(0, 32, 321)
    weather = Weather(100 * np.sin(np.pi * seconds / 40), 0 * seconds, 1 + 0 * seconds, step=0.1)
    bar = box("quad", np.linspace(0, 0.1, 101), [0, 0.01])
    heat = conduct(bar, ["concrete"], weather, HeatProperties(35, 7200 * 440.5, 1e11, 1e11), 0)
    assert heat.at([[0.08, 0]])[-1, 0] == pytest.approx(36.6031, abs=0.05)


def test_nafems_t4():
    plate = box("quad", np.linspace(0, 0.6, 91), np.linspace(0, 1, 151))
    x, y = plate.nodes.T
    cooled = np.vstack([plate.faces_within(x == 0.6), plate.faces_within(y == 1)])
    plate = replace(
        plate, boundaries={"upstream": plate.faces_within(y == 0), "downstream": cooled}
    )
    steady = Weather(np.zeros(2), np.full(2, 100.0), np.ones(2))
    heat = conduct(plate, ["concrete"], steady, HeatProperties(52, 1e6, 750, 1e11))
    assert heat.at([[0.6, 0.2]])[-1, 0] == pytest.approx(18.254, abs=0.01)


@pytest.mark.parametrize("kind", ["quad", "hexahedron", "tetra"])
def test_the_wave_in_a_wall_that_is_two_cells_thick(kind):
    wall = box(kind, [0, 5, 10], *[[0, 5]] * (1 if kind == "quad" else 2))
    depths = np.array([1, 2.5, 5, 7.5])
    waves = annual(conduct(wall, ["concrete"], WAVE, BARE).at([[x, 2, 2] for x in depths]))
    kappa = (1 + 1j) * np.sqrt(OMEGA / 0.2)
    # The error of linear cells that are about a third of their depth thick.
    exact = np.sinh(kappa * (10 - depths)) / np.sinh(10 * kappa)
    assert waves == pytest.approx(exact, abs=0.025 if kind == "tetra" else 0.01)


def test_a_tall_wall_bends_and_is_stressed_as_beam_theory_says():
    wall = box("quad", np.linspace(0, 10, 5), np.linspace(0, 200, 41))
    fixed = np.repeat(wall.nodes[:, 1:] == 0, 2, axis=1)
    wall = replace(wall, fixed=fixed, plane="stress", incompatible_modes=True)
    body, heat = Elasticity(wall, uniform(30e9, 0, 2400)), conduct(wall, ["concrete"], WAVE, BARE)
    up = (0, 0, 1)
    probes = [Probe("sway", (5, 0, 200)), Probe("rise", (5, 0, 200), up)]
    probes += [Probe("face", (0, 0, 102), up, quantity="stress")]
    sway, rise, stress = annual(thermal_readings(body, heat, probes))
    span = (1 + 1j) * np.sqrt(OMEGA / 0.2) * 10
    mean, difference = np.tanh(span / 2) / span, 6 / span * (1 / np.tanh(span / 2) - 2 / span)
    assert sway == pytest.approx(1e-5 * difference / 10 * 200**2 / 2, rel=0.01)
    assert rise == pytest.approx(1e-5 * mean * 200, rel=0.015)
    assert stress == pytest.approx(3e5 * (mean + difference / 2 - 1), rel=0.015)
    face = np.flatnonzero((wall.nodes == [0, 100]).all(axis=1))[0]
    missed = WAVE.water[800] - heat.equivalent(800)[face]
    assert skin_stress(body, heat, 800)[face] == pytest.approx(-3e5 * missed, rel=1e-3)


def test_the_wet_face_follows_the_level():
    wall = box("quad", [0, 1], np.linspace(0, 40, 21))
    weather = Weather(20 + 0 * DAYS, 4 + 0 * DAYS, np.where(DAYS < 550, 30.0, 10))
    face = conduct(wall, ["concrete"], weather).at([[0, 2], [0, 20], [0, 38]])
    wet = 4 + 16 * (1 / 500) / (1 / 500 + 1 / 2 + 1 / 13)
    assert face[[549, -1]] == pytest.approx(np.array([[wet, wet, 20], [wet, 20, 20]]), abs=0.02)


def test_default_meshes_of_a_dam_agree_with_a_much_finer_one():
    random = np.random.default_rng(0)
    air = 10 + 10 * np.cos(OMEGA * DAYS) + np.convolve(random.normal(size=1100), [0.7] * 5, "same")
    weather = Weather(air, 0.7 * air.clip(0), 90 + 10 * np.sin(DAYS / 50))
    rock, materials = (
        Foundation(150, 150),
        Materials(*np.repeat([[3e10], [0.2], [2400], [1e-5]], 2, 1)),
    )
    probes = [Probe(str(z), (6, 10, z)) for z in (100, 70, 40)]

    def sway(mesh):
        heat = conduct(mesh, ["concrete"], weather)
        assert np.isnan(heat.at([[30, 10, -20]])).all()
        readings = thermal_readings(Elasticity(mesh, materials), heat, probes)
        return readings - readings.mean(axis=0)

    fine = sway(section_mesh(KOYNA, foundation=rock, refinement=4))
    for mesh in (section_mesh(KOYNA, foundation=rock), gravity_mesh(KOYNA, [Block("B", 20)], rock)):
        assert sway(mesh) == pytest.approx(fine, abs=0.025 * np.ptp(fine))


def test_a_gap_in_the_weather_and_an_unknown_zone_are_refused():
    with pytest.raises(ModelError, match="air record has no value at step 1"):
        Weather(np.array([1, np.nan]), np.ones(2), np.ones(2))
    with pytest.raises(ModelError, match="granite"):
        conduct(box("quad", [0, 1], [0, 1]), ["granite"], WAVE)
