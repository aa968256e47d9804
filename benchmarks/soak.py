"""Ten minutes of viewers who join, stall and leave, while the server is killed now and then.

    python benchmarks/soak.py [MINUTES]

The kills fall in the first third, so that the rest shows one process's memory. Each viewer's
updates are checked against a replay of the log. All data are simulated.
"""

import random
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import orjson
from harness import DAMTWIN, PER_SECTION, damtwin, names, new_site, year_of

from damtwin.api.client import Client, ServerError

SECTIONS, VIEWERS, KILLS, SCANS_A_SECOND = 5, 30, 5, 5
Visit = tuple[str | None, int, list[int]]
"""A viewer's section, the position of its snapshot, and those of its updates."""


def log(client: Client, stop: threading.Event) -> int:
    """Send scans, each until it is acknowledged, and return the count of readings."""
    ids, (times, values), count = (
        names(SECTIONS * PER_SECTION),
        year_of(SECTIONS * PER_SECTION, 0),
        0,
    )
    while not stop.wait(1 / SCANS_A_SECOND):
        hour, section = divmod(count, SECTIONS)
        own = range(section * PER_SECTION, (section + 1) * PER_SECTION)
        scan = [{"sensor": ids[k], "time": times[hour], "value": values[k, hour]} for k in own]
        while True:
            with suppress(ServerError):
                client.send(scan)
                break
            time.sleep(0.2)
        count += 1
    return count * PER_SECTION


def view(client: Client, stop: threading.Event, seed: int) -> list[Visit]:
    """Join, read, perhaps stall for long enough to be dropped, and leave; again and again."""
    chance, visits = random.Random(seed), []
    while not stop.wait(chance.uniform(0, 2)):
        section = chance.choice([None, f"B{chance.randrange(SECTIONS):02}"])
        frames = client.subscribe(heartbeat=True, sections=[section] if section else [])
        with suppress(ServerError):  # the server is down
            visits.append((section, next(frames)["position"], seen := []))
            for pause_s in (0, chance.choice([0, 0, 5, 60])):
                stop.wait(pause_s)
                leave = time.monotonic() + chance.uniform(2, 20)
                while time.monotonic() < leave and not stop.is_set():
                    if (frame := next(frames))["type"] != "heartbeat":
                        seen.append(frame["position"])
        frames.close()
    return visits


def start(site: Path, port: int) -> subprocess.Popen[bytes]:
    """Start a server, and wait until it listens."""
    command = [DAMTWIN, "serve", "--port", str(port), "--site", str(site)]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    server.stdout.readline()
    return server


def memory_mb(pid: int) -> float:
    """Return a running process's resident memory (Linux)."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 2**20


def faulty(visits: list[Visit], client: Client) -> int:
    """Return how many viewers missed or repeated an update."""
    updates = list(client.replay(of="updates"))[1:]
    faults = 0
    for section, first, seen in visits:
        shown = (u for u in updates if section in (None, u["section"], *u.get("sections", ())))
        faults += seen != [u["position"] for u in shown if u["position"] > first][: len(seen)]
    return faults


def soak(site: Path, port: int, client: Client, seconds: float) -> None:
    """Run the soak, and print what came of it."""
    server, stop, memory = start(site, port), threading.Event(), []
    with ThreadPoolExecutor(VIEWERS + 1) as threads:
        try:
            sent = threads.submit(log, client, stop)
            viewers = [threads.submit(view, client, stop, seed) for seed in range(VIEWERS)]
            for _ in range(KILLS):
                time.sleep(seconds / 3 / KILLS)
                server.kill()
                server.wait()
                server = start(site, port)
            for _ in range(10):
                time.sleep(seconds / 15)
                memory.append(memory_mb(server.pid))
            stop.set()
            visits = [visit for viewer in viewers for visit in viewer.result()]
            acknowledged = sent.result()
            ids = names(SECTIONS * PER_SECTION)
            stored = sum(len(client.series(name)["readings"]) for name in ids)
            print(f"{KILLS} kills; {acknowledged:,} readings acknowledged, {stored:,} stored")
            print(f"{len(visits)} visits, {sum(len(seen) for *_, seen in visits):,} updates")
            print(f"{faulty(visits, client)} visits missed or repeated one")
            print("memory after the last kill, MB:", *np.round(memory, 1))
        finally:
            stop.set()
            server.terminate()


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        site = new_site(Path(folder, "site"), SECTIONS * PER_SECTION)
        added = orjson.loads(damtwin(site, "users", "add", "soak", "--role", "admin").output)
        with Client(f"http://127.0.0.1:{port}", added["token"]) as client:
            soak(site, port, client, 60 * float(sys.argv[1]) if sys.argv[1:] else 600)


if __name__ == "__main__":
    main()
