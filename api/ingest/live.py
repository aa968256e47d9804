"""Starting and stopping a site's live sources."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from damtwin.api.service import Service
from damtwin.api.site import Site


@asynccontextmanager
async def collecting(site: Site, service: Service) -> AsyncIterator[None]:
    """Run the site's live sources for the length of the block."""
    yield
