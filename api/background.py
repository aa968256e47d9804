"""Work that a server does beside answering."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any


@asynccontextmanager
async def running(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run work for the length of the block. If it fails, the block is ended with its error."""
    async with asyncio.TaskGroup() as group:
        task = group.create_task(work)
        try:
            yield
        except Exception as error:  # raised after the group, which would wrap it
            failed: Exception | None = error
        else:
            failed = None
        finally:
            task.cancel()
    if failed:
        raise failed
