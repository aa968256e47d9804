"""Running tasks on a Dask cluster, for as long as it lasts."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from functools import partial
from importlib import util
from typing import Any

from threadpoolctl import threadpool_limits

from damtwin.twin.errors import Refused

PATIENCE_S = 10.0
"""How long a scheduler may take to answer, or be without workers."""

_log = logging.getLogger(__name__)


def on_cluster(
    address: str, work: Callable[[Any, Any], Any], shared: object, tasks: Sequence[Any]
) -> Iterator[Any]:
    """Yield the results in order. If the cluster is lost, warn and stop short."""
    if not util.find_spec("distributed"):
        raise Refused("DAMTWIN_SCHEDULER needs an extra: pip install 'damtwin[dask]'")
    import dask.config
    from distributed import KilledWorker
    from distributed.comm.addressing import get_address_host_port

    try:
        get_address_host_port(address)
    except (ValueError, NotImplementedError):
        raise Refused(f"DAMTWIN_SCHEDULER is {address!r}. Give tcp://HOST:PORT.") from None
    try:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4GB"}):
            yield from _results(address, work, shared, tasks)
    except (OSError, CancelledError, KilledWorker) as error:
        _log.warning("The Dask cluster at %s is lost, so the work goes on here. %s", address, error)


def _results(
    address: str, work: Callable[[Any, Any], Any], shared: object, tasks: Sequence[Any]
) -> Iterator[Any]:
    import distributed

    connect: Any = distributed.Client
    with connect(address, timeout=PATIENCE_S, set_as_default=False) as client:
        # As a task, and not scattered data, it outlives the workers that hold it. The partials
        # keep Dask from reading the lists and tuples in the arguments as tasks of their own.
        held = client.submit(partial(_same, shared), pure=False)
        executor = client.get_executor(pure=False)
        futures = deque(executor.submit(partial(_run, work, task), held) for task in tasks)
        while futures:
            if wait([futures[0]], PATIENCE_S).done:
                yield futures.popleft().result()
            elif client.status != "running" or not client.nthreads():
                raise ConnectionError("It has no workers.")


def _same(shared: object) -> object:
    return shared


def _run(work: Callable[[Any, Any], Any], task: object, shared: object) -> Any:
    threadpool_limits(1)
    return work(shared, task)
