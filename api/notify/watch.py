"""A server's part in alarms: the timers, the watch on its sources, and the deliveries."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from damtwin.api import configuration
from damtwin.api.background import running
from damtwin.api.ingest import live
from damtwin.api.notify.courier import Courier
from damtwin.api.notify.settings import Notify
from damtwin.api.service import Service
from damtwin.api.site import Site
from damtwin.twin.alarms.faults import decide_problems
from damtwin.twin.errors import Refused
from damtwin.twin.writer import ALARMS

_TICK_S = 0.5
_ROUND_S = 0.25

_log = logging.getLogger(__name__)


@asynccontextmanager
async def alarming(site: Site, service: Service) -> AsyncIterator[None]:
    """Run the timers and the deliveries for the length of the block."""
    async with AsyncExitStack() as stack:
        repeat = service.health.repeat
        if courier := await _courier(site, service):
            stack.push_async_callback(courier.close)
            await stack.enter_async_context(running(repeat("notifier", courier.round, _ROUND_S)))
        await stack.enter_async_context(
            running(repeat("alarm clock", partial(_tick, service), _TICK_S))
        )
        yield


async def _courier(site: Site, service: Service) -> Courier | None:
    """Faulty settings ring an alarm of their own: they must not keep the dam from being watched."""
    try:
        settings = (
            configuration.read(site.description).notify if site.description.exists() else Notify()
        )
    except (Refused, OSError) as error:
        # The fault's words can quote the file, so they stay out of the event log.
        _log.error("Nobody will be told of alarms. %s", error)
        courier, problems = None, ["dam.toml is not valid; `damtwin apply` says why."]
    else:
        courier = Courier(settings, site.folder, service)
        problems = await asyncio.to_thread(list, courier.problems())
    text = f"Alarms may not reach everyone. {' '.join(problems)} Mend this, and restart the server."
    found = {"notify": text} if problems else {}
    await service.runtime.execute(partial(decide_problems, "settings", found), ALARMS)
    return courier


async def _tick(service: Service) -> None:
    runtime = service.runtime
    while (await runtime.submit(runtime.writer.tick))["behind"]:
        pass
    failing = {
        source["name"]: f"The source {source['name']} is failing. `damtwin sources` says why."
        for source in live.statuses(service)
        if source["problem"] and source["kind"] != "settings"
    }
    if failing or any(a.subject.rule == "source" for a in service.state.alarms.open.values()):
        await runtime.execute(partial(decide_problems, "source", failing), ALARMS)
