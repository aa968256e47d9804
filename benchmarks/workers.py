"""Exact sampling on one Dask worker and on two, each a process with one thread on loopback.

    python benchmarks/workers.py

It needs two idle cores. Times are wall seconds, and include sending the model to the workers but
not starting them.
"""

import os
import time
from operator import call

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
from distributed import Client, LocalCluster
from sensitivity import MODES, arch

from damtwin.solver.uncertainty.fields import latin_hypercube
from damtwin.solver.uncertainty.problem import joined, pose
from damtwin.twin.studies.parallel import spread

SAMPLES = 64


def main() -> None:
    """Solve the same samples of the 320-brick arch with two workers, and then with one."""
    body, field = arch("unsymmetric")
    points = latin_hypercube(SAMPLES, field.variables, np.random.default_rng(0))
    exact, tasks = pose(body, MODES).exact, np.split(field.multipliers(points), SAMPLES // 4)
    seconds, found = {}, {}
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        os.environ["DAMTWIN_SCHEDULER"] = cluster.scheduler_address
        client.run(exact, tasks[0][:1])  # loads the libraries
        for workers in (2, 1):
            client.retire_workers(list(client.nthreads())[workers:])
            start = time.perf_counter()
            found[workers] = joined(spread(call, exact, tasks), SAMPLES).frequencies
            seconds[workers] = time.perf_counter() - start
            print(f"{len(client.nthreads())} working: {seconds[workers]:.1f} s")
    print(f"Two workers are {seconds[1] / seconds[2]:.2f} times as fast as one.")
    print(f"Their frequencies differ by {np.abs(found[2] / found[1] - 1).max():.0e} at most.")


if __name__ == "__main__":
    main()
