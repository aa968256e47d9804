"""Sets the sensitivity study against plain sampling, scikit-learn and OpenTURNS, on one thread.

    python benchmarks/sensitivity.py sampling     # and the whole command, against eigsh
    python benchmarks/sensitivity.py regression   # against lars_path, with and without gradients
    python benchmarks/sensitivity.py openturns    # needs `pip install openturns`; takes minutes
    python benchmarks/sensitivity.py large        # 5,000 bricks, independent and correlated

The arches are the simulated ones of examples/random-fields. Times are processor seconds.
"""

import argparse
import os
import resource
import shutil
import signal
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import orjson
from harness import damtwin
from scipy import linalg
from scipy.sparse.linalg import eigsh
from sklearn.linear_model import lars_path

from damtwin.api import configuration
from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.mesh.elements import Array
from damtwin.solver.uncertainty.chaos import Chaos
from damtwin.solver.uncertainty.fields import RandomField, independent, latin_hypercube
from damtwin.solver.uncertainty.gradients import GradientRegression
from damtwin.solver.uncertainty.problem import Responses, pose
from damtwin.solver.uncertainty.regression import Regression, hyperbolic
from damtwin.solver.uncertainty.sampling import Runner, sample, solve
from damtwin.twin import physics

EXAMPLES = Path(__file__).parents[1] / "examples" / "random-fields"
MODES = 20
PLAIN_SAMPLES = 36
GRAVITY_DAM = f"""
name = "Simulated gravity dam"
simulated = true
materials.concrete.modulus_gpa = 30
materials.rock.modulus_gpa = 15
[geometry]
kind = "gravity"
outline = [[0, 0], [88, 0], [10, 98], [10, 112], [0, 112]]
blocks = [{", ".join(f'{{ name = "B{number}", length = 33 }}' for number in range(6))}]
[[sensors]]
id = "PL1"
kind = "displacement"
unit = "mm"
position = [4, 105, 112]
"""
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Data:
    """Samples to fit, and others to validate on."""

    points: Array
    responses: Responses
    unseen: Array
    truth: Array

    def errors(self, fits: list[Chaos]) -> Array:
        """Return each mode's validation error."""
        return np.array([f.error_on(self.unseen, self.truth[:, i]) for i, f in enumerate(fits)])


def timed(work: Callable[[], _Result]) -> tuple[_Result, float]:
    """Return what `work` returns, and its processor seconds."""
    start = time.process_time()
    return work(), time.process_time() - start


def arch(name: str) -> tuple[Elasticity, RandomField]:
    """Return an example's body, and independent moduli with 10% variation."""
    structure = configuration.read(EXAMPLES / name / "dam.toml").description().structure
    body = Elasticity(physics.build_mesh(structure), physics.build_materials(structure))
    return body, RandomField(independent(len(body.moduli)), 0.1)


def data(name: str, samples: int) -> Data:
    """Return an example's samples."""
    body, field = arch(name)
    generator = np.random.default_rng(0)
    points, unseen = (latin_hypercube(n, field.variables, generator) for n in (samples, 2000))
    found = sample(pose(body, MODES), field, points, Runner())
    truth = solve(found.method, field, unseen, Runner()).frequencies
    return Data(points, found.responses, unseen, truth)


def sampling() -> None:
    """Time 2,000 samples, and check them on samples that the study itself did not check."""
    body, field = arch("unsymmetric")
    points = latin_hypercube(2000, field.variables, np.random.default_rng(0))
    problem, posing = timed(lambda: pose(body, MODES))
    found, ours = timed(lambda: sample(problem, field, points, Runner()))

    def plain(multiplier: Array) -> Array:
        changed = replace(body, materials=replace(body.materials, multiplier=multiplier))
        eigenvalues, _ = eigsh(changed.stiffness.tocsc(), MODES, problem.mass, sigma=0)
        return np.sqrt(np.sort(eigenvalues)) / (2 * np.pi)

    exact, each = timed(lambda: [plain(row) for row in field.multipliers(points[-PLAIN_SAMPLES:])])
    theirs, spectrum = each / PLAIN_SAMPLES * len(points), found.responses.spectrum
    errors = (spectrum[-PLAIN_SAMPLES:] - exact) / spectrum.std(axis=0)
    rms = np.sqrt((errors**2).mean(axis=0))
    print(f"eigsh: {theirs:.0f} s, extrapolated from {PLAIN_SAMPLES} samples")
    print(f"{found.name}: {posing + ours:.1f} s, {theirs / (posing + ours):.0f}x")
    print(f"error: median mode {np.median(rms):.1%}, worst mode {rms.max():.1%} (rms)")
    print(f"largest single error: {np.abs(errors).max():.1%}")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(EXAMPLES / "unsymmetric" / "dam.toml", folder)
        damtwin(Path(folder), "apply")
        cost = damtwin(Path(folder), "sensitivity")
    print(f"whole command: {cost}, {theirs / cost.cpu_s:.0f}x")


