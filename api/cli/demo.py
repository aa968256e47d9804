"""`damtwin demo`."""

import click


@click.command()
def demo() -> None:
    """Serve a simulated dam, live."""
