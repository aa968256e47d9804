"""Studies run in worker processes, so that no solve holds up the writer or the live stream."""

import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from typing import Any

from damtwin.api.failures import Busy
from damtwin.events.database import Database
from damtwin.events.errors import Unavailable
from damtwin.twin.progress import Progress
from damtwin.twin.replay import Twin
from damtwin.twin.requests import Answer, Decide, Request
from damtwin.twin.studies.parallel import end_with_parent
from damtwin.twin.studies.running import run_study

MOST_WAITING = 16
_CONTEXT = multiprocessing.get_context("spawn")
_gauge: Any = None
"""In a worker: the shared (done, total) of the study that it runs."""


class Worker:
    """One process that reads the log for itself, and keeps its models warm between studies."""

    def __init__(self, url: str, niceness: int) -> None:
        self._url, self._niceness = url, niceness
        self._places = threading.BoundedSemaphore(MOST_WAITING)
        self._turn = threading.Lock()
        self._gauge = _CONTEXT.RawArray("d", 2)
        self._pool: ProcessPoolExecutor | None = None
        self._closed = False

    def run(self, target: str, request: Request, progress: Progress) -> Answer | Decide:
        """Run a study and wait for it. If `progress` raises, the study is stopped at once."""
        if not self._places.acquire(blocking=False):
            raise Busy(f"{MOST_WAITING} studies are waiting already. Try again later.")
        try:
            with self._turn:
                return self._run(target, request, progress)
        except BrokenProcessPool:
            raise Unavailable("The study's process ended, perhaps for want of memory.") from None
        finally:
            self._places.release()

    def close(self) -> None:
        """Stop at once. A study has stored nothing until the writer has its result."""
        self._closed = True
        self._stop()

    def _run(self, target: str, request: Request, progress: Progress) -> Answer | Decide:
        if self._closed:
            raise Unavailable("The server is shutting down.")
        self._gauge[:] = (0, 1)
        arguments = (self._niceness, self._gauge)
        self._pool = self._pool or ProcessPoolExecutor(1, _CONTEXT, _prepare, arguments)
        try:
            future = self._pool.submit(_in_worker, self._url, target, request)
            while wait([future], timeout=0.1).not_done:
                progress(*self._gauge)
            if isinstance(error := future.exception(), BrokenProcessPool):
                raise error
        except BaseException:
            self._stop()
            raise
        return future.result()

    def _stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            for process in list((pool._processes or {}).values()):  # public from Python 3.14
                process.terminate()
            pool.shutdown(wait=False)


def _prepare(niceness: int, gauge: Any) -> None:
    global _gauge
    _gauge = gauge
    end_with_parent()
    if hasattr(os, "nice"):
        os.nice(niceness)


@cache
def _twin(url: str) -> Twin:
    return Twin.open(Database(url))


def _report(done: float, total: float) -> None:
    _gauge[:] = (done, total)


def _in_worker(url: str, target: str, request: Request) -> Answer | Decide:
    twin = _twin(url)
    twin.catch_up()
    return run_study(twin, target, request, _report)
