"""A server works through the log's open jobs, oldest first, and starts those that fall due."""

import asyncio
import logging
from functools import partial

from damtwin.api.failures import failure
from damtwin.api.operations.base import Call
from damtwin.api.operations.registry import DUE, OPERATIONS
from damtwin.api.service import Service
from damtwin.twin.errors import Refused
from damtwin.twin.rules import jobs
from damtwin.twin.state.jobs import Job

SERVER = "server:"
"""The actor of what a server does by itself."""
_LOOK_EVERY_S = 3
_REST_AFTER_FAILURE_S = 3600

_log = logging.getLogger(__name__)


class Jobs:
    """An open job is in the log, so one that a restart interrupts is simply run again."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._requested = asyncio.Event()
        self._resting: dict[str, float] = {}
        service.runtime.listeners.append(self._notice)

    async def run(self) -> None:
        """Work until cancelled."""
        while True:
            try:
                await self._step()
            except Exception:
                _log.exception("Jobs are held up, and will be tried again.")
                await asyncio.sleep(_LOOK_EVERY_S)

    def _notice(self) -> None:
        if self._service.twin.state.jobs:
            self._requested.set()

    async def _step(self) -> None:
        if waiting := self._service.twin.state.jobs:
            await self._carry_out(min(waiting), waiting[min(waiting)])
            return
        self._requested.clear()
        try:
            async with asyncio.timeout(_LOOK_EVERY_S):
                await self._requested.wait()
        except TimeoutError:
            await self._start_due()

    async def _start_due(self) -> None:
        service, now = self._service, asyncio.get_running_loop().time()
        view, time = service.twin.view(), service.runtime.writer.clock()
        due = await service.in_thread(lambda: [job for ask in DUE for job in ask(view, time)])
        for operation, request in due:
            if now >= self._resting.get(operation.name, now):
                await service.runtime.execute(
                    partial(jobs.decide_start, operation.name, request), SERVER
                )

    async def _carry_out(self, number: int, job: Job) -> None:
        service = self._service

        def progress(done: float, total: float) -> None:
            if number not in service.twin.state.jobs:
                raise Refused("The job was cancelled.")
            service.progress_of[number] = min(done / (total or 1), 1)

        service.progress_of[number] = 0
        try:
            operation = OPERATIONS[job.event.operation]
            request = operation.request.model_validate(job.event.request)
            call = Call(service, job.actor, progress)
            found = await service.in_thread(
                partial(service.study, str(operation.target), request, call, quick=False)
            )
            await service.runtime.execute(partial(jobs.decide_finish, number, found), job.actor)
        except Exception as error:
            if job.actor == SERVER:
                rested = asyncio.get_running_loop().time() + _REST_AFTER_FAILURE_S
                self._resting[job.event.operation] = rested
            await service.runtime.execute(
                partial(jobs.decide_fail, number, failure(error)[1]), SERVER
            )
        finally:
            del service.progress_of[number]
