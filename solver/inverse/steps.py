"""Sudden changes: a part of the dam whose stiffness steps, or one sensor whose zero does."""

from collections.abc import Iterator

import numpy as np

from damtwin.solver.inverse.field import Fit, Step
from damtwin.solver.inverse.misfit import Series
from damtwin.solver.mesh.elements import Array

_MOST_STEPS = 4
_WORTH_TRYING = 5.0
_SIGNIFICANT = 6.0
"""In standard errors. It is this high because every day and every part is tried."""
_FEWEST_AFTER = 4
_SENSOR_HANDICAP = 10.0
"""In squared standard errors: where it is a close call, the dam has changed, not the sensor."""
_SAMPLED_DAYS = 16


def with_steps(fit: Fit) -> Fit:
    """Return the fit with each step that the readings prove, the clearest first."""
    for _ in range(_MOST_STEPS):
        found = _clearest(fit)
        if found is None:
            break
        trial = fit.with_step(found).with_noise_refitted()
        if _significance(trial, found) < _SIGNIFICANT:
            break
        fit = trial.solved().with_noise_refitted()
    return fit


def _clearest(fit: Fit) -> Step | None:
    days, scores, weights = _scan(fit)
    day = float(days[(scores**2 / weights).sum(axis=0).argmax()])
    rests = fit.white_residuals(fit.posterior(fit.free()).move)
    steps = list(_suspects(fit, day))
    score, weight = np.zeros((2, len(steps)))
    for place, one in fit.series.items():
        columns = [fit.step_column(step, place, fit.tangents[-1]) for step in steps]
        white = one.whiten(np.column_stack(columns))
        score += rests[place] @ white
        weight += (white**2).sum(axis=0)
    gains = score**2 / (weight + 1) - [_SENSOR_HANDICAP * (step.part is None) for step in steps]
    return steps[gains.argmax()] if gains.max() > _WORTH_TRYING**2 else None


def _suspects(fit: Fit, day: float) -> Iterator[Step]:
    for part in range(len(fit.anchor.prior.parts)):
        yield from (Step(day, part, sags=sags) for sags in (True, False))
    yield from (Step(day, sensor=place) for place in fit.series)


def _significance(fit: Fit, step: Step) -> float:
    """Return a step's size in standard errors, or in its scatter over all days if that is more."""
    index = len(fit.terms) + fit.steps.index(step)
    posterior = fit.posterior(fit.free())
    _, scores, weights = _scan(fit)
    columns = [fit.step_column(step, place, fit.tangents[-1]) for place in fit.series]
    pattern = np.array([column.sum() / max(1, np.count_nonzero(column)) for column in columns])
    others = pattern @ scores / np.sqrt(pattern**2 @ weights + 1e-300)
    scatter = max(1, np.sqrt(np.mean(others**2)))
    return float(abs(posterior.move[index]) / np.sqrt(posterior.covariance[index, index]) / scatter)


def _scan(fit: Fit) -> tuple[Array, Array, Array]:
    """Return days, and the score and information (sensors, days) of a unit step on each."""
    days = np.unique(np.concatenate([one.days for one in fit.series.values()]))
    rests = fit.white_residuals(fit.posterior(fit.free()).move)
    both = np.array([_unit_steps(one, rests[place], days) for place, one in fit.series.items()])
    return days, both[:, 0], both[:, 1]


def _unit_steps(one: Series, white: Array, days: Array) -> tuple[Array, Array]:
    count = len(white)
    scores = np.append(np.cumsum(one.noise.weigh(one.days, white)[::-1])[::-1], 0)
    scores[:_FEWEST_AFTER] = scores[count - _FEWEST_AFTER + 1 :] = 0
    # The information changes slowly but for near the ends, so a few days give it everywhere.
    near = np.geomspace(_FEWEST_AFTER, count / 2, _SAMPLED_DAYS // 2).astype(int)
    sampled = np.unique([near, count - near])
    weights = (one.whiten(1.0 * (np.arange(count)[:, None] >= sampled)) ** 2).sum(axis=0)
    first = np.searchsorted(one.days, days)
    return scores[first], np.interp(first, sampled, weights).clip(1e-300)
