"""The live sources that `dam.toml` declares."""

from damtwin.events.catalog.base import Value


class Sources(Value):
    """The `[sources]` table."""
