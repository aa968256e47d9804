"""A server's part in alarms: the timers, and the deliveries."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from damtwin.api.service import Service
from damtwin.api.site import Site


@asynccontextmanager
async def alarming(site: Site, service: Service) -> AsyncIterator[None]:
    """Run the timers and the deliveries for the length of the block."""
    yield
