"""The accuracy of inversion, on the simulated dam of the demo.

    python benchmarks/inversion.py coverage    # errors and intervals in 100 trials
    python benchmarks/inversion.py damage      # a block loses 15%, in ten trials
    python benchmarks/inversion.py healthy     # ten years without damage, inverted --every 30 days

The readings come from a mesh twice as fine as the one inverted (1.25 times for heat), with
unknown zeros, season, drift, white and slow noise, and 1% spikes.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import argparse
from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.expansion import thermal_readings
from damtwin.solver.fe.thermal import conduct
from damtwin.solver.inverse.bench import FINER, Bench
from damtwin.solver.inverse.calibrate import Calibration, calibrate
from damtwin.solver.inverse.misfit import Record
from damtwin.solver.inverse.prior import Part
from damtwin.solver.mesh.elements import Array
from damtwin.twin import physics
from damtwin.twin.simulation.dam import description
from damtwin.twin.simulation.truth import MODULI_GPA, Simulation, Statics, body
from damtwin.twin.times import DAY

TRUTH = np.array([*MODULI_GPA.values()]) * 1e9
BOUNDS = {"concrete": (18e9, 45e9), "rock": (6e9, 30e9)}
PROBES = physics.probes(description().sensors)
FOUR = ("PL-B2-crest", "PL-B5-crest", "PL-B2-rock", "PL-B5-rock")
START, WINDOW, YEARS = 14_610 * DAY, 1096, 13


class Trials:
    """Thirteen years of one weather, and the twin's model with some of the pendulums."""

    def __init__(self, simulation: Simulation, names: Sequence[str] | None = None) -> None:
        self.simulation = simulation
        probes = [each for each in PROBES if names is None or each.name in names]
        ids = [each.id for each in simulation.sensors]
        self.columns = [ids.index(each.name) for each in probes]
        self.bench = Bench(body(), list(BOUNDS), probes, finer=cache(lambda: body(FINER).mesh))
        heat = conduct(self.bench.body.mesh, ["concrete"], simulation.weather)
        self.thermal = cache(lambda dam: thermal_readings(dam, heat, probes))

    def draw(self) -> Array:
        """Return the whole record, with new errors."""
        self.simulation.renew_instruments()
        return self.simulation.readings(self.simulation.times, spikes=0.01)

    def invert(self, values: Array, end: int, last: Calibration | None = None) -> Calibration:
        """Invert the three years up to day `end`, as the server does after `last`."""
        rows = slice(end - WINDOW, end)
        days, levels = self.simulation.times[rows] / DAY, values[rows, 0]

        def records(dam: Elasticity) -> list[Record]:
            pairs = zip(self.columns, self.thermal(dam).T, strict=True)
            return [Record(days, levels, values[rows, n] / 1e3, heat[rows]) for n, heat in pairs]

        parts = last.fit.anchor.prior.parts if last else ()
        steps = last.fit.steps if last else ()
        known = [(s.day, s.sensor if s.part is None else parts[s.part]) for s in steps]
        return calibrate(self.bench, records, BOUNDS, TRUTH, 1000, known)


def simulated() -> Simulation:
    """Return the dam and its weather."""
    return Simulation(Statics(2, 2, 1.25), START, round(YEARS * 365.25))


def coverage(simulation: Simulation) -> None:
    """Print the errors and the intervals' coverage in 100 windows, each with its own errors."""
    trials, found = Trials(simulation, FOUR), []
    for end in np.linspace(WINDOW, len(simulation.times), 100).astype(int):
        parts = trials.invert(trials.draw(), end).parts
        found.append(
            [(parts[Part(z)].value, parts[Part(z)].low, parts[Part(z)].high) for z in BOUNDS]
        )
    by_zone = np.transpose(found / TRUTH[:, None], (1, 2, 0))
    for name, (value, low, high) in zip(BOUNDS, by_zone, strict=True):
        print(
            f"{name}: mean error {value.mean() - 1:+.1%}, worst {np.abs(value - 1).max():.1%}, "
            f"{(np.abs(value - 1) <= 0.02).sum()} within 2%; intervals of "
            f"{np.mean(high - low) / 2:.1%} either way hold the truth in "
            f"{((low < 1) & (high > 1)).sum()} of 100"
        )


def losses(found: Calibration) -> Iterator[str]:
    """Yield the parts that have lost 5% significantly, in a step or against the truth."""
    for step, width in found.steps:
        if step.part is not None and step.size < min(np.log(0.95), -width):
            part = found.fit.anchor.prior.parts[step.part]
            yield f"{part.section or part.zone} {-np.expm1(step.size):.0%}"
    for part, each in found.parts.items():
        if each.value < 0.95 * (true := MODULI_GPA[part.zone] * 1e9) and each.high < true:
            yield f"{part.section or part.zone} {1 - each.value / true:.0%}"


def damage(simulation: Simulation, count: int = 10) -> None:
    """Print what inversions 30 and 60 days after a loss name, for losses in every season."""
    trials, right = Trials(simulation), 0
    for day in WINDOW + 213 * np.arange(count):
        simulation.softened_since = int(simulation.times[day])
        values = trials.draw()
        first = trials.invert(values, day + 30)
        named = [
            sorted(set(losses(each))) for each in (first, trials.invert(values, day + 60, first))
        ]
        right += {loss.split()[0] for loss in named[1]} == {simulation.statics.weak_block}
        print(f"  level {values[day : day + 60, 0].mean():.0f} m: {named[0]}, then {named[1]}")
    print(f"{simulation.statics.weak_block} alone is named after 60 days in {right} of {count}")


def healthy(simulation: Simulation, every: int) -> None:
    """Print the false losses in ten years of inversions, `every` so many days."""
    trials, found, alarms, shifts = Trials(simulation), None, [], 0
    values, ends = trials.draw(), range(WINDOW, len(simulation.times), every)
    for end in ends:
        found = trials.invert(values, end, found)
        alarms += losses(found)
        shifts += bool(found.steps)
    print(f"{len(ends)} healthy inversions: {shifts} with any step; losses: {alarms or 'none'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=["coverage", "damage", "healthy"])
    parser.add_argument("--every", type=int, default=30)
    asked = parser.parse_args()
    jobs = {"coverage": coverage, "damage": damage, "healthy": partial(healthy, every=asked.every)}
    jobs[asked.job](simulated())
