"""What the storage and server benchmarks share: simulated sites and timed commands."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

DAMTWIN = str(Path(sys.executable).with_name("damtwin"))
HOURS = 8760
PER_SECTION = 20


@dataclass(frozen=True)
class Cost:
    """What a finished process took, and what it printed."""

    cpu_s: float
    wall_s: float
    peak_mb: float
    output: bytes

    def __str__(self) -> str:
        return f"{self.cpu_s:.2f} s CPU, {self.wall_s:.2f} s wall, {self.peak_mb:.0f} MB"


def timed(*command: object) -> Cost:
    """Run a command. A small process starts it, since a child inherits its parent's peak memory."""
    with tempfile.NamedTemporaryFile("r") as report:
        starter = [sys.executable, "-S", "-c", _STARTER, report.name, *map(str, command)]
        output = subprocess.run(starter, check=True, stdout=subprocess.PIPE).stdout
        cpu_s, wall_s, peak_kb = map(float, report.read().split())
    return Cost(cpu_s, wall_s, peak_kb / 1024, output)


_STARTER = """
import os, sys, time
start = time.perf_counter()
_, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[2], sys.argv[2:]), 0)
cost = used.ru_utime + used.ru_stime, time.perf_counter() - start, used.ru_maxrss
with open(sys.argv[1], "w") as report:
    print(*cost, file=report)
sys.exit(bool(status))
"""


def damtwin(site: Path, *arguments: object) -> Cost:
    """Run the real command on a site."""
    return timed(DAMTWIN, *arguments, "--site", site, "--json")


def names(count: int) -> list[str]:
    """Return the ids of simulated piezometers."""
    return [f"PZ-{number:04}" for number in range(count)]


def new_site(folder: Path, sensors: int, extra: str = "") -> Path:
    """Describe and apply a simulated dam, with a logger's worth of sensors in each section."""
    folder.mkdir()
    tables = (
        f'[[sensors]]\nid = "{name}"\nkind = "pressure"\nunit = "kPa"\n'
        f'section = "B{number // PER_SECTION:02}"\n{extra}\n'
        for number, name in enumerate(names(sensors))
    )
    (folder / "dam.toml").write_text('name = "Simulated"\nsimulated = true\n' + "".join(tables))
    damtwin(folder, "apply")
    return folder


def year_of(sensors: int, year: int) -> tuple[np.ndarray, np.ndarray]:
    """Return hourly times from 1990 on, and three-decimal values of shape (sensors, hours)."""
    hours = year * HOURS + np.arange(HOURS)
    level, swing, phase = np.random.default_rng(0).uniform(1, 30, (3, sensors, 1))
    noise = np.random.default_rng(year).normal(0, 0.2, (sensors, HOURS))
    values = 10 * level + swing * np.sin(2 * np.pi * hours / HOURS + phase) + noise
    return np.datetime64("1990-01-01", "us") + hours * np.timedelta64(1, "h"), values.round(3)


def write_year(path: Path, sensors: int, year: int) -> Path:
    """Write a year of readings as a wide CSV file."""
    import polars as pl

    times, values = year_of(sensors, year)
    table = pl.DataFrame({"time": times} | dict(zip(names(sensors), values, strict=True)))
    table.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S", float_precision=3)
    return path


def size_of(site: Path) -> int:
    """Return the bytes of a site's database, with its journal."""
    return sum(path.stat().st_size for path in site.glob("twin.db*"))


@contextmanager
def server(site: Path) -> Iterator[tuple[str, str, int]]:
    """Run `damtwin serve`, and lend its address, an admin's token and its process id."""
    name = f"benchmark-{time.time_ns()}"
    token = orjson.loads(damtwin(site, "users", "add", name, "--role", "admin").output)["token"]
    command = [DAMTWIN, "serve", "--port", "0", "--site", str(site)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1], token, process.pid
        finally:
            process.terminate()


def cpu_of(pid: int) -> float:
    """Return the CPU seconds that a running process has used (Linux)."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
