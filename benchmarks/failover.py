"""A writer and two standbys on PostgreSQL: what they cost at rest, and how long a failover takes.

    python benchmarks/failover.py

It starts a cluster of its own, as the tests do. All data are simulated.
"""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from harness import cpu_of
from soak import memory_mb

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from damtwin.api.client import Client
from support.dams import SMALL, Dam, as_json
from support.postgres import Cluster, sql
from support.sockets import fetch, serve

REST_S = 10
OTHERS = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"


def measure(dam: Dam) -> None:
    """Print the costs at rest, and the wait for a receipt after a kill and after a freeze."""
    token = dam.token("admin")
    with serve(dam) as first, serve(dam, "--standby") as second, serve(dam, "--standby") as third:
        servers = {"writer": first, "standby": second}
        before = {role: cpu_of(server.pid) for role, server in servers.items()}
        time.sleep(REST_S)
        for role, server in servers.items():
            share = (cpu_of(server.pid) - before[role]) / REST_S
            print(f"{role}: {share:.1%} of a core, {memory_mb(server.pid):.0f} MB")
        print(f"{sql(dam.site.url, OTHERS)[0][0] / 3:.0f} database connections a server")
        alive = [first, second, third]
        with Client([server.address for server in alive], token) as client:
            for day, fault in enumerate((signal.SIGKILL, signal.SIGSTOP), start=1):
                writer = next(s for s in alive if fetch(s.address, "/health?writer").status == 200)
                alive.remove(writer)
                began = time.monotonic()
                writer.send_signal(fault)
                client.send(as_json(("PL1", f"2026-01-0{day}", 1.0)))
                print(f"{fault.name}: acknowledged after {time.monotonic() - began:.1f} s")
                time.sleep(2)


def main() -> None:
    cluster = Cluster()
    try:
        os.environ["DAMTWIN_DATABASE"] = cluster.new_database()
        with tempfile.TemporaryDirectory() as folder:
            measure(Dam(folder, SMALL))
    finally:
        cluster.remove()


if __name__ == "__main__":
    main()