def by_lars_path(points: Array, outputs: Array, degree: int, share_gram: bool) -> list[Chaos]:
    """Return the paper's fits: the whole path, and one QR for all its leave-one-out errors."""
    count, variables = points.shape
    terms = hyperbolic(np.arange(variables), degree, 0.75)
    design = terms.at(points, "hermite").T
    scaled = np.asfortranarray((design - design.mean(axis=0)) / design.std(axis=0))
    gram, fits = scaled.T @ scaled if share_gram else None, []
    for values in outputs.T:
        standard = (values - values.mean()) / values.std()
        order = lars_path(scaled, standard, Gram=gram, max_iter=count - 3, return_path=False)[1]
        q, r = linalg.qr(np.column_stack([np.ones(count), design[:, order]]), mode="economic")
        inverse, projections = linalg.lapack.dtrtri(r)[0], q.T @ values
        misses = (values[:, None] - np.cumsum(q * projections, 1)) / (1 - np.cumsum(q**2, 1))
        traces = np.cumsum((inverse**2).sum(axis=0))
        errors = (misses**2).mean(axis=0) * (1 + traces) * count / (count - 1 - np.arange(len(r)))
        size = int(errors.argmin()) + 1
        mean, *rest = inverse[:size, :size] @ projections[:size]
        fits.append(Chaos(variables, mean, terms[np.array(order[: size - 1])], np.array(rest), 0))
    return fits


def regression() -> None:
    """Fit 20 frequencies each way, at the degree that suits the paper's method on each arch."""
    for name, samples, degree in (("symmetric", 800, 3), ("unsymmetric", 2000, 2)):
        print(f"{name}, {samples} samples: time, and median validation error of {MODES} modes")
        _compare(data(name, samples), degree)


def _compare(given: Data, degree: int) -> None:
    points, values = given.points, given.responses.frequencies

    def by_values(degrees: range) -> list[Chaos]:
        return list(map(Regression(points, degrees=degrees).fit, values.T))

    def by_gradients(count: int) -> list[Chaos]:
        gradients = given.responses.gradients[:count].swapaxes(0, 1)
        return list(map(GradientRegression(points[:count]).fit, values[:count].T, gradients))

    ways = {
        f"lars_path, degree {degree}": lambda: by_lars_path(points, values, degree, False),
        "the same with one Gram matrix": lambda: by_lars_path(points, values, degree, True),
        "values, the same candidates": lambda: by_values(range(degree, degree + 1)),
        "values, adaptive degree": lambda: by_values(range(2, 6)),
        "gradients": lambda: by_gradients(len(points)),
        "gradients, a quarter of the samples": lambda: by_gradients(len(points) // 4),
    }
    peer = None
    for name, way in ways.items():
        fits, seconds = timed(way)
        errors = given.errors(fits)
        peer = peer or (seconds, errors)
        print(
            f"  {name}: {seconds:.2f} s, {peer[0] / seconds:.1f}x, {np.median(errors):.1e}; "
            f"better in {(errors < peer[1]).sum()} modes, at worst {(errors / peer[1]).max():.2f}x"
        )


def openturns() -> None:
    """Fit the first frequency of the smaller arch, in 200 s and 8 GB at most."""
    import openturns as ot

    given = data("symmetric", 800)
    values, count = given.responses.frequencies[:, 0], given.points.shape[1]
    fit, ours = timed(lambda: Regression(given.points).fit(values))
    print(f"damtwin, from values: {ours:.3f} s, error {given.errors([fit])[0]:.1e}", flush=True)
    resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
    signal.alarm(200)
    ot.TBB.Disable()
    order = ot.HyperbolicAnisotropicEnumerateFunction(count, 0.75)
    basis = ot.OrthogonalProductPolynomialFactory([ot.HermiteFactory()] * count, order)
    candidates = ot.FixedStrategy(basis, 1 + len(hyperbolic(np.arange(count), 3, 0.75)))
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    algorithm = ot.FunctionalChaosAlgorithm(
        given.points,
        values[:, None],
        ot.JointDistribution([ot.Normal()] * count),
        candidates,
        ot.LeastSquaresStrategy(selection),
    )
    _, theirs = timed(algorithm.run)
    predicted = np.ravel(algorithm.getResult().getMetaModel()(given.unseen))
    error = ((predicted - given.truth[:, 0]) ** 2).mean() / given.truth[:, 0].var()
    print(f"OpenTURNS {ot.__version__}: {theirs:.0f} s, error {error:.1e}, {theirs / ours:.0f}x")


def large() -> None:
    """Run the default command on a gravity dam on rock."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "dam.toml").write_text(GRAVITY_DAM)
        damtwin(Path(folder), "apply")
        for options in ((), ("--correlation-length", 30)):
            cost = damtwin(Path(folder), "sensitivity", *options)
            answer = orjson.loads(cost.output)
            good = sum(mode["quality"] == "good" for mode in answer["frequency"])
            facts = (
                f"{key} {answer[key]}" for key in ("elements", "variables", "samples", "method")
            )
            print(*options, f"{cost}; {', '.join(facts)}; {good} good frequencies")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sampling, regression, openturns, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
