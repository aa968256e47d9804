"""The one place where a server's parts are wired together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from damtwin.api.background import running
from damtwin.api.http import pages, routes
from damtwin.api.ingest import live
from damtwin.api.jobs import Jobs
from damtwin.api.notify.watch import alarming
from damtwin.api.service import Service
from damtwin.api.site import Site
from damtwin.api.ws.session import Sockets
from damtwin.api.ws.stream import Stream
from damtwin.twin import times
from damtwin.twin.errors import Refused
from damtwin.twin.runtime import Runtime
from damtwin.twin.writer import Clock, Writer

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Server:
    """A site that is being served."""

    address: str
    service: Service


@asynccontextmanager
async def serving(site: Site, port: int, clock: Clock = times.now) -> AsyncIterator[Server]:
    """Serve a site on loopback for the length of the block. Port 0 takes any free one."""
    async with AsyncExitStack() as stack:
        stack.callback((database := site.database()).close)
        await asyncio.to_thread(database.claim, patience_s=3)
        runtime = Runtime(await asyncio.to_thread(Writer, database, clock))
        service = Service(runtime, site.url)
        stack.push_async_callback(service.close)
        stream = Stream(service.twin)
        sockets = Sockets(service, stream)
        runtime.listeners += [stream.wake, sockets.drop_removed_users]
        await stack.enter_async_context(running(stream.run()))
        await stack.enter_async_context(running(Jobs(service).run()))
        await stack.enter_async_context(live.collecting(site, service))
        await stack.enter_async_context(alarming(site, service))
        address = await stack.enter_async_context(_listening(service, sockets, port))
        site.announce(address, service.gate.local_token)
        stack.callback(site.withdraw)
        yield Server(address, service)


@asynccontextmanager
async def _listening(service: Service, sockets: Sockets, port: int) -> AsyncIterator[str]:
    app = web.Application(middlewares=[routes.refusals])
    app.add_routes(
        [*routes.routes(service), *pages.routes(service), web.get("/ws", sockets.handle)]
    )
    # An access log would hold the token of a browser's first address.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=3)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, HOST, port, backlog=2048).start()
        except OSError as error:
            raise Refused(
                f"Cannot listen on port {port}; choose another. {error.strerror}"
            ) from None
        yield f"http://{HOST}:{runner.addresses[0][1]}"
    finally:
        sockets.drop()
        await runner.cleanup()
