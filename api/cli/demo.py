"""`damtwin demo`."""

import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import click

from damtwin.api.cli.serve import PORT
from damtwin.api.cli.show import warn
from damtwin.api.site import Site


@click.command(params=[PORT])
def demo(port: int) -> None:
    """Serve a simulated dam, live, until interrupted. Nothing is kept."""
    # The simulated readings must never reach the database of a real dam.
    os.environ.pop("DAMTWIN_DATABASE", None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warn("Building a simulated dam. None of its data are real.")
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="damtwin-") as folder:
        _serve(Site(Path(folder)), port)


def _serve(site: Site, port: int) -> None:
    from damtwin.api.cli.lifetime import until_stopped
    from damtwin.api.demo import build, feed
    from damtwin.api.server import serving

    story, token = build(site)

    async def run_server() -> None:
        async with serving(site, port) as server:
            click.echo(f"{server.address}/?token={token}")
            warn("Open that link. A simulated day passes each second, up to today. Ctrl-C ends it.")
            warn(f"Other commands reach this dam with --site {site.folder}")
            await feed(server.service, story, warn)

    until_stopped(run_server())
