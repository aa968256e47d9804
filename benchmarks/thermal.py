"""Twenty years of daily thermal displacement, against static solves in CalculiX on the same mesh.

    python benchmarks/thermal.py

The weather is simulated. CalculiX gets plain eight-node bricks, its fastest.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")


import calculix
import numpy as np
from mechanics import PENDULUMS, dam, theirs, timed

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.expansion import thermal_readings
from damtwin.solver.fe.materials import uniform
from damtwin.solver.fe.probes import Probe, readout
from damtwin.solver.fe.thermal import Temperatures, Weather, conduct
from damtwin.solver.mesh.arch import Arch, arch_mesh
from damtwin.solver.mesh.elements import Array


def history(body: Elasticity, probes: list[Probe]) -> tuple[Temperatures, Array]:
    """Return the temperatures and the pendulums' readings, from the mesh onwards."""
    angle = 2 * np.pi * np.arange(7305) / 365.25
    spells = np.convolve(np.random.default_rng(0).normal(size=len(angle)), [0.7] * 5, "same")
    air = 10 - 10 * np.cos(angle) + spells
    weather = Weather(air, 0.7 * air.clip(0), 95 + 10 * np.sin(angle) + 4 * np.sin(angle / 3.3))
    temperatures = conduct(body.mesh, ["concrete"], weather)
    return temperatures, thermal_readings(body, temperatures, probes)


if __name__ == "__main__":
    peer = min((theirs("static", dam(plain=True))[1] for _ in range(3)), key=lambda cost: cost.cpu)
    wall, cpu = min(timed(lambda: history(dam(), PENDULUMS)) for _ in range(3))
    print(f"CalculiX, one static solve: {peer.wall:.2f} s ({peer.cpu:.2f} s CPU)")
    print(f"7,305 days at 8 pendulums: {wall:.2f} s ({cpu:.2f} s CPU), {cpu / peer.cpu:.1f} solves")

    # On an arch, since CalculiX gives an eight-node brick one temperature throughout.
    body = Elasticity(arch_mesh(Arch(110, 45, 166, 60, 110, 80, 2, 6)), uniform(22e9, 0.2, 2400))
    crest = [Probe("crest", (0, 0, 109))]
    temperatures, readings = history(body, crest)
    field, _ = calculix.static(body, 0 * body.mesh.nodes, temperature=temperatures.equivalent(-1))
    difference = readings[-1, 0] / readout(body, crest).read(field)[0] - 1
    print(f"An arch's crest on the last day differs from CalculiX by {abs(difference):.0e}")
