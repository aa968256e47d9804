"""Working through the outbox. Only a server that writes has a courier, so replay is silent."""

import asyncio
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from damtwin.api.notify import routing, sending
from damtwin.api.notify.message import compose
from damtwin.api.notify.settings import Contact, Notify
from damtwin.api.service import Service
from damtwin.events.catalog.alarms import AlarmStep, Notice, Outcome
from damtwin.twin import times
from damtwin.twin.errors import Refused
from damtwin.twin.requests import Decision
from damtwin.twin.writer import ALARMS

_LAST_WORDS_S = 5


class Courier:
    """Each contact has one message under way at most, so a slow one holds up no other."""

    def __init__(self, settings: Notify, folder: Path, service: Service) -> None:
        self._settings, self._folder, self._service = settings, folder, service
        self._looked = 0
        self._under_way: dict[str, asyncio.Task[None]] = {}

    def problems(self) -> Iterator[str]:
        """Yield what would keep a message from someone, before there is one to send."""
        yield from routing.idle_routes(self._settings, self._service.state)
        for contact in self._settings.contacts:
            try:
                sending.address_of(contact, self._folder)
            except Refused as error:
                yield str(error)

    async def round(self) -> None:
        """Route the new steps, and start each delivery that is due."""
        service, settings = self._service, self._settings
        if settings.contacts and service.state.alarms.position > self._looked:
            await self._route()
        contacts = {each.name: each for each in routing.reachable(settings, service.state)}
        for name, notice in service.state.alarms.outbox.items():
            is_due = times.instant(notice.due) <= service.clock() or name not in contacts
            if is_due and name not in self._under_way:
                self._under_way[name] = asyncio.create_task(
                    self._deliver(contacts.get(name), notice)
                )

    async def close(self) -> None:
        """Let deliveries under way record their outcome, so that a restart does not repeat them."""
        if self._under_way:
            await asyncio.wait(self._under_way.values(), timeout=_LAST_WORDS_S)
        for task in self._under_way.values():
            task.cancel()

    async def _route(self) -> None:
        service = self._service
        view = await service.in_thread(service.twin.view)
        queue = partial(routing.queue, self._settings, view, self._looked, service.clock())
        if queued := await service.in_thread(queue):
            await service.runtime.execute(lambda *_: Decision([queued]), ALARMS)
        self._looked = view.position

    async def _deliver(self, contact: Contact | None, notice: Notice) -> None:
        """While the database is out, it is the step at hand that is repeated, not the message."""
        service = self._service
        found: tuple[Outcome, str] | None = None
        part = f"delivery {zlib.crc32(notice.contact.encode()):08x}"  # anyone may read /health
        while True:
            with suppress(Exception), service.health.step(part):
                found = found or await service.in_thread(partial(self._send, contact, notice))
                await service.runtime.execute(
                    partial(routing.decide_outcome, notice, *found), ALARMS
                )
                del self._under_way[notice.contact]
                return
            await asyncio.sleep(1)

    def _send(self, contact: Contact | None, notice: Notice) -> tuple[Outcome, str]:
        if contact is None:
            return "abandoned", "The contact was removed."
        log = self._service.twin.log
        records = (record for at in notice.steps.values() for record in log.read(at - 1, at))
        steps = [record.event for record in records if isinstance(record.event, AlarmStep)]
        failure = sending.send(contact, self._folder, compose(self._service.state, steps))
        return ("failed", failure) if failure else ("sent", "")
