"""One socket's outgoing frames. A viewer that cannot keep up is dropped, and delays nobody."""

import asyncio
from collections import deque
from contextlib import suppress

import orjson
from aiohttp import WSMsgType, web

from damtwin.api.operations.base import MEGABYTE
from damtwin.twin.requests import Answer

LARGEST_BACKLOG = 8 * MEGABYTE


class Connection:
    """A websocket with a bounded queue of live frames."""

    def __init__(self, socket: web.WebSocketResponse, transport: asyncio.Transport | None) -> None:
        self._socket, self._transport = socket, transport
        self._backlog: deque[bytes] = deque()
        self._backlog_size = 0
        self._waiting = asyncio.Event()

    async def send(self, message: Answer | bytes) -> None:
        """Send a frame, waiting while the other end is slow."""
        frame = message if isinstance(message, bytes) else orjson.dumps(message)
        with suppress(ConnectionError):  # the socket's own loop notices, and cleans up
            await self._socket.send_frame(frame, WSMsgType.TEXT)

    def push(self, frame: bytes) -> None:
        """Queue a live frame without waiting; if the queue is full, drop the viewer."""
        if self._backlog_size > LARGEST_BACKLOG:
            return self.abort()
        self._backlog.append(frame)
        self._backlog_size += len(frame)
        return self._waiting.set()

    def forget(self) -> None:
        """Empty the queue, for a subscription that starts afresh."""
        self._backlog.clear()
        self._backlog_size = 0

    async def forward(self, patience_s: float) -> None:
        """Send the queued frames. If there are none, first wait this long for one."""
        if not self._backlog:
            self._waiting.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(patience_s):
                    await self._waiting.wait()
        while self._backlog:
            frame = self._backlog.popleft()
            self._backlog_size -= len(frame)
            await self.send(frame)

    def abort(self) -> None:
        """Cut the connection. Closing it politely would wait for a viewer that is not reading."""
        if self._transport:
            self._transport.abort()
