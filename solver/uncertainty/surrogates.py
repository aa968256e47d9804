"""A surrogate for each response, and a verdict on it from samples that it never saw."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from damtwin.solver.errors import ModelError
from damtwin.solver.mesh.elements import Array
from damtwin.solver.uncertainty.chaos import Chaos, deviation_of
from damtwin.solver.uncertainty.fields import RandomField, latin_hypercube
from damtwin.solver.uncertainty.gradients import GradientRegression
from damtwin.solver.uncertainty.problem import Problem, Responses
from damtwin.solver.uncertainty.regression import Regression
from damtwin.solver.uncertainty.sampling import Runner

POOR = 0.1
"""A surrogate that misses more of the variance than this gives no indices."""
LEAST_SAMPLES = 10
_WORTH_A_SECOND_FIT = 0.02
_MOST_ENTRIES = 450_000_000

Quantity = Literal["frequency", "effective_mass", "participation", "displacement"]


@dataclass(frozen=True)
class Output:
    """One response in every sample, in SI units."""

    quantity: Quantity
    number: int
    """Which mode or sensor, from 0."""
    values: Array
    sampling_error: float
    gradients: Array | None = None
    axis: int | None = None
    """For a participation or an effective mass: the one along which the mode moves most."""


@dataclass(frozen=True)
class Surrogate:
    """An output's expansion. Errors are mean squares over the variance."""

    output: Output
    chaos: Chaos
    validation_error: float

    @property
    def error(self) -> float:
        """Return the worse of its two estimates of error, with that of the samples added."""
        return max(self.chaos.loo_error, self.validation_error) + self.output.sampling_error**2

    @property
    def quality(self) -> Literal["good", "poor", "constant"]:
        """Return whether its indices mean anything."""
        if not deviation_of(self.output.values):
            return "constant"
        return "good" if self.error <= POOR else "poor"

    @property
    def moments(self) -> tuple[float, float]:
        """Return the mean and standard deviation: of the samples, unless the surrogate is good."""
        if self.quality == "good":
            return self.chaos.mean, self.chaos.variance**0.5
        return float(self.output.values.mean()), float(deviation_of(self.output.values))


@dataclass(frozen=True, eq=False)
class Design:
    """The first `training` rows of `variables` are fitted, and the last `held_back` judge that."""

    variables: Array
    training: int
    held_back: int

    def fit(self, output: Output) -> Surrogate:
        """Return the surrogate of `output`, from its gradients if it has them."""
        values, fits = output.values[: self.training], []
        if output.gradients is not None:
            fits.append(self._by_gradients.fit(values, output.gradients[: self.training]))
        # Where modes swap, a frequency jumps, and no gradient shows that.
        enough = self.training > self.variables.shape[1]
        if not fits or (fits[0].loo_error > _WORTH_A_SECOND_FIT and enough):
            fits.append(self._by_values.fit(values))
        chaos, unseen = min(fits, key=lambda each: each.loo_error), slice(-self.held_back, None)
        misses = chaos(self.variables[unseen]) - output.values[unseen]
        variance = float(deviation_of(output.values)) ** 2
        return Surrogate(output, chaos, float((misses**2).mean()) / variance if variance else 0)

    def fit_all(self, found: Sequence[Output], runner: Runner) -> list[Surrogate]:
        """Return the surrogate of each output."""
        return list(runner.here().map(Design.fit, self, found))

    @cached_property
    def _by_gradients(self) -> GradientRegression:
        return GradientRegression(self.variables[: self.training])

    @cached_property
    def _by_values(self) -> Regression:
        return Regression(self.variables[: self.training])


def draw(
    problem: Problem, field: RandomField, samples: int, seed: int, replication: int = 0
) -> Design:
    """Return a Latin hypercube of `samples`, and a smaller one to validate with."""
    per_sample = len(problem.cells) * 10 + field.variables * (problem.count + problem.sensors + 20)
    if samples * per_sample > _MOST_ENTRIES:
        raise ModelError(
            f"{samples} samples of {len(problem.cells)} elements need too much memory. Ask for "
            f"{_MOST_ENTRIES // per_sample} at most: with gradients, a few dozen give good maps."
        )
    generator, held_back = np.random.default_rng([seed, replication]), max(20, samples // 10)
    parts = [latin_hypercube(size, field.variables, generator) for size in (samples, held_back)]
    return Design(np.vstack(parts), samples, held_back)


def outputs(found: Responses, errors: Mapping[str, Array]) -> Iterator[Output]:
    """Yield the frequencies, effective masses, participation factors and displacements."""
    modes = found.frequencies.shape[1]
    for mode, values in enumerate(found.frequencies.T):
        yield Output("frequency", mode, values, errors["spectrum"][mode], found.gradients[:, mode])
    axes = (found.participation**2).mean(axis=0).argmax(axis=1).tolist()
    powers: dict[Quantity, int] = {"effective_mass": 2, "participation": 1}
    for quantity, power in powers.items():
        for mode, axis in enumerate(axes):
            values, error = found.participation[:, mode, axis], errors["participation"][mode, axis]
            yield Output(quantity, mode, values**power, error, axis=axis)
    for sensor, values in enumerate(found.displacements.T):
        gradients = found.gradients[:, modes + sensor]
        yield Output("displacement", sensor, values, errors["displacements"][sensor], gradients)
