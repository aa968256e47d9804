"""The live stream: one screen follows the log, and each of its updates goes to all viewers."""

import asyncio
import logging
import time

from pydantic import Field

from damtwin.api.ws.connection import Connection
from damtwin.api.ws.updates import Sections, off_the_loop, updates
from damtwin.twin.errors import Refused
from damtwin.twin.replay import Twin
from damtwin.twin.requests import Answer, Request
from damtwin.twin.screen import Screen

LONGEST_RESUME = 10_000
HEARTBEAT_S = 5

_log = logging.getLogger(__name__)


class Subscribe(Request):
    """Ask for the state, followed by each change to it. It replaces an earlier subscription."""

    sections: frozenset[str] = frozenset()
    """Left out, it is all of them."""
    after: int | None = Field(None, ge=0)
    """Resume: send the updates since this position, in place of the state."""
    heartbeat: bool = False
    """Also send a frame every few seconds, so that silence means a lost connection."""


class Stream:
    """Follows the log for as long as anyone watches."""

    def __init__(self, twin: Twin) -> None:
        self._twin = twin
        self._screen: Screen | None = None
        self._viewers: dict[Connection, Sections] = {}
        self._joining: list[tuple[Connection, Sections, asyncio.Future[Answer]]] = []
        self._stirred = asyncio.Event()
        self.wake = self._stirred.set

    async def run(self) -> None:
        """Publish whatever is committed, and let viewers join in between, until cancelled."""
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            joining, self._joining = self._joining, []
            try:
                self._screen = await self._publish() if self._viewers or joining else None
            except Exception:
                _log.exception("The live stream failed. Viewers are cut off, so that they resume.")
                self._screen = None
                for connection in (*self._viewers, *(connection for connection, *_ in joining)):
                    connection.abort()
            for connection, sections, joined in joining:
                if self._screen and not joined.cancelled():
                    # Nothing is awaited here, so exactly the updates after this state are queued.
                    connection.forget()
                    self._viewers[connection] = sections
                    joined.set_result(self._screen.picture(sections))

    async def serve(self, connection: Connection, request: Subscribe, number: object) -> None:
        """Send a viewer the state or what it missed, and then the live updates, until cancelled."""
        if (request.after or 0) > self._twin.head.position:
            raise Refused(f"The log ends at {self._twin.head.position}. Subscribe without `after`.")
        for name in request.sections:
            self._twin.state.section(name)
        self._joining.append((connection, request.sections, joined := asyncio.Future[Answer]()))
        self.wake()
        try:
            state = await joined
            if request.after is None or state["position"] - request.after > LONGEST_RESUME:
                snapshot = {"type": "snapshot", "position": state["position"], "state": state}
                await connection.send({"id": number} | snapshot)
            elif request.after < state["position"]:
                await self._resume(connection, request.sections, request.after, state["position"])
            beat = -float("inf")
            while True:
                if request.heartbeat and time.monotonic() - beat >= HEARTBEAT_S:
                    beat = time.monotonic()
                    await connection.send({"id": number, "type": "heartbeat"})
                await connection.forward(HEARTBEAT_S)
        finally:
            self._viewers.pop(connection, None)

    async def _resume(
        self, connection: Connection, wanted: Sections, after: int, until: int
    ) -> None:
        screen = await asyncio.to_thread(lambda: Screen(self._twin.view(known=after), wanted))
        async for update in off_the_loop(updates(screen, until)):
            if frame := update.frame(wanted):
                await connection.send(frame)

    async def _publish(self) -> Screen:
        """Bring the screen to the end of the log."""
        screen = self._screen or await asyncio.to_thread(Screen, self._twin.view())
        if screen.view.position < (head := self._twin.head.position):
            async for update in off_the_loop(updates(screen, head)):
                for connection, wanted in self._viewers.items():
                    if frame := update.frame(wanted):
                        connection.push(frame)
        return screen
