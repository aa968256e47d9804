"""A server works through the log's open jobs, oldest first, and starts those that fall due."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from damtwin.api.failures import failure
from damtwin.api.operations.base import Call
from damtwin.api.operations.registry import DUE, OPERATIONS
from damtwin.api.service import Service
from damtwin.events.errors import Unavailable, WriterBusy
from damtwin.twin.errors import Refused
from damtwin.twin.requests import Answer, Decide
from damtwin.twin.rules import attempts, jobs
from damtwin.twin.state.jobs import Job

SERVER = "server:"
"""The actor of what a server does by itself."""
LONGEST_WARM_UP_S = 10
_LOOK_EVERY_S = 3
_REST_AFTER_FAILURE_S = 3600

_log = logging.getLogger(__name__)


class Jobs:
    """An open job is in the log, so one that loses its worker or its server is run again."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._requested = asyncio.Event()
        self._resting: dict[str, float] = {}
        service.listeners.append(self._notice)

    async def run(self) -> None:
        """Work until cancelled."""
        while True:
            try:
                await self._step()
            except Exception:
                _log.exception("Jobs are held up, and will be tried again.")
                await asyncio.sleep(_LOOK_EVERY_S)

    def _notice(self) -> None:
        if self._service.state.jobs:
            self._requested.set()

    async def _step(self) -> None:
        if waiting := self._service.state.jobs:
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
        view, instant = await service.in_thread(service.twin.view), service.clock()
        due = await service.in_thread(lambda: [job for ask in DUE for job in ask(view, instant)])
        for operation, request in due:
            if now >= self._resting.get(operation.name, now):
                await service.runtime.execute(
                    partial(jobs.decide_start, operation.name, request), SERVER
                )

    async def _carry_out(self, number: int, job: Job) -> None:
        service, execute = self._service, self._service.runtime.execute
        about = {"job": number, "operation": job.event.operation}
        if job.actor == SERVER:  # until it succeeds, so that one that fails does not come back
            rested = asyncio.get_running_loop().time() + _REST_AFTER_FAILURE_S
            self._resting[job.event.operation] = rested
        await execute(partial(attempts.decide_attempt, number), SERVER)
        if number not in service.state.jobs:
            return
        service.progress_of[number] = 0
        try:
            found = await service.in_thread(partial(self._study, number, job))
            await execute(partial(jobs.decide_finish, number, found), job.actor)
        except asyncio.CancelledError:
            with suppress(Unavailable, WriterBusy):
                await execute(partial(attempts.decide_pause, number), SERVER)
            raise
        except (Unavailable, WriterBusy) as error:
            _log.warning("A job was cut short: %s", error, extra=about)
        except Exception as error:
            await execute(partial(jobs.decide_fail, number, failure(error)[1]), SERVER)
        else:
            self._resting.pop(job.event.operation, None)
            _log.info("A job is done.", extra=about)
        finally:
            del service.progress_of[number]

    def _study(self, number: int, job: Job) -> Answer | Decide:
        service, operation = self._service, OPERATIONS[job.event.operation]

        def progress(done: float, total: float) -> None:
            if number not in service.state.jobs:
                raise Refused("The job was cancelled.")
            service.progress_of[number] = min(done / (total or 1), 1)

        request = operation.request.model_validate(job.event.request)
        call = Call(service, job.actor, progress)
        return service.study(str(operation.target), request, call, quick=False)


async def keep_warm(service: Service) -> None:
    """Solve a what-if for each new model, so that nobody waits for its factorisation."""
    warm = None
    while True:
        model = (service.state.structure, service.state.model.version)
        if service.state.structure and model != warm:
            warm = model
            with suppress(Exception):  # whoever asks for a what-if is told what is wrong
                await service.in_thread(partial(_warm_up, service))
        await asyncio.sleep(1)


def _warm_up(service: Service) -> None:
    """A large model is given up, since the control room's picture waits for the same worker."""
    whatif, deadline = OPERATIONS["whatif"], time.monotonic() + LONGEST_WARM_UP_S

    def go_on(done: float, total: float) -> None:
        if time.monotonic() > deadline:
            raise Refused("The model is too large to solve unasked.")

    whatif.run(Call(service, SERVER, go_on), whatif.request.model_validate({"level": 0}))
