"""Commands that run until they are interrupted, and then shut down cleanly."""

import asyncio
import logging
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any


def until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """Run `work`, and cancel it at Ctrl-C or a request to terminate."""

    async def stoppable() -> None:
        task, loop = asyncio.create_task(work), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
        with suppress(asyncio.CancelledError):
            await task

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    asyncio.run(stoppable())


async def forever() -> None:
    """Wait until cancelled."""
    await asyncio.Event().wait()
