"""The cost, accuracy and interval coverage of inversion, on simulated pendulums.

    python benchmarks/identify.py

The readings come from a mesh 1.5 times as fine as the one inverted, with unknown zeros, season,
drift, white and slow noise, gaps and 1% spikes.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import time

import numpy as np
from mechanics import PENDULUMS, dam, theirs, timed
from scipy.interpolate import CubicSpline
from scipy.signal import lfilter

from damtwin.solver.fe.probes import Probe
from damtwin.solver.inverse.identify import identify
from damtwin.solver.inverse.misfit import Record
from damtwin.solver.mesh.elements import Array
from damtwin.solver.reduced import Reduced

TRUTH = np.array([26e9, 12e9])
BOUNDS = {"concrete": (18e9, 40e9), "rock": (6e9, 25e9)}
DAYS = np.arange(1096.0)
ANGLE = 2 * np.pi * DAYS / 365.25


def simulate(water: CubicSpline, seed: int) -> list[Record]:
    """Return three years of daily readings in m."""
    random = np.random.default_rng(seed)

    def wander(memory: float) -> Array:
        kept = np.exp(-1 / memory)
        return lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=3000))[-len(DAYS) :]

    levels, records = np.clip(98 + 6 * np.sin(ANGLE) + 3 * wander(60), 80, 112), []
    for response in water(levels).T:
        own = random.normal(size=4) @ [50 + 0 * DAYS, np.cos(ANGLE), np.sin(2 * ANGLE), DAYS / 1e3]
        noise = 0.05 * random.normal(size=len(DAYS)) + 0.03 * wander(20)
        values = response + 1e-3 * (own + noise + 3 * (random.random(len(DAYS)) < 0.01))
        values[random.random(len(DAYS)) < 0.05] = np.nan
        records.append(Record(DAYS, levels, values))
    return records


def cost(records: list[Record], peer: float) -> None:
    """Print the time of 10,000 evaluations, and how much of it is the reduced model's."""
    reduced, inside = Reduced(dam(), PENDULUMS), []

    def water(moduli: Array, levels: Array) -> Array:
        start = time.process_time()
        values = reduced.water(moduli, levels)
        inside.append(time.process_time() - start)
        return values

    wall, cpu = timed(lambda: identify(water, records, BOUNDS))
    print(f"10,000 evaluations: {wall:.2f} s ({cpu:.2f} s CPU), {cpu / peer:.1f} CalculiX solves")
    print(f"  beyond the reduced model: {cpu - sum(inside):.2f} s CPU")
    wall, cpu = timed(lambda: identify(Reduced(dam(), PENDULUMS).water, records, BOUNDS))
    print(f"  from the mesh onwards: {wall:.2f} s ({cpu:.2f} s CPU), {cpu / peer:.1f} solves")


def response(probes: list[Probe]) -> CubicSpline:
    """Return the true water part by level, from the finer mesh."""
    levels = np.linspace(80, 112, 33)
    return CubicSpline(levels, Reduced(dam(1.5), probes).water(TRUTH[None], levels)[0])


def accuracy(probes: list[Probe]) -> None:
    """Print the errors and the coverage of 100 trials."""
    model, exact, found = Reduced(dam(), probes), response(probes), []
    for seed in range(100):
        zones = identify(model.water, simulate(exact, seed), BOUNDS, evaluations=200).zones
        found.append([(zone.value, zone.low, zone.high) for zone in zones.values()])
    by_zone = np.transpose(found / TRUTH[:, None], (1, 2, 0))
    for name, (value, low, high) in zip(BOUNDS, by_zone, strict=True):
        print(
            f"  {name}: mean error {value.mean() - 1:+.1%}, worst {np.abs(value - 1).max():.1%}; "
            f"intervals of {np.mean(high - low) / 2:.1%} either way "
            f"hold the truth in {((low < 1) & (high > 1)).sum()} of 100"
        )


if __name__ == "__main__":
    peer = min(theirs("static", dam(plain=True))[1].cpu for _ in range(3))
    cost(simulate(response(PENDULUMS), 0), peer)
    print("Eight hanging pendulums")
    accuracy(PENDULUMS)
    print("Two hanging pendulums, and two inverted ones anchored 50 m down in the rock")
    anchored = [Probe(f"rock {y}", (4, y, 6), reference=(4, y, -50)) for y in (45, 105)]
    accuracy([PENDULUMS[3], PENDULUMS[5], *anchored])
