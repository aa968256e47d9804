"""Whether a server's parts are working: each reports its steps, and one that hangs shows too."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

STUCK_S = 30

_log = logging.getLogger(__name__)


class Health:
    """The problems of a server, in sentences that anyone may read. The log has their causes."""

    def __init__(self) -> None:
        self.checks: list[Callable[[], str | None]] = []
        """Each returns a problem, if it finds one."""
        self.notice: str | None = None
        """Another server's fault, for which this one's values may be old."""
        self._begun: dict[str, float] = {}
        self._failed: set[str] = set()

    @contextmanager
    def step(self, part: str) -> Iterator[None]:
        """Watch one step of a part. If it fails, the part counts as failed until one succeeds."""
        self._begun[part] = time.monotonic()
        try:
            yield
        except Exception:
            if part not in self._failed:
                _log.exception("The %s has failed.", part, extra={"part": part})
            self._failed.add(part)
            raise
        else:
            if part in self._failed:
                _log.warning("The %s works again.", part, extra={"part": part})
            self._failed.discard(part)
        finally:
            del self._begun[part]

    async def repeat(
        self, part: str, work: Callable[[], Awaitable[object]], pause_s: float
    ) -> None:
        """Take a step again and again, whatever comes of it, until cancelled."""
        while True:
            with suppress(Exception), self.step(part):
                await work()
            await asyncio.sleep(pause_s)

    def problems(self) -> list[str]:
        """Return what is wrong with this server now."""
        late = time.monotonic() - STUCK_S
        return [
            *(f"The {part} has failed." for part in sorted(self._failed)),
            *(f"The {part} is stuck." for part, begun in self._begun.items() if begun < late),
            *filter(None, (check() for check in self.checks)),
        ]

    def warnings(self) -> list[str]:
        """Return every reason why a viewer's values may be old."""
        return [*self.problems(), *filter(None, [self.notice])]
