"""The writer behind a bounded queue, for a server: many senders, one commit for all that wait."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import groupby

from damtwin.events.errors import StoreError
from damtwin.twin.batch import RecordReadings
from damtwin.twin.requests import Answer, Decide
from damtwin.twin.writer import Writer

_Work = RecordReadings | Callable[[], Answer]
_Waiting = tuple[_Work, "asyncio.Future[Answer]"]

_QUEUE = 1000
_GROUP_READINGS = 20_000
"""A group takes no further command once it has this many readings."""
_BULK_SAVE_READINGS = 300_000
"""A backfill is compacted this often, since live readings wait while that is done."""
_IDLE_S = 1
_BUSY_SAVE_S = 60
_IDLE_SAVE_EVENTS = 1000

_log = logging.getLogger(__name__)


class Runtime:
    """Runs the writer in a thread of its own. A full queue makes senders wait."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.twin = writer.twin
        self.listeners: list[Callable[[], None]] = []
        """Called on the event loop after each commit."""
        self._loop = asyncio.get_running_loop()
        self._queue: asyncio.Queue[_Waiting] = asyncio.Queue(_QUEUE)
        self._bulk = 0
        self._last_readings = self._last_save = self._loop.time()
        self._thread = ThreadPoolExecutor(1, "writer")
        self._task = asyncio.create_task(self._run())

    async def record(self, command: RecordReadings) -> Answer:
        """Store readings, and return their counts once they are durable."""
        return await self.submit(command)

    async def execute(self, decide: Decide, actor: str) -> Answer:
        """Carry out another command, and return its answer once it is durable."""
        return await self.submit(partial(self.writer.execute, decide, actor))

    async def submit(self, work: _Work) -> Answer:
        """Give readings, or any call that uses the writer, its turn."""
        answer: asyncio.Future[Answer] = self._loop.create_future()
        await self._queue.put((work, answer))
        return await answer

    async def close(self) -> None:
        """Finish what is waiting, and close the writer."""
        await self._queue.join()
        self._task.cancel()
        await self._loop.run_in_executor(self._thread, self.writer.close)
        self._thread.shutdown()

    async def _run(self) -> None:
        while True:
            group = await self._next_group()
            outcomes = await self._loop.run_in_executor(self._thread, self._carry_out, group)
            for (_, answer), outcome in zip(group, outcomes, strict=True):
                self._queue.task_done()
                if answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)
            for listener in self.listeners:
                listener()
            self._note(group)
            if self._is_time_to_save():
                await self._loop.run_in_executor(self._thread, self._save)
                self._last_save = self._loop.time()

    async def _next_group(self) -> list[_Waiting]:
        """Return what is waiting; or nothing, after a quiet second."""
        group, size = [], 0
        if self._queue.empty():
            with suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_S):
                    group.append(await self._queue.get())
        while size < _GROUP_READINGS and not self._queue.empty():
            group.append(waiting := self._queue.get_nowait())
            size += waiting[0].batch.time.size if isinstance(waiting[0], RecordReadings) else 0
        return group

    def _carry_out(self, group: list[_Waiting]) -> list[Answer | Exception]:
        outcomes: list[Answer | Exception] = []
        works = (work for work, _ in group)
        for _, run in groupby(works, lambda work: isinstance(work, RecordReadings) or id(work)):
            outcomes += self._attempt(list(run))
        return outcomes

    def _note(self, group: list[_Waiting]) -> None:
        if sizes := [work.batch.time.size for work, _ in group if isinstance(work, RecordReadings)]:
            self._bulk += sum(size for size in sizes if size >= _GROUP_READINGS)
            self._last_readings = self._loop.time()

    def _is_time_to_save(self) -> bool:
        is_quiet = self._loop.time() - self._last_readings > _IDLE_S
        is_overdue = self._loop.time() - self._last_save > _BUSY_SAVE_S
        is_behind = self.twin.unsaved_events > _IDLE_SAVE_EVENTS
        return self._bulk >= _BULK_SAVE_READINGS or (is_behind and (is_quiet or is_overdue))

    def _save(self) -> None:
        self._bulk = 0
        try:
            self.twin.save()
        except Exception:
            _log.exception("The snapshot could not be saved.")

    def _attempt(self, run: list[_Work]) -> list[Answer | Exception]:
        try:
            if callable(run[0]):
                return [run[0]()]
            return [*self.writer.record([work for work in run if not callable(work)])]
        except Exception as error:
            if len(run) == 1 or isinstance(error, StoreError):
                return [error] * len(run)
        # One sender's fault must not fail the others.
        return [outcome for work in run for outcome in self._attempt([work])]


class Blocking:
    """The runtime as seen from another thread, with the writer's own two calls."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._loop = runtime, asyncio.get_running_loop()

    def record(self, commands: list[RecordReadings]) -> list[Answer]:
        """Store readings."""
        return [self._wait(command) for command in commands]

    def execute(self, decide: Decide, actor: str) -> Answer:
        """Carry out another command."""
        return self._wait(partial(self._runtime.writer.execute, decide, actor))

    def _wait(self, work: _Work) -> Answer:
        return asyncio.run_coroutine_threadsafe(self._runtime.submit(work), self._loop).result()
