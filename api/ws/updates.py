"""The update frames of a stretch of the log: the same whether live, resumed or replayed."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

import orjson

from damtwin.twin.requests import Answer
from damtwin.twin.screen import Screen

_Item = TypeVar("_Item")
Sections = frozenset[str]
"""The sections that a viewer wants. None at all stands for every one."""


@dataclass(frozen=True)
class Update:
    """What one event changed. It is encoded once for all viewers who want the same sections."""

    position: int
    recorded: int
    changes: dict[str, Answer]
    about: Answer
    _frames: dict[Sections, bytes | None] = field(default_factory=dict)

    def message(self, wanted: Sections) -> Answer | None:
        """Return the update for these sections, if they changed."""
        shown = {name: part for name, part in self.changes.items() if not wanted or name in wanted}
        if not shown:
            return None
        first = next(iter(shown))
        message = {"type": "update", "position": self.position, "section": first, **shown[first]}
        return message | self.about | ({"sections": shown} if len(shown) > 1 else {})

    def frame(self, wanted: Sections) -> bytes | None:
        """Return `message`, encoded."""
        if wanted not in self._frames:
            message = self.message(wanted)
            self._frames[wanted] = orjson.dumps(message) if message else None
        return self._frames[wanted]


def updates(screen: Screen, until: int) -> Iterator[Update]:
    """Advance the screen to a position, yielding an update for each event."""
    for record in screen.view.twin.log.read(screen.view.position, until):
        yield Update(record.position, record.recorded, *screen.advance(record))


async def off_the_loop(items: Iterator[_Item], at_once: int = 64) -> AsyncIterator[_Item]:
    """Yield the items of an iterator that reads the database, advancing it in a thread."""
    while True:
        some = await asyncio.to_thread(list, islice(items, at_once))
        for item in some:
            yield item
        if len(some) < at_once:
            return
