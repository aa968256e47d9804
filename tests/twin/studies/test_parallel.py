import os
import socket
import subprocess
import sys
from operator import call, mul

import numpy as np
import pytest

from damtwin.solver.fe.elasticity import Elasticity
from damtwin.solver.fe.materials import uniform
from damtwin.solver.uncertainty.problem import pose
from damtwin.twin.errors import Refused
from damtwin.twin.studies import cluster
from damtwin.twin.studies.parallel import spread
from support import ROOT, missing
from support.mechanics import wall
from support.tasks import Counted, fatal_elsewhere, killing_square, slow_square

try:
    import distributed
except ImportError:
    distributed = None


@pytest.fixture
def dask(monkeypatch, tmp_path):
    """Start a scheduler and two workers on loopback, and lend their processes in that order."""
    if not distributed:
        missing("the dask extra")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    scheduler = ["distributed.cli.dask_scheduler", "--port", str(port), *local]
    worker = ["distributed.cli.dask_worker", address, "--no-nanny", "--nthreads", "1", *local]
    options = {"env": os.environ | {"PYTHONPATH": str(ROOT / "tests")}, "cwd": tmp_path}
    processes = [
        subprocess.Popen([sys.executable, "-m", *each], stderr=subprocess.DEVNULL, **options)
        for each in (scheduler, worker, worker)
    ]
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        monkeypatch.setenv("DAMTWIN_SCHEDULER", address)
        monkeypatch.setattr(cluster, "PATIENCE_S", 3)
        monkeypatch.setattr("os.cpu_count", lambda: 1)
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def squares(count, victim):
    """Spread tasks of which the third kills a process, and return the processes that did them."""
    found = list(spread(killing_square, (os.getpid(), victim.pid), range(count)))
    assert [square for square, _ in found] == [number**2 for number in range(count)]
    return {pid for _, pid in found}


def test_a_local_pool_keeps_the_order():
    assert list(spread(mul, 3, [5, 1, 4])) == [15, 3, 12]


def test_a_local_worker_that_dies_loses_no_work(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    assert list(spread(fatal_elsewhere, os.getpid(), range(5))) == [0, 1, 2, 3, 4]


def test_a_cluster_gives_the_same_samples_and_outlives_its_workers(dask, caplog):
    _, first, second = dask
    problem = pose(Elasticity(wall("quad", (2, 10), (2, 6)), uniform(3e10, 0.2, 2400)), 2)
    tasks = list(np.random.default_rng(0).uniform(0.8, 1.2, (4, 2, 12)))
    for found, task in zip(spread(call, problem.exact, tasks), tasks, strict=True):
        assert found.gradients == pytest.approx(problem.exact(task).gradients, rel=1e-9)
    with pytest.raises(TypeError):
        list(spread(mul, None, [1]))

    arrivals = {(pid, copy) for _, pid, copy in spread(slow_square, Counted(), range(20))}
    assert sorted(pid for pid, _ in arrivals) == sorted([first.pid, second.pid])
    assert os.getpid() not in squares(20, first)
    assert "lost" not in caplog.text
    assert os.getpid() in squares(10, second)


def test_a_killed_scheduler_loses_no_work(dask, caplog):
    assert os.getpid() in squares(30, dask[0])
    assert "goes on here" in caplog.text
    assert list(spread(mul, 2, [1, 2])) == [2, 4]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setenv("DAMTWIN_SCHEDULER", "tcp://127.0.0.1:1")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(Refused, match=r"pip install 'damtwin\[dask\]'"):
        list(spread(mul, 2, [1]))


def test_an_address_without_a_port_is_refused(monkeypatch):
    monkeypatch.setenv("DAMTWIN_SCHEDULER", "127.0.0.1")
    with pytest.raises(Refused, match="HOST:PORT" if distributed else "extra"):
        list(spread(mul, 2, [1]))
