"""Runs a model in CalculiX (`ccx`), the independent solver that we compare with."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.materials import GRAVITY
from damtwin.solver.mesh.elements import Array

TYPES = {"tetra": "C3D4", "tetra10": "C3D10", "hexahedron": "C3D8", "hexahedron20": "C3D20"}
# A child starts with its parent's peak memory, so a small process stands in between.
_METER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
if done.returncode or "*ERROR" in done.stdout:
    sys.exit(done.stdout[-2000:] + done.stderr[-2000:])
print(json.dumps([wall, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, done.stdout]))
"""


@dataclass(frozen=True)
class Cost:
    """What a piece of work took: seconds on the clock and on the processor, and peak MB."""

    wall: float
    cpu: float
    megabytes: float


def metered(command: Sequence[str], folder: str | None = None) -> tuple[Cost, str]:
    """Run `command`, and return its cost and its output."""
    launch = [sys.executable, "-S", "-c", _METER, *command]
    *cost, output = json.loads(subprocess.check_output(launch, cwd=folder))
    return Cost(*cost), output


def static(
    body: Elasticity, forces: Array, weight: bool = False, temperature: Array | None = None
) -> tuple[Array, Cost]:
    """Return the displacement under nodal `forces`, and CalculiX's own weight and thermal loads."""
    step = ["*STATIC", "*CLOAD"]
    step += [f"{n + 1},{c + 1},{forces[n, c]:.12e}" for n, c in np.argwhere(forces)]
    if weight:
        step += ["*DLOAD", f"EALL,GRAV,{GRAVITY},0,0,-1"]
    if temperature is not None:
        step += ["*TEMPERATURE", *(f"{n + 1},{rise:.12e}" for n, rise in enumerate(temperature))]
    lines, cost = _run(body, [*step, "*NODE PRINT,NSET=NALL", "U"], temperature is not None)
    return _table(lines, 4)[: len(body.mesh.nodes), 1:], cost


def frequencies(body: Elasticity, count: int) -> tuple[Array, Cost]:
    """Return the lowest `count` natural frequencies in Hz."""
    lines, cost = _run(body, ["*FREQUENCY", str(count)], heated=False)
    return _table(lines, 5)[:count, 3], cost


def _run(body: Elasticity, step: list[str], heated: bool) -> tuple[list[str], Cost]:
    start = ["*INITIAL CONDITIONS,TYPE=TEMPERATURE", "NALL,0"] if heated else []
    with tempfile.TemporaryDirectory() as folder:
        deck = [*_model(body, heated), *start, "*STEP", *step, "*END STEP", ""]
        Path(folder, "dam.inp").write_text("\n".join(deck))
        cost, _ = metered(["ccx", "dam"], folder)
        return Path(folder, "dam.dat").read_text().splitlines(), cost


def _model(body: Elasticity, heated: bool) -> Iterator[str]:
    mesh, materials = body.mesh, body.materials
    yield "*NODE,NSET=NALL"
    yield from (f"{n + 1},{x:.12e},{y:.12e},{z:.12e}" for n, (x, y, z) in enumerate(mesh.nodes))
    kind = TYPES[mesh.element.name] + "I" * mesh.incompatible_modes
    for zone, modulus in enumerate(materials.modulus):
        yield f"*ELEMENT,TYPE={kind},ELSET=Z{zone}"
        for cell in np.flatnonzero(mesh.zone == zone):
            numbers = [str(number + 1) for number in (cell, *mesh.cells[cell])]
            yield ",\n".join(",".join(numbers[i : i + 16]) for i in range(0, len(numbers), 16))
        yield f"*MATERIAL,NAME=M{zone}\n*ELASTIC\n{modulus:.12e},{materials.poisson[zone]}"
        yield f"*DENSITY\n{materials.density[zone]}"
        if heated:
            yield f"*EXPANSION\n{materials.expansion[zone]}"
        yield f"*SOLID SECTION,ELSET=Z{zone},MATERIAL=M{zone}"
    yield "*ELSET,ELSET=EALL"
    yield from (f"Z{zone}" for zone in range(len(mesh.zones)))
    yield "*BOUNDARY"
    yield from (f"{n + 1},{c + 1},{c + 1}" for n, c in np.argwhere(mesh.fixed))


def _table(lines: Iterable[str], width: int) -> Array:
    rows = (line.split() for line in lines)
    return np.array([row for row in rows if len(row) == width and row[0].isdigit()], dtype=float)
