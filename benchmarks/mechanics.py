"""Sets the mechanics against CalculiX, on the same mesh of a simulated gravity dam.

    python benchmarks/mechanics.py twin           # solve, what-if and sweep at about 5,500 bricks
    python benchmarks/mechanics.py static 1.25    # one static solve, at a refinement of 1.25
    python benchmarks/mechanics.py modes 1.25     # twenty modes

Both solvers use OMP_NUM_THREADS threads, one by default. CalculiX always gets plain eight-node
bricks, its fastest. `static` and `modes` give damtwin the same, in a fresh process; `twin` gives
it its default bricks with incompatible modes, in a process that has its libraries loaded.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")

import calculix
import numpy as np

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.materials import Materials
from damtwin.solver.fe.modal import natural_modes
from damtwin.solver.fe.probes import Probe, readout
from damtwin.solver.fe.static import Loads, solve_static
from damtwin.solver.mesh.elements import Array
from damtwin.solver.mesh.foundation import Foundation
from damtwin.solver.mesh.gravity import Block, gravity_mesh
from damtwin.solver.reduced import Reduced

LEVEL = 105.0
OUTLINE = [(0, 0), (88, 0), (10, 98), (10, 112), (0, 112)]
MATERIALS = Materials(*np.array([[30e9, 15e9], [0.2, 0.25], [2400, 0], [1e-5, 1e-5]]))
PENDULUMS = [
    Probe(f"{y} {z}", (4, y, z), reference=(4, y, 0)) for y in (15, 45, 105, 165) for z in (60, 112)
]


def dam(refinement: float = 1, plain: bool = False) -> Elasticity:
    """Return six blocks, 112 m high, on massless rock."""
    blocks = [Block(f"B{number}", 33) for number in range(6)]
    mesh = gravity_mesh(OUTLINE, blocks, Foundation(168, 168), refinement)
    return Elasticity(replace(mesh, incompatible_modes=not plain), MATERIALS)


def ours(job: str, body: Elasticity) -> Array:
    """Return the displacement under water and weight, or twenty frequencies."""
    if job == "modes":
        return natural_modes(body, 20).frequencies_hz
    return solve_static(body, Loads(LEVEL)).displacement


def theirs(job: str, body: Elasticity) -> tuple[Array, calculix.Cost]:
    """Return what `ours` does, from CalculiX."""
    if job == "modes":
        return calculix.frequencies(body, 20)
    return calculix.static(body, body.upstream.forces(LEVEL), weight=True)


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Return the wall and processor seconds of `work`."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def compare(job: str, refinement: float) -> None:
    """Print the time, memory and agreement of one job."""
    body = dam(refinement, plain=True)
    expected, peer = theirs(job, body)
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.npy")
        command = [sys.executable, __file__, job, str(refinement), "--save", str(result)]
        process, output = calculix.metered(command)
        found = np.load(result)
    wall, cpu = json.loads(output)
    scale = expected if job == "modes" else np.abs(expected).max()
    difference = np.abs((found - expected) / scale).max()
    print(f"{job}, {len(body.free):,} unknowns: the results differ by {difference:.1e}")
    print(f"  CalculiX {peer.wall:.2f} s ({peer.cpu:.2f} s CPU), {peer.megabytes:.0f} MB")
    print(f"  damtwin  {wall:.2f} s ({cpu:.2f} s CPU), {process.megabytes:.0f} MB")
    print(f"  {peer.cpu / cpu:.1f}x by CPU, or {peer.cpu / process.cpu:.1f}x with Python's start")


def twin() -> None:
    """Print the three jobs that a twin repeats, against one static solve in CalculiX."""
    peer = min((theirs("static", dam(plain=True))[1] for _ in range(3)), key=lambda cost: cost.cpu)
    body, random = dam(), np.random.default_rng(0)
    print(f"{len(body.mesh.cells):,} bricks, {len(body.free):,} unknowns")
    print(f"CalculiX, one solve: {peer.wall:.3f} s ({peer.cpu:.3f} s CPU)")

    def report(name: str, wall: float, cpu: float) -> None:
        print(f"{name}: {wall:.4f} s ({cpu:.4f} s CPU), {peer.cpu / cpu:.2f}x by CPU")

    report("Mesh to displacements", *min(timed(lambda: ours("static", dam())) for _ in range(3)))
    for heated in (False, True):
        seconds, error = what_ifs(body, random, heated)
        name = "What-if with new level and moduli" + " and temperature" * heated
        report(f"{name}, mean of the first 200", *seconds[:200].mean(axis=0))
        report(f"{name}, mean of the next 800", *seconds[200:].mean(axis=0))
        print(f"  worst relative error of any part at any sensor, in 10 full solves: {error:.1e}")
    report("10,000 evaluations at 1,000 levels, with set-up", *timed(lambda: sweep(random)))


def what_ifs(body: Elasticity, random: np.random.Generator, heated: bool) -> tuple[Array, float]:
    """Return the times of 1,000 different what-ifs, and their worst error."""
    reduced, (x, _, z) = Reduced(body, PENDULUMS), body.mesh.nodes.T
    seconds, errors = [], []
    for number in range(1000):
        moduli, level = MATERIALS.modulus * random.uniform(0.5, 1.5, 2), random.uniform(40, 114)
        skin = random.normal(0, 5) * np.exp(-np.abs(x) / random.uniform(2, 8)) * (z < level)
        loads = Loads(level, temperature=skin + random.normal() * z / 20 if heated else None)
        start = time.perf_counter(), time.process_time()
        found = reduced.read(loads, moduli)
        seconds.append((time.perf_counter() - start[0], time.process_time() - start[1]))
        if number % 111 == 0:
            full = Elasticity(body.mesh, replace(MATERIALS, modulus=moduli))
            exact = solve_static(full, loads).read(readout(full, PENDULUMS))
            errors += [np.abs(found[part] / exact[part] - 1).max() for part in exact]
    return np.array(seconds), max(errors)


def sweep(random: np.random.Generator) -> None:
    """Evaluate what a cuckoo search of 25 nests and 400 generations does."""
    reduced, levels = Reduced(dam(), PENDULUMS), random.uniform(60, 110, 1000)
    for _ in range(400):
        reduced.water(MATERIALS.modulus * random.uniform(0.5, 1.5, (25, 2)), levels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=["twin", "static", "modes"])
    parser.add_argument("refinement", type=float, nargs="?", default=1)
    parser.add_argument("--save", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.save:
        print(
            json.dumps(
                timed(lambda: np.save(asked.save, ours(asked.job, dam(asked.refinement, True))))
            )
        )
    elif asked.job == "twin":
        twin()
    else:
        compare(asked.job, asked.refinement)
