"""Sudden changes: a part of the dam whose stiffness steps, or one sensor whose zero does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from damtwin.solver.inverse.field import Fit, Step
from damtwin.solver.inverse.misfit import Series
from damtwin.solver.mesh.elements import Array

_MOST_NEW_STEPS = 3
_WORTH_TRYING = 4.0
_SIGNIFICANT = 5.0
"""In standard errors. It is this high because every day and every part is tried."""
_STILL_LIKELY = 2.0
_LEAST_CHANGE = 0.02
_FEWEST_AFTER = 4
_CLOSE_CALL = 4.0
"""In squared standard errors: such a tie goes to the dam rather than a sensor, or to the known."""
_SAMPLED_DAYS = 16
_NEARBY = np.array([-21, -13, -8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8, 13, 21])


def with_steps(fit: Fit, known: Sequence[Step] = ()) -> Fit:
    """Return the fit with each step that the readings prove.

    One that is `known` from an earlier inversion stays on less, so that no loss comes and goes.
    """
    for step in known:
        fit = _tried(fit, _settled(fit, step, favoured=step), _STILL_LIKELY) or fit
    for _ in range(_MOST_NEW_STEPS):
        days, scores = _scan(fit, suspects := _suspects(fit))
        index, suspect = np.unravel_index(np.abs(scores).argmax(), scores.shape)
        if abs(scores[index, suspect]) < _WORTH_TRYING:
            break
        step = _settled(fit, replace(suspects[suspect], day=days[index]))
        if (stepped := _tried(fit, step, _SIGNIFICANT)) is None:
            break
        fit = stepped
    return fit


def _tried(fit: Fit, step: Step, needed: float) -> Fit | None:
    """Return the fit with a step, if its size is worth naming and `needed` standard errors.

    The error grows if steps on other days score as well, or the sensors share their noise.
    """
    trial = fit.with_step(step).with_noise_refitted()
    index, posterior = len(fit.terms) + trial.steps.index(step), trial.posterior(trial.free())
    size, error = abs(posterior.move[index]), np.sqrt(posterior.covariance[index, index])
    others = _scan(trial, [replace(step, day=-np.inf)])[1]
    is_proved = size >= needed * error * max(np.sqrt(trial.dispersion()), np.std(others))
    is_slight = step.part is not None and size * fit.scale(step) < _LEAST_CHANGE
    return trial.solved().with_noise_refitted() if is_proved and not is_slight else None


def _suspects(fit: Fit) -> list[Step]:
    # Sections come first, and so win the tie with a zone that lies in only one.
    parts = range(len(fit.anchor.prior.parts))[::-1]
    suspects = [Step(-np.inf, part, sags=sags) for part in parts for sags in (True, False)]
    return suspects + [Step(-np.inf, sensor=place) for place in fit.series]


def _days(fit: Fit) -> Array:
    days = np.unique(np.concatenate([one.days for one in fit.series.values()]))
    return days[_FEWEST_AFTER : 1 - _FEWEST_AFTER]


def _settled(fit: Fit, step: Step, favoured: Step | None = None) -> Step:
    """Return the best step near this one, choosing its suspect and its day by turns."""
    days = _days(fit)
    for _ in range(2):
        step = _best(fit, [replace(each, day=step.day) for each in _suspects(fit)], favoured)
        near = days[(np.searchsorted(days, step.day) + _NEARBY).clip(0, len(days) - 1)]
        step = _best(fit, [replace(step, day=day) for day in near.tolist()], favoured)
    return step


def _best(fit: Fit, steps: Sequence[Step], favoured: Step | None) -> Step:
    score, weight = np.zeros((2, len(steps)))
    for place, one in fit.series.items():
        white = one.whiten(_columns(fit, steps, place))
        score += fit.rests[place] @ white
        weight += (white**2).sum(axis=0)
    suspect = favoured and (favoured.part, favoured.sensor)
    points = [(step.part is not None) + 2 * ((step.part, step.sensor) == suspect) for step in steps]
    return steps[int(np.argmax(score**2 / (weight + 1) + _CLOSE_CALL * np.array(points)))]


def _scan(fit: Fit, suspects: Sequence[Step]) -> tuple[Array, Array]:
    """Return days, and roughly how many standard errors (days, suspects) a step on each has."""
    days = _days(fit)
    scores, weights = np.zeros((2, len(days), len(suspects)))
    for place, one in fit.series.items():
        columns, first = _columns(fit, suspects, place), np.searchsorted(one.days, days)
        after = len(one.days) - first
        counts = (after >= _FEWEST_AFTER)[:, None]
        weighed = one.noise.weigh(one.days, fit.rests[place])
        scores += counts * _sums_onward(columns * weighed[:, None])[first]
        squares = _sums_onward(columns**2)[first] / after.clip(1)[:, None]
        weights += counts * squares * _unit_information(one)[first, None]
    return days, scores / np.sqrt(weights + 1)


def _columns(fit: Fit, steps: Sequence[Step], place: int) -> Array:
    return np.column_stack([fit.step_column(step, place, fit.tangents[-1]) for step in steps])


def _sums_onward(rows: Array) -> Array:
    return np.pad(np.cumsum(rows[::-1], axis=0)[::-1], [(0, 1), (0, 0)])


def _unit_information(one: Series) -> Array:
    """Return that of a unit step before each reading. Only near the ends does it change quickly."""
    count = len(one.days)
    near = np.geomspace(_FEWEST_AFTER, count / 2, _SAMPLED_DAYS // 2).astype(int)
    sampled = np.unique([near, count - near])
    steps = (np.arange(count)[:, None] >= sampled).astype(float)
    exact = (one.whiten(steps) ** 2).sum(axis=0)
    return np.asarray(np.interp(np.arange(count + 1), sampled, exact))
