"""Live ingest by HTTP, TCP and MQTT, and the cost of watching a folder. All data are simulated.

    python benchmarks/sources.py

100 loggers send the same 20-reading scans by each route, as the same JSON. Over HTTP and TCP
each waits for its acknowledgement. MQTT needs `mosquitto`, and is timed on a backlog, since one
publisher would be the limit.
"""

import asyncio
import getpass
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import orjson
from harness import PER_SECTION, cpu_of, damtwin, new_site, server, write_year
from paho.mqtt import publish
from senders import SENDERS, bodies, send

from damtwin.api.client import Client

SCANS = 150
READINGS = SENDERS * SCANS * PER_SECTION


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def site_with(folder: Path, source: str, sensors: int = SENDERS * PER_SECTION) -> Path:
    site = new_site(folder, sensors)
    with (site / "dam.toml").open("a") as description:
        description.write(f'{source}\nname = "benchmark"\n')
    damtwin(site, "apply")
    return site


def cost(pid: int, work: Callable[[], object]) -> tuple[float, float]:
    """Return the server's CPU seconds, and the wall seconds, that some work takes."""
    cpu, wall = cpu_of(pid), time.perf_counter()
    work()
    return cpu_of(pid) - cpu, time.perf_counter() - wall


def wait_for(client: Client, stored: int) -> None:
    while client.get("sources")["sources"][0]["stored"] < stored:
        time.sleep(0.05)


def by_http(folder: Path, senders: list[list[bytes]]) -> tuple[float, float]:
    with server(new_site(folder, SENDERS * PER_SECTION)) as (address, token, pid):
        return cost(pid, lambda: asyncio.run(send(address, token, senders)))


def by_tcp(folder: Path, senders: list[list[bytes]]) -> tuple[float, float]:
    async def logger(lines: list[bytes]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(token.encode() + b"\n")
        for count, line in enumerate(lines, start=1):
            writer.write(line + b"\n")
            if orjson.loads(await reader.readline())["stored"] != count * PER_SECTION:
                raise RuntimeError("A scan was not stored.")
        writer.close()

    async def loggers() -> None:
        await asyncio.gather(*map(logger, senders))

    port = free_port()
    with server(site_with(folder, f"[[sources.tcp]]\nport = {port}")) as (_, token, pid):
        return cost(pid, lambda: asyncio.run(loggers()))


def by_mqtt(folder: Path, senders: list[list[bytes]]) -> tuple[float, float]:
    port, settings = free_port(), folder.with_suffix(".conf")
    site = site_with(folder, f'[[sources.mqtt]]\nport = {port}\ntopics = ["dam"]')
    settings.write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n"
        f"log_dest none\nuser {getpass.getuser()}\n"
    )
    scans = [("dam", body, 1, False) for hour in zip(*senders, strict=True) for body in hour]
    program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
    with subprocess.Popen([program, "-c", settings]) as broker:
        try:
            with server(site):
                time.sleep(2)  # It subscribes, and the broker keeps its session.
            for start in range(0, len(scans), 1000):
                publish.multiple(scans[start : start + 1000], "127.0.0.1", port)
            with server(site) as (address, token, pid), Client(address, token) as client:
                early = client.get("sources")["sources"][0]["stored"]
                cpu, wall = cost(pid, lambda: wait_for(client, READINGS))
        finally:
            broker.terminate()
    return cpu * READINGS / (READINGS - early), wall * READINGS / (READINGS - early)


def watch(folder: Path, sensors: int = 1000) -> None:
    """Print what a large file costs while it is idle, and when it grows by a line."""
    site = site_with(folder, '[[sources.folder]]\npath = "in"\nevery_s = 0.1', sensors)
    (site / "in").mkdir()
    file = write_year(site / "in" / "year.csv", sensors, 0)
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(lines[:-22]))

    def grow(first: int, end: int) -> None:
        for number in range(len(lines) - first, len(lines) - end):
            with file.open("ab") as stream:
                stream.write(lines[number])
            wait_for(client, number * sensors)

    with server(site) as (address, token, pid), Client(address, token) as client:
        wait_for(client, (len(lines) - 23) * sensors)
        grow(22, 20)
        line, idle = cost(pid, lambda: grow(20, 0))[0] / 20, cost(pid, lambda: time.sleep(5))[0]
    print(
        f"folder: a line more in {file.stat().st_size / 1e6:.0f} MB takes {1000 * line:.0f} ms of "
        f"CPU; idle and polled ten times a second, the server uses {idle / 5:.1%} of a core"
    )


def main() -> None:
    senders, costs = [scans[:SCANS] for scans in bodies()], {}
    with tempfile.TemporaryDirectory() as folder:
        for name, route in (("http", by_http), ("tcp", by_tcp), ("mqtt", by_mqtt)):
            cpu, wall = costs[name] = route(Path(folder, name), senders)
            print(
                f"{name:5}{READINGS / cpu:9,.0f} per CPU second ({costs['http'][0] / cpu:.2f}x)"
                f"{READINGS / wall:9,.0f} a second ({costs['http'][1] / wall:.2f}x)",
                flush=True,
            )
        watch(Path(folder, "folder"))


if __name__ == "__main__":
    main()
