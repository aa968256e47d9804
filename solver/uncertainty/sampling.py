"""Sampling by the fastest method that agrees with exact solves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from damtwin.solver.mesh.elements import Array
from damtwin.solver.uncertainty.chaos import deviation_of
from damtwin.solver.uncertainty.fields import RandomField
from damtwin.solver.uncertainty.perturbation import SecondOrder, second_order
from damtwin.solver.uncertainty.problem import Problem, Responses, joined
from damtwin.solver.uncertainty.subspace import Subspace

CHECKS = 8
TOLERANCE = 0.05
"""The largest error of a fast method: its root mean square over the standard deviation."""
_MOST_SECOND_ORDER_ENTRIES = 60_000_000
_CELL_SOLVES_WORTH_SPREADING = 50_000

Method = Callable[[Array], Responses]
Spread = Callable[[Callable[[Any, Any], Any], Any, Sequence[Any]], Iterator[Any]]
"""Yields `work(shared, task)` for each task, in order, wherever it likes to run them."""


def in_turn(work: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any]) -> Iterator[Any]:
    """Run the tasks in this process."""
    return map(partial(work, shared), tasks)


@dataclass(frozen=True)
class Runner:
    """Where tasks run, and who is told the share of them that is done."""

    spread: Spread = in_turn
    report: Callable[[float], object] = float

    def map(
        self, work: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any]
    ) -> Iterator[Any]:
        """Yield `work(shared, task)` for each task."""
        for done, result in enumerate(self.spread(work, shared, tasks), 1):
            self.report(done / len(tasks))
            yield result

    def part(self, start: float, end: float) -> "Runner":
        """Return the runner of one stage of the work."""
        return replace(self, report=lambda share: self.report(start + share * (end - start)))

    def here(self) -> "Runner":
        """Return a runner for tasks that are too short to send elsewhere."""
        return replace(self, spread=in_turn)


@dataclass(frozen=True)
class Sampled:
    """Responses, with gradients by the field's variables, and how far they can be trusted."""

    responses: Responses
    name: str
    method: Method
    errors: dict[str, Array]
    """For `spectrum`, `displacements` and `participation`, as `TOLERANCE` measures them."""
    rejected: dict[str, float]
    """The faster methods that failed, and their errors."""

    @property
    def error(self) -> float:
        """Return the worst error of a frequency or a displacement."""
        return float(np.r_[self.errors["spectrum"], self.errors["displacements"]].max())


def sample(
    problem: Problem, field: RandomField, variables: Array, runner: Runner, exact: bool = False
) -> Sampled:
    """Return the responses to each row of `variables`. The first rows are also solved exactly."""
    checks = variables[:CHECKS]
    truth = solve(problem.exact, field, checks, runner.part(0, 0.1).here())
    # An expansion's variance is close to its mean squared gradient, so no full run is wasted.
    likely = np.sqrt((truth.gradients.astype(float) ** 2).sum(axis=2).mean(axis=0))
    rejected: dict[str, float] = {}
    for name, method in () if exact else _fast_methods(problem, len(variables)):
        misses = _misses(solve(method, field, checks, Runner()), truth)
        error = float(_ratio(np.r_[misses["spectrum"], misses["displacements"]], likely).max())
        if error <= TOLERANCE:
            found = solve(method, field, variables, runner.part(0.1, 1))
            sampled = Sampled(found, name, method, _errors(found, truth), rejected)
            if (error := sampled.error) <= TOLERANCE:
                return sampled
            del found, sampled
        rejected[name] = error
    found = solve(problem.exact, field, variables, runner.part(0.1, 1))
    return Sampled(found, "exact", problem.exact, _errors(found, found), rejected)


def solve(method: Method, field: RandomField, variables: Array, runner: Runner) -> Responses:
    """Return the responses by one method, unchecked, with gradients by the `variables`."""
    multipliers, is_quick = field.multipliers(variables), isinstance(method, SecondOrder)
    tasks = np.array_split(multipliers, 1 + (len(variables) - 1) // (50 if is_quick else 4))
    if is_quick or multipliers.size < _CELL_SOLVES_WORTH_SPREADING:
        runner = runner.here()
    parts = (
        replace(part, gradients=field.pull_back(task[:, None], part.gradients).astype(np.float32))
        for part, task in zip(runner.map(call, method, tasks), tasks, strict=True)
    )
    return joined(parts, len(variables))


def _fast_methods(problem: Problem, samples: int) -> Iterator[tuple[str, Method]]:
    cells, energies = len(problem.cells), len(problem.eigenvalues) + problem.sensors
    entries = cells * max(energies * cells, 2 * len(problem.body.free))
    if cells <= 3 * samples and entries <= _MOST_SECOND_ORDER_ENTRIES:
        yield "second order", second_order(problem)
    yield "one subspace step", Subspace(problem, 1)
    yield "two subspace steps", Subspace(problem, 2)


def _misses(found: Responses, truth: Responses) -> dict[str, Array]:
    return {
        name: np.sqrt(((getattr(found, name)[: len(exact)] - exact) ** 2).mean(axis=0))
        for name, exact in vars(truth).items()
        if name in ("spectrum", "displacements", "participation")
    }


def _errors(found: Responses, truth: Responses) -> dict[str, Array]:
    misses = _misses(found, truth).items()
    return {name: _ratio(miss, deviation_of(getattr(found, name))) for name, miss in misses}


def _ratio(miss: Array, deviation: Array) -> Array:
    return np.asarray(miss / np.where(deviation > 0, deviation, np.inf))
