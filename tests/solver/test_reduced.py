"""The reduced basis answers as the full model does."""

from dataclasses import replace

import numpy as np
import pytest

from damtwin.solver import reduced
from damtwin.solver.errors import ModelError
from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.probes import Probe, readout
from damtwin.solver.fe.static import Loads, Vehicle, solve_static
from damtwin.solver.mesh.foundation import Foundation
from damtwin.solver.mesh.gravity import Block, gravity_mesh
from damtwin.solver.reduced import Reduced
from support.mechanics import KOYNA, ON_ROCK

MESH = gravity_mesh(KOYNA, [Block("A", 20, 20), Block("B", 20)], Foundation(100, 100), 0.6)
FIELD = np.random.default_rng(0).uniform(0.8, 1.2, len(MESH.cells))
BODY = Elasticity(MESH, replace(ON_ROCK, multiplier=FIELD))
PROBES = [
    Probe("crest", (2, 30, 103), reference=(2, 30, 1)),
    Probe("anchor", (2, 10, 21), reference=(2, 10, -30)),
    Probe("heel", (2, 30, 4), (0, 0, 1), quantity="stress"),
    Probe("toe", (60, 30, 4), (1, 0, -1), quantity="strain"),
]


def exact(loads, moduli):
    body = Elasticity(MESH, replace(BODY.materials, modulus=moduli))
    return solve_static(body, loads).read(readout(body, PROBES))


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for part, values in expected.items():
        assert found[part] == pytest.approx(values, rel=1e-4, abs=1e-18), part


def test_every_part_is_within_tolerance_for_moduli_far_from_the_reference():
    model, random = Reduced(BODY, PROBES), np.random.default_rng(1)
    for level in (-5, 0.5, 30, 70, 103, 108):
        moduli = ON_ROCK.modulus * 5 ** random.uniform(-1, 1, 2)
        loads = Loads(level, 9, silt_level=25, ice=1e5, horizontal_g=0.1, uplift=True)
        rise = random.normal(size=len(MESH.nodes))
        loads = replace(loads, temperature=rise, vehicles=(Vehicle(3e5, random.uniform(0, 40)),))
        assert_same(model.read(loads, moduli), exact(loads, moduli))
    assert model.full_solves == 0


def test_the_reference_moduli_need_no_more_than_the_influence_fields():
    model = Reduced(BODY, PROBES)
    assert_same(model.read(Loads(77)), exact(Loads(77), ON_ROCK.modulus))
    assert model.size == len(PROBES)


@pytest.mark.parametrize("most_vectors", [600, 0])
def test_a_population_at_many_levels_is_right_from_the_basis_or_the_full_model(
    monkeypatch, most_vectors
):
    monkeypatch.setattr(reduced, "_MOST_VECTORS", most_vectors)
    model, random = Reduced(BODY, PROBES), np.random.default_rng(2)
    moduli, levels = ON_ROCK.modulus * random.uniform(0.3, 3, (3, 2)), random.uniform(-3, 106, 40)
    found = model.water(moduli, levels)
    expected = np.array([exact(Loads(level), moduli[2])["water"] for level in levels[:6]])
    assert (np.abs(found[2, :6] - expected) < 1e-4 * np.abs(found[2]).max(axis=0)).all()
    assert_same(model.read(Loads(90), moduli[0]), exact(Loads(90), moduli[0]))
    assert (model.full_solves > 0) == (most_vectors == 0)


def test_a_model_without_probes_or_with_a_fixed_one_still_answers():
    moduli = ON_ROCK.modulus * [1, 2]
    assert Reduced(BODY, []).read(Loads(50), moduli)["water"].shape == (0,)
    model = Reduced(BODY, [Probe("bottom", (2, 10, -100)), PROBES[0], PROBES[0]])
    assert model.read(Loads(50), moduli)["water"][0] == pytest.approx(0, abs=1e-15)
    assert model.full_solves == 0


@pytest.mark.parametrize("moduli", [[1e9], [1e9, 0], [1e9, np.nan]])
def test_impossible_moduli_are_refused(moduli):
    with pytest.raises(ModelError, match="concrete, rock"):
        Reduced(BODY, PROBES).read(Loads(50), np.array(moduli))


@pytest.mark.parametrize("most_vectors", [600, 12, 0])
def test_a_whole_field_is_right_also_when_the_basis_fills_up(monkeypatch, most_vectors):
    monkeypatch.setattr(reduced, "_MOST_VECTORS", most_vectors)
    model, random = Reduced(BODY, []), np.random.default_rng(3)
    for level in (30, 70, 103):
        moduli = ON_ROCK.modulus * random.uniform(0.5, 2, 2)
        body = Elasticity(MESH, replace(BODY.materials, modulus=moduli))
        field = solve_static(body, Loads(level)).displacement.ravel()[body.free]
        error = model.respond(Loads(level), moduli)[1] - field
        assert error @ body.stiffness @ error < 5e-5**2 * (field @ body.stiffness @ field)
    assert model.size <= most_vectors + 1
