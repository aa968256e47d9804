"""One websocket: each request is checked, run beside the others, and answered under its id."""

import asyncio
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
from aiohttp import WSMsgType, web
from pydantic import Base64Bytes

from damtwin.api.failures import Busy, TooLarge, failure
from damtwin.api.http.access import token_of
from damtwin.api.operations.base import MEGABYTE, Operation, Transfer
from damtwin.api.operations.registry import OPERATIONS
from damtwin.api.roles import Permission, Unauthenticated, User
from damtwin.api.service import Service
from damtwin.api.ws.connection import Connection
from damtwin.api.ws.replay import Replay, replay
from damtwin.api.ws.stream import Stream, Subscribe
from damtwin.twin.errors import Refused, not_found
from damtwin.twin.requests import Answer, Request

LARGEST_MESSAGE = 16 * MEGABYTE
MOST_SOCKETS = 2000
MOST_REQUESTS = 32
"""A socket with this many unanswered requests is not read until one ends."""


class Cancel(Request):
    """End a subscription or a replay."""

    request: int | str
    """The id under which it was started."""


class _Upload(Request):
    content: Base64Bytes


class Sockets:
    """All open websockets."""

    def __init__(self, service: Service, stream: Stream) -> None:
        self.service, self.stream = service, stream
        self._open: dict[Connection, str] = {}
        self._per_token: Counter[str] = Counter()

    async def handle(self, http: web.Request) -> web.StreamResponse:
        """Serve one socket until it closes."""
        await self.service.gate.admit(token := token_of(http))
        self.service.gate.user(token)
        if self._per_token[token] >= MOST_SOCKETS:
            raise Busy(f"This token has {MOST_SOCKETS} sockets open already.")
        socket = web.WebSocketResponse(compress=False, heartbeat=30, max_msg_size=LARGEST_MESSAGE)
        connection = Connection(socket, http.transport)
        self._open[connection] = token
        self._per_token[token] += 1
        try:
            await socket.prepare(http)
            await _Session(self, connection, token).serve(socket)
        finally:
            del self._open[connection]
            self._per_token[token] -= 1
        return socket

    def drop_removed_users(self) -> None:
        """Cut the sockets of tokens that no longer work."""
        for token in +self._per_token:
            try:
                self.service.gate.user(token)
            except Unauthenticated:
                self.drop(token)

    def drop(self, token: str | None = None) -> None:
        """Cut one token's sockets, or all."""
        for connection, holder in self._open.items():
            if token in (None, holder):
                connection.abort()


class _Session:
    def __init__(self, sockets: Sockets, connection: Connection, token: str) -> None:
        self._service, self._stream = sockets.service, sockets.stream
        self._connection, self._token = connection, token
        self._running: dict[asyncio.Task[None], object] = {}
        self._subscription: asyncio.Task[Any] | None = None

    async def serve(self, socket: web.WebSocketResponse) -> None:
        try:
            async for message in socket:
                if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    await self._start(message.data)
                while len(self._running) >= MOST_REQUESTS and not socket.closed:
                    await asyncio.wait(self._running, timeout=1, return_when="FIRST_COMPLETED")
        finally:
            for task in self._running:
                task.cancel()

    async def _start(self, text: str | bytes) -> None:
        try:
            fields = orjson.loads(text)
        except orjson.JSONDecodeError:
            fields = None
        if not isinstance(fields, dict) or isinstance(fields.get("id"), dict | list):
            fault = 'A message is a JSON object, such as {"id": 1, "type": "subscribe"}.'
            error = {"id": None, "type": "error", "status": 400, "message": fault}
            return await self._connection.send(error)
        number = fields.pop("id", None)
        task = asyncio.create_task(self._answer(number, fields, len(text)))
        self._running[task] = number
        return task.add_done_callback(self._running.pop)

    async def _answer(self, number: object, fields: dict[str, Any], size: int) -> None:
        try:
            reply: Answer = {"type": "result", "result": await self._run(number, fields, size)}
        except Exception as error:
            status, message = failure(error)
            reply = {"type": "error", "status": status, "message": message}
        await self._connection.send({"id": number} | reply)

    async def _run(self, number: object, fields: dict[str, Any], size: int) -> Answer:
        user, kind = self._service.gate.user(self._token), str(fields.pop("type", ""))
        if kind == "subscribe":
            user.require(Permission.READ)
            await self._subscribe(Subscribe.model_validate(fields), number)
            return {}
        if kind == "replay":
            user.require(Permission.AUDIT)
            request = Replay.model_validate(fields)
            return await replay(self._service.twin, self._connection, request, number)
        if kind == "cancel":
            target, me = Cancel.model_validate(fields).request, asyncio.current_task()
            ended = [t.cancel() for t, name in self._running.items() if name == target and t != me]
            return {"cancelled": any(ended)}
        if kind not in OPERATIONS:
            raise not_found("type of message", kind, ["subscribe", "replay", "cancel", *OPERATIONS])
        return await self._operate(OPERATIONS[kind], fields, user, size)

    async def _subscribe(self, request: Subscribe, number: object) -> None:
        earlier, self._subscription = self._subscription, asyncio.current_task()
        if earlier and earlier.cancel():
            await asyncio.wait([earlier])
        await self._stream.serve(self._connection, request, number)

    async def _operate(
        self, operation: Operation, fields: dict[str, Any], user: User, size: int
    ) -> Answer:
        user.require(operation.permission)
        if size > operation.largest:
            raise TooLarge(f"The request is over the limit of {operation.largest // MEGABYTE} MB.")
        if operation.transfer is Transfer.DOWNLOAD:
            raise Refused(f"A file is downloaded over HTTP, from {operation.path}.")
        if operation.transfer is Transfer.NONE:
            request = operation.request.model_validate(fields)
            return await self._service.call(operation, request, user, "websocket")
        content = _Upload.model_validate({"content": fields.pop("content", None)}).content
        request = operation.request.model_validate(fields)
        with TemporaryDirectory() as folder:
            (file := Path(folder, "file")).write_bytes(content)
            return await self._service.call(operation, request, user, "websocket", file)
