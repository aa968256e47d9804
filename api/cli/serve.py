"""`damtwin serve`."""

import click

from damtwin.api.cli.options import SITE
from damtwin.api.cli.show import warn
from damtwin.api.site import Site

PORT = click.Option(["--port"], type=click.IntRange(0, 65535), default=8750, show_default=True)


@click.command(params=[PORT, SITE])
def serve(port: int, site: Site) -> None:
    """Serve the site on 127.0.0.1, until interrupted."""
    from damtwin.api.cli.lifetime import forever, until_stopped
    from damtwin.api.server import serving

    async def run_server() -> None:
        async with serving(site, port) as server:
            click.echo(f"Serving on {server.address}")
            if not server.service.twin.state.users:
                warn("Nobody has a token yet. Make one: damtwin users add NAME --role viewer")
            await forever()

    until_stopped(run_server())
