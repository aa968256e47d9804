"""Accepting connections: up to a limit, and for no longer than they are used."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from damtwin.api.door import Door
from damtwin.twin.errors import Refused

MOST_CONNECTIONS = 12_000
IDLE_S = 120


class _TurnAway(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


@asynccontextmanager
async def listening(
    app: web.Application, front: Callable[[Handler], Handler], door: Door, port: int
) -> AsyncIterator[tuple[int, str]]:
    """Serve the application behind `front`. Lend its port, and a plain loopback address."""
    # An access log would hold the token of a browser's first address.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=3, keepalive_timeout=IDLE_S)
    await runner.setup()
    server: Any = runner.server  # typed for any request, though an application makes its own kind
    server.request_handler = front(server.request_handler)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        port = await _listen(stack, server, door, port)
        if door.is_loopback and not door.certificate:
            yield port, door.address(port)
        else:
            yield port, Door().address(await _listen(stack, server, Door(), 0))


async def _listen(stack: AsyncExitStack, server: web.Server, door: Door, port: int) -> int:
    def accept() -> asyncio.Protocol:
        return server() if len(server.connections) < MOST_CONNECTIONS else _TurnAway()

    loop = asyncio.get_running_loop()
    try:
        listener = await loop.create_server(accept, door.host, port, ssl=door.tls(), backlog=2048)
    except OSError as error:
        raise Refused(
            f"Cannot listen on {door.host}, port {port}; choose another. {error.strerror}"
        ) from None
    stack.callback(listener.close)
    return int(listener.sockets[0].getsockname()[1])
