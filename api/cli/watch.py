"""`damtwin watch`: the live stream in a terminal."""

import click

from damtwin.api.cli.options import SITE
from damtwin.api.site import Site
from damtwin.twin.errors import Refused


@click.command(params=[SITE])
def watch(site: Site) -> None:
    """Show the live stream of the site's server, until interrupted."""
    from damtwin.api.client import Client

    if not (server := site.server()):
        raise Refused("The site is not being served. Run `damtwin serve`.")
    with Client(*server) as client:
        for message in client.subscribe():
            click.echo(message)
