"""Running operations inside a server, for all of its transports."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from damtwin.api.auth import Gate
from damtwin.api.operations.base import Call, Operation
from damtwin.api.operations.readings import SendReadings, to_command
from damtwin.api.roles import User
from damtwin.api.workers import MOST_WAITING, Worker
from damtwin.twin.requests import Answer, Decide, Request
from damtwin.twin.runtime import Blocking, Runtime

_Result = TypeVar("_Result")
_THREADS = 2 * MOST_WAITING + 16  # waiting studies must leave threads for the questions


class Service:
    """The host of a server. Nothing that it is asked runs on the event loop."""

    def __init__(self, runtime: Runtime, url: str) -> None:
        self.runtime, self.twin, self.database = runtime, runtime.twin, runtime.twin.database
        self.pen = Blocking(runtime)
        self.progress_of: dict[int, float] = {}
        self.gate = Gate(self.twin)
        self._quick, self._long = Worker(url, niceness=2), Worker(url, niceness=10)
        self._threads = ThreadPoolExecutor(_THREADS, "operation")

    async def call(
        self, operation: Operation, request: Request, user: User, route: str, file: Path = Path()
    ) -> Answer:
        """Run an operation for a user who has its permission."""
        if isinstance(request, SendReadings):  # the busiest path needs no thread of its own
            return await self.runtime.record(to_command(self.twin.state, request, user.name, route))
        return await self.in_thread(
            partial(operation.run, Call(self, user.name, file=file), request)
        )

    async def in_thread(self, work: Callable[[], _Result]) -> _Result:
        """Run blocking work off the event loop."""
        return await asyncio.wrap_future(self._threads.submit(work))

    def study(self, target: str, request: Request, call: Call, quick: bool) -> Answer | Decide:
        """Run a study in a worker process."""
        return (self._quick if quick else self._long).run(target, request, call.progress)

    async def close(self) -> None:
        """End the studies, let commands under way finish, and close the writer."""
        self._quick.close()
        self._long.close()
        await asyncio.to_thread(self._threads.shutdown, cancel_futures=True)
        await self.runtime.close()
