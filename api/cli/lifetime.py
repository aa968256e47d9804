"""Commands that run until they are interrupted, and then shut down cleanly."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run


def until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """Run `work`, and cancel it at Ctrl-C or a request to terminate."""

    async def stoppable() -> None:
        task, loop = asyncio.create_task(work), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
        with suppress(asyncio.CancelledError):
            await task

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    gc.freeze()  # a full collection would otherwise walk every imported module, and pause senders
    gc.set_threshold(50_000)
    run(stoppable())


async def forever() -> None:
    """Wait until cancelled."""
    await asyncio.Event().wait()
