"""The tables, their format version, and the triggers that keep history from being changed."""

import sqlalchemy as sa

from damtwin.events.errors import StoreError

FORMAT = 1

_metadata = sa.MetaData()
_Key = sa.BigInteger().with_variant(sa.Integer, "sqlite")  # SQLite's INTEGER key is the row id

about = sa.Table("damtwin", _metadata, sa.Column("format", sa.Integer, nullable=False))
events = sa.Table(
    "events",
    _metadata,
    sa.Column("position", _Key, primary_key=True, autoincrement=False),
    sa.Column("section", sa.Text, nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("recorded", sa.BigInteger, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("hash", sa.LargeBinary, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Index("events_by_stream", "section", "version", unique=True),
    sa.Index("events_by_kind", "kind", "position"),
    sa.Index("events_by_recorded", "recorded", "position"),
)
blobs = sa.Table(
    "blobs",
    _metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
tokens = sa.Table(
    "tokens",
    _metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("grant_id", sa.Text, nullable=False),
)
snapshots, series = (
    sa.Table(
        name,
        _metadata,
        sa.Column("key", _Key, primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    for name in ("snapshots", "series")
)

_REFUSAL = "'the log is append-only'"
_GUARDS = {
    "sqlite": [
        *(
            f"CREATE TRIGGER {{table}}_no_{verb} BEFORE {verb} ON {{table}} "
            f"BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END"
            for verb in ("update", "delete")
        ),
        # INSERT OR REPLACE removes rows without firing the delete trigger.
        "CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table} WHEN {taken} "
        f"BEGIN SELECT RAISE(ABORT, {_REFUSAL}); END",
    ],
    "postgresql": [
        "CREATE OR REPLACE FUNCTION damtwin_refuse() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE EXCEPTION {_REFUSAL}; END $$",
        "CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
        "FOR EACH STATEMENT EXECUTE FUNCTION damtwin_refuse()",
    ],
}
_TAKEN = {
    "events": "EXISTS (SELECT 1 FROM events WHERE position = NEW.position) OR EXISTS "
    "(SELECT 1 FROM events WHERE section = NEW.section AND version = NEW.version)",
    "blobs": "EXISTS (SELECT 1 FROM blobs WHERE digest = NEW.digest)",
}


def exists(connection: sa.Connection) -> bool:
    """Return whether the database holds a log, refusing one in a newer format."""
    if not sa.inspect(connection).has_table(about.name):
        return False
    found = connection.scalar(sa.select(about.c.format))
    if found != FORMAT:
        raise StoreError(
            f"This log is in storage format {found}, and this version of damtwin reads "
            f"format {FORMAT}. Upgrade damtwin."
        )
    return True


def create(connection: sa.Connection) -> None:
    """Create whichever tables are missing, and guard a new log against change."""
    is_new = not exists(connection)
    _metadata.create_all(connection, checkfirst=not is_new)
    if is_new:
        connection.execute(about.insert().values(format=FORMAT))
        for table, taken in _TAKEN.items():
            for guard in _GUARDS[connection.dialect.name]:
                connection.exec_driver_sql(guard.format(table=table, taken=taken))
