"""Replaying a past period over the websocket, at a chosen speed."""

import asyncio
import time
from collections.abc import Iterator

from damtwin.api.ws.connection import Connection, encoded
from damtwin.api.ws.messages import Replay
from damtwin.api.ws.stream import Stream
from damtwin.api.ws.updates import Wanted, off_the_loop, updates
from damtwin.twin import times
from damtwin.twin.errors import Refused
from damtwin.twin.queries.log import describe
from damtwin.twin.replay import Twin
from damtwin.twin.requests import Answer, position_of
from damtwin.twin.screen import Screen
from damtwin.twin.view import View

MOST_STATES = 100_000
_USUAL_STATES = 100
Frames = Iterator[tuple[int, Answer]]
"""Messages, each with the instant at which it is due."""


async def replay(stream: Stream, connection: Connection, request: Replay, number: object) -> Answer:
    """Send the frames, each with the request's id and its time as `at`; return their count."""
    began, first, count = time.monotonic(), None, 0
    at_once = 1 if request.of == "states" else 64
    async for some in off_the_loop(_frames(stream.service.twin, request), stream.past, at_once):
        for instant, message in some:
            first = instant if first is None else first
            if request.speed:
                due = began + (instant - first) / times.SECOND / request.speed
                await asyncio.sleep(due - time.monotonic())
            await connection.send(encoded(message | {"id": number, "at": times.text(instant)}))
        count += len(some)
    return {"frames": count}


def _frames(twin: Twin, request: Replay) -> Frames:
    view = twin.view(known=position_of(twin, request.known))
    for name in request.sections:
        view.state.section(name)
    start, end = request.period(view)
    if request.of == "states":
        yield from _states(view, request, start, min(end, max(start, times.now())))
        return
    after, until = (min(view.position, twin.log.recorder.position_at(t)) for t in (start - 1, end))
    if request.of == "events":
        for record in twin.log.read(after, until, sections=request.sections):
            yield record.recorded, {"type": "event", "event": describe(record)}
        return
    screen = Screen(twin.view(known=after), request.sections)
    yield max(start, twin.log.head(after or 1).recorded), _snapshot(screen)
    for update in updates(screen, until):
        if message := update.message(Wanted(request.sections)):
            yield update.recorded, message


def _states(view: View, request: Replay, start: int, end: int) -> Frames:
    if request.start is None:
        raise Refused("A replay of states needs `from`.")
    step = times.length(request.step) if request.step else -(-(end - start) // _USUAL_STATES)
    instants = range(start, end, max(step, 1))
    if len(instants) > MOST_STATES:
        raise Refused(f"That is over {MOST_STATES:,} states. Take a longer step.")
    for instant in (*instants, end):
        yield instant, _snapshot(Screen(view.twin.view(instant, view.position), request.sections))


def _snapshot(screen: Screen) -> Answer:
    return {"type": "snapshot", "position": screen.view.position, "state": screen.picture()}
