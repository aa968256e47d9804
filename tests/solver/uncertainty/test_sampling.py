from dataclasses import replace

import numpy as np
import pytest

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.materials import uniform
from damtwin.solver.fe.modal import natural_modes
from damtwin.solver.fe.probes import Probe, readout
from damtwin.solver.fe.static import Loads, solve_static
from damtwin.solver.mesh.arch import Arch, arch_mesh
from damtwin.solver.uncertainty.fields import RandomField, independent, latin_hypercube
from damtwin.solver.uncertainty.perturbation import second_order
from damtwin.solver.uncertainty.problem import paired, pose
from damtwin.solver.uncertainty.sampling import TOLERANCE, Runner, sample
from damtwin.solver.uncertainty.subspace import Subspace

MESH = arch_mesh(Arch(60, 60, 150, 50, 90, 60, 4, 12, base_offset=10), divisions=(1, 6, 3))
BODY = Elasticity(MESH, uniform(25e9, 0.17, 2450))
PROBES = [Probe("crest", (0, 0, 60)), Probe("side", (0, 0, 30), (0, 1, 0))]
VARIABLES = latin_hypercube(40, 18, np.random.default_rng(0))
MULTIPLIERS = RandomField(independent(18), 0.1).multipliers(VARIABLES[:4])


@pytest.fixture(scope="module")
def problem():
    return pose(BODY, 4, probes=PROBES, level=55)


def test_exact_samples_are_the_modes_and_displacements_of_the_changed_dam(problem):
    changed = replace(BODY, materials=replace(BODY.materials, multiplier=MULTIPLIERS[0]))
    found, modes = problem.exact(MULTIPLIERS[:1]), natural_modes(changed, 4, 55)
    assert found.spectrum[0] == pytest.approx(modes.frequencies_hz)
    assert found.participation[0] ** 2 == pytest.approx(modes.effective_mass, rel=1e-4)
    water = solve_static(changed, Loads(55)).read(readout(changed, PROBES))["water"]
    assert found.displacements[0] == pytest.approx(water)


def test_gradients_are_those_of_finite_differences(problem):
    step = 1e-4 * np.random.default_rng(1).normal(size=18)
    found = problem.exact(MULTIPLIERS[0] + np.array([0 * step, step, -step]))
    values = np.hstack([found.frequencies, found.displacements])
    assert found.gradients[0] @ step == pytest.approx((values[1] - values[2]) / 2, rel=1e-4)


@pytest.mark.parametrize(
    ("prepare", "tolerance"),
    [(second_order, 1e-3), (lambda p: Subspace(p, 1), 1e-3), (lambda p: Subspace(p, 2), 2e-5)],
)
def test_fast_methods_agree_with_exact_solves(problem, prepare, tolerance):
    """Values are of higher order in the variation than shapes, and so than gradients."""
    found, exact = prepare(problem)(MULTIPLIERS), problem.exact(MULTIPLIERS)
    for name, allowed in {"frequencies": 1, "displacements": 1, "participation": 40}.items():
        truth = getattr(exact, name)
        assert (
            np.abs(getattr(found, name) - truth).max() < allowed * tolerance * np.abs(truth).max()
        )
    misses = np.linalg.norm(found.gradients - exact.gradients, axis=2)
    assert (misses < 3 * tolerance**0.5 * np.linalg.norm(exact.gradients, axis=2)).all()


def test_only_the_chosen_cells_vary():
    problem, factors = pose(BODY, 2, np.array([3, 7])), np.ones(18)
    factors[[3, 7]] = 0.8, 1.1
    changed = replace(BODY, materials=replace(BODY.materials, multiplier=factors))
    found = second_order(problem)(factors[None, [3, 7]]).frequencies[0]
    assert found == pytest.approx(natural_modes(changed, 2).frequencies_hz, rel=1e-4)


def test_modes_that_swap_keep_their_shapes_and_signs():
    which, signs = paired(np.array([[0.3, -0.95, 0], [0.95, 0.3, 0.1]]))
    assert (which.tolist(), signs.tolist()) == ([1, 0], [-1, 1])


def test_sampling_steps_down_until_the_check_passes(problem):
    mild, wild = (
        sample(problem, RandomField(independent(18), cov), VARIABLES, Runner()) for cov in (0.05, 1)
    )
    assert (mild.name, mild.rejected) == ("second order", {})
    assert 0 < mild.error < TOLERANCE
    assert wild.rejected["second order"] > TOLERANCE >= wild.error
    exact = problem.exact(RandomField(independent(18), 1).multipliers(VARIABLES[-5:])).spectrum
    spectrum = wild.responses.spectrum
    assert (np.abs(spectrum[-5:] - exact) < 2 * TOLERANCE * spectrum.std(axis=0)).all()
