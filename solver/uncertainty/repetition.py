"""How far a study's results depend on its seed and on its number of samples."""

from dataclasses import dataclass, replace

import numpy as np

from damtwin.solver.mesh.elements import Array
from damtwin.solver.uncertainty.fields import RandomField
from damtwin.solver.uncertainty.indices import Attribution
from damtwin.solver.uncertainty.problem import Problem
from damtwin.solver.uncertainty.sampling import Method, Runner, solve
from damtwin.solver.uncertainty.surrogates import LEAST_SAMPLES, Design, Surrogate, draw, outputs


@dataclass(frozen=True)
class Replication:
    """A study to repeat on other samples, by the method that has passed its check."""

    problem: Problem
    field: RandomField
    method: Method
    errors: dict[str, Array]
    samples: int
    seed: int

    def figures(self, count: int, runner: Runner) -> dict[str, Array]:
        """Return moments, errors, sizes and maps by name, (replications, outputs, ...)."""
        found = list(runner.map(Replication._repeat, self, range(count)))
        return {name: np.array([each[name] for each in found]) for name in found[0]}

    def _repeat(self, number: int) -> dict[str, Array]:
        design = draw(self.problem, self.field, self.samples, self.seed, number)
        responses = solve(self.method, self.field, design.variables, Runner())
        fits = design.fit_all(list(outputs(responses, self.errors)), Runner())
        cells = np.arange(len(self.problem.cells))
        attribution = Attribution(self.field, cells, len(cells), np.ones(len(cells)))
        rows = [(*fit.moments, fit.chaos.loo_error, len(fit.chaos.terms)) for fit in fits]
        maps = [attribution(fit.chaos)[0].astype(np.float32) for fit in fits]
        figures = zip(("mean", "std", "loo_error", "terms"), np.array(rows).T, strict=True)
        return dict(figures) | {"sobol_first": np.array(maps)}


def convergence(design: Design, fits: list[Surrogate], runner: Runner) -> dict[int, list[float]]:
    """Return each output's validation error from an eighth, a quarter, half and all samples."""
    found = {}
    for step, parts in enumerate((8, 4, 2)):
        if (size := design.training // parts) >= LEAST_SAMPLES:
            stage = runner.part(step / 3, (step + 1) / 3)
            fewer = replace(design, training=size).fit_all([fit.output for fit in fits], stage)
            found[size] = [fit.validation_error for fit in fewer]
    return found | {design.training: [fit.validation_error for fit in fits]}
