"""Train each named model, on the whole record and again at each rolling origin."""

from dataclasses import dataclass, replace

import numpy as np

from damtwin.solver.errors import ModelError
from damtwin.solver.predict.behaviour import Behaviour, level_rate
from damtwin.solver.predict.learned import EVALUATORS
from damtwin.solver.predict.loads import Array, Series
from damtwin.solver.predict.record import Record
from damtwin.solver.predict.regression import RECIPES, blend

MODELS = (*RECIPES, *EVALUATORS, "lstm-fe")
NEED_RESPONSES = ("fe", "hybrid", "lstm-fe")


@dataclass(frozen=True)
class Fold:
    """A behaviour, and the later readings that it has not seen."""

    behaviour: Behaviour
    later: Record

    def run(self) -> tuple[Series, Array]:
        """Return the residuals of the later readings, and their expected values."""
        expected = self.behaviour.expected(self.later.factors, self.later.frame)
        known = np.isfinite(expected)
        return Series(self.later.times, self.later.values - expected), expected[known]


def train(model: str, record: Record, seed: int) -> tuple[Behaviour, list[Fold]]:
    """Return the behaviour learned from the whole record, and the folds that validate it."""
    if model in NEED_RESPONSES and (record.responses is None or "level" not in record.usable):
        raise ModelError(
            f"The model {model} needs the dam's geometry, the sensor's position and a reservoir "
            "level that varies. Describe them, or use auto."
        )
    if model == "lstm-fe":
        return _switching(record, seed)
    if model in RECIPES:
        guided = model == "auto" and record.responses and "level" in record.usable
        final, folds = blend(record, RECIPES[model] + (RECIPES["hybrid"] if guided else []))
        return Behaviour(final), [
            Fold(Behaviour(curve), record.sample(start, end)) for curve, start, end in folds
        ]
    from damtwin.solver.predict.learners import learn

    def learned(part: Record) -> Behaviour:
        return Behaviour(learned=learn(model, part, seed))

    return learned(record), [
        Fold(learned(record.take(record.times < start)), record.sample(start, end))
        for start, end in record.origins(2)
    ]


def _switching(record: Record, seed: int) -> tuple[Behaviour, list[Fold]]:
    """Hand over from the LSTM to the FE model at the rate of level change that validates best."""
    lstm, folds = train("lstm", record, seed)

    def with_curve(behaviour: Behaviour, part: Record) -> Behaviour:
        return replace(behaviour, curve=blend(part, RECIPES["fe"])[0])

    def switched(fast: float) -> list[Fold]:
        return [replace(fold, behaviour=replace(fold.behaviour, fast=fast)) for fold in paired]

    def misfit(fast: float) -> float:
        return sum(float(np.sum(fold.run()[0].values ** 2)) for fold in switched(fast))

    paired = [
        Fold(
            with_curve(fold.behaviour, record.take(record.times < fold.later.times[0])),
            fold.later,
        )
        for fold in folds
    ]
    rates = np.nanquantile(level_rate(record.factors, record.frame), [0, 0.25, 0.5, 0.75, 0.9, 1])
    fast = min(map(float, rates), key=misfit)
    return replace(with_curve(lstm, record), fast=fast), switched(fast)
