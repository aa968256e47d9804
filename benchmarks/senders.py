"""Live ingest: 100 loggers each send 20-reading scans over HTTP, as fast as they are answered.

    python benchmarks/senders.py

The baseline saves one event per reading, one at a time. All data are simulated.
"""

import asyncio
import tempfile
import time
from pathlib import Path

import aiohttp
import numpy as np
import orjson
from harness import PER_SECTION, cpu_of, names, new_site, server, size_of, year_of
from textbook import textbook

SENDERS = 100
SCANS = 600


def bodies() -> list[list[bytes]]:
    """Return each sender's requests."""
    ids = names(SENDERS * PER_SECTION)
    times, values = year_of(len(ids), 0)
    stamps = np.datetime_as_string(times[:SCANS], "s", "UTC").tolist()
    return [
        [
            orjson.dumps(
                {
                    "readings": [
                        {"sensor": ids[k], "time": stamp, "value": values.item(k, hour)}
                        for k in range(first, first + PER_SECTION)
                    ]
                }
            )
            for hour, stamp in enumerate(stamps)
        ]
        for first in range(0, len(ids), PER_SECTION)
    ]


async def send(address: str, token: str, senders: list[list[bytes]]) -> list[float]:
    """Return how long each acknowledgement took."""
    delays = []

    async def logger(session: aiohttp.ClientSession, requests: list[bytes]) -> None:
        for body in requests:
            start = time.perf_counter()
            async with session.post("/api/readings", data=body) as response:
                if orjson.loads(await response.read())["stored"] != PER_SECTION:
                    raise RuntimeError("A scan was not stored.")
            delays.append(time.perf_counter() - start)

    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    async with aiohttp.ClientSession(address, headers=headers) as session:
        await asyncio.gather(*(logger(session, requests) for requests in senders))
    return delays


def main() -> None:
    senders, readings = bodies(), SENDERS * SCANS * PER_SECTION
    base = textbook(10_000, per_save=1).written
    with tempfile.TemporaryDirectory() as folder:
        site = new_site(Path(folder, "site"), SENDERS * PER_SECTION)
        with server(site) as (address, token, pid):
            cpu, wall = cpu_of(pid), time.perf_counter()
            delays = asyncio.run(send(address, token, senders))
            cpu, wall = cpu_of(pid) - cpu, time.perf_counter() - wall
        size = size_of(site) / readings
    print(f"textbook: {base:,.0f} readings per CPU second")
    print(f"damtwin:  {readings / cpu:,.0f} per CPU second, {readings / cpu / base:.1f}x")
    median, p99 = 1000 * np.percentile(delays, [50, 99])
    print(f"{readings / wall:,.0f} a second; acknowledged in {median:.0f} ms, p99 {p99:.0f} ms")
    print(f"{size:.1f} bytes a reading")


if __name__ == "__main__":
    main()
