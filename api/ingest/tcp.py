"""A TCP collector: a token, then lines, each run of which is acknowledged after its commit."""

import asyncio
import ssl
from collections import Counter
from dataclasses import replace
from pathlib import Path

import orjson

from damtwin.api.failures import Busy, TooLarge
from damtwin.api.ingest.messages import Reader, garbled, text_of
from damtwin.api.ingest.settings import Collector
from damtwin.api.ingest.status import Status, reason
from damtwin.api.roles import Permission, Unauthenticated, require_own_sensors
from damtwin.api.service import Service
from damtwin.events.catalog.readings import HeldRow
from damtwin.twin.batch import RecordReadings
from damtwin.twin.errors import Refused
from damtwin.twin.requests import Answer
from damtwin.twin.rules.readings import COUNTS

LONGEST_LINE = 2**16
GREETING_S = 10
_SWEEP_S = 1


class Listener:
    """One collector and its connections."""

    def __init__(self, source: Collector, folder: Path, service: Service, status: Status) -> None:
        self._source, self._folder, self._service, self._status = source, folder, service, status
        self._senders: dict[asyncio.Task[None], _Sender] = {}
        self.tried = asyncio.Event()
        """Set once the port is open, or is known not to open."""

    async def run(self) -> None:
        """Listen until cancelled, and cut off each sender whose token stops working."""
        try:
            server = await self._listen()
        finally:
            self.tried.set()
        self._status.report(None)
        try:
            while True:
                await asyncio.sleep(_SWEEP_S)
                for sender in self._senders.values():
                    self._check(sender)
        finally:
            server.close()
            for task in self._senders:
                task.cancel()
            await asyncio.gather(*self._senders, return_exceptions=True)

    async def _listen(self) -> asyncio.Server:
        source, self._reader = self._source, Reader(self._source)
        tls = self._tls()
        return await asyncio.start_server(
            self._accept,
            source.host,
            source.port,
            limit=LONGEST_LINE,
            backlog=source.connections,
            ssl=tls,
            ssl_handshake_timeout=GREETING_S if tls else None,
        )

    def _tls(self) -> ssl.SSLContext | None:
        if not (certificate := self._source.certificate):
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            key = self._folder / (self._source.key or certificate)
            context.load_cert_chain(self._folder / certificate, key, password="")
        except OSError as error:
            raise Refused(f"Cannot use {certificate} and its key: {reason(error)}") from None
        return context

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        sender = _Sender(reader, writer)
        if len(self._senders) >= self._source.connections:
            self._refuse(sender, Busy(f"All {len(self._senders)} connections are in use."))
            return
        self._senders[task := asyncio.create_task(self._serve(sender))] = sender
        task.add_done_callback(self._senders.pop)

    async def _serve(self, sender: "_Sender") -> None:
        try:
            if token := await sender.greeting():
                (await self._service.gate.admit(token)).require(Permission.SEND)
                sender.token = token
                await self._receive(sender)
        except Exception as error:
            self._refuse(sender, error)
        finally:
            sender.writer.close()

    async def _receive(self, sender: "_Sender") -> None:
        totals = Counter(dict.fromkeys(("lines", *COUNTS), 0))
        try:
            while lines := await sender.lines(self._source.idle_s):
                answer = await self._record(sender, lines, [])
                totals.update({count: answer[count] for count in COUNTS}, lines=len(lines))
                sender.tell({**totals, "position": answer["position"]})
        finally:
            if sender.rest.strip():
                torn = garbled(sender.text(sender.rest), "the line has no end")
                await self._record(sender, [], [torn])

    async def _record(self, sender: "_Sender", lines: list[str], held: list[HeldRow]) -> Answer:
        service, status = self._service, self._status
        user = service.gate.user(sender.token)
        user.require(Permission.SEND)
        batch = self._reader.batch((("", line) for line in lines), service.state)
        batch = replace(batch, held=held) if held else batch
        require_own_sensors(service.state, user.name, batch)
        answer = await service.runtime.record(RecordReadings(batch, user.name, status.route))
        status.delivered(answer)
        return answer

    def _check(self, sender: "_Sender") -> None:
        try:
            if sender.token:
                self._service.gate.user(sender.token)
        except Unauthenticated as error:
            self._refuse(sender, error)

    def _refuse(self, sender: "_Sender", error: Exception) -> None:
        if not sender.writer.is_closing():
            message = reason(error)
            self._status.note = f"A connection from {sender.address} was closed. {message}"
            sender.tell({"error": message})
            sender.writer.close()


class _Sender:
    """One connection. `rest` is the start of a line whose end has not come."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self.writer = reader, writer
        self.address = (writer.get_extra_info("peername") or ["nowhere"])[0]
        self.token, self.rest = "", b""

    async def greeting(self) -> str:
        """Return the token on the first line, or nothing if the sender has left."""
        try:
            async with asyncio.timeout(GREETING_S):
                line = await self._reader.readline()
        except (TimeoutError, ValueError):
            raise Refused(f"Send a token as the first line, within {GREETING_S} s.") from None
        return text_of(line).strip().removeprefix("Bearer ") or text_of(line)

    async def lines(self, patience_s: float) -> list[str]:
        """Return the whole lines that have arrived, or none once the sender has left."""
        try:
            async with asyncio.timeout(patience_s):
                while more := await self._reader.read(LONGEST_LINE):
                    self.rest += more
                    if len(self.rest.partition(b"\n")[0]) > LONGEST_LINE:
                        raise TooLarge(f"A line is over the limit of {LONGEST_LINE:,} bytes.")
                    if b"\n" in more:
                        whole, _, self.rest = self.rest.rpartition(b"\n")
                        return self.text(whole).split("\n")
        except TimeoutError:
            raise Refused(f"No line came for {patience_s:g} s.") from None
        return []

    def text(self, content: bytes) -> str:
        """Return content without the token, which would otherwise be held in the log."""
        return text_of(content).replace(f"Bearer {self.token}", "").replace(self.token, "")

    def tell(self, answer: Answer) -> None:
        """Send a line, unless the sender never reads any. Each supersedes the one before."""
        transport = self.writer.transport
        if not transport.is_closing() and transport.get_write_buffer_size() < LONGEST_LINE:
            self.writer.write(orjson.dumps(answer) + b"\n")
