"""Access tokens. Only their hashes are stored, in a table that archives leave out."""

import secrets
from hashlib import sha256

import sqlalchemy as sa

from damtwin.events.database import Database
from damtwin.events.schema import tokens


def new() -> tuple[str, str]:
    """Return a new token, and the grant by which the log will refer to it."""
    return secrets.token_hex(24), secrets.token_hex(8)


def store(database: Database, token: str, grant: str) -> None:
    """Keep the token's hash. The token opens nothing until the log names its grant."""
    with database.write() as connection:
        connection.execute(tokens.insert(), {"digest": digest(token), "grant_id": grant})


def digests(database: Database) -> dict[str, str]:
    """Return the hash of each token, by its grant."""
    with database.read() as connection:
        return {row.grant_id: row.digest for row in connection.execute(sa.select(tokens))}


def digest(token: str) -> str:
    """Return the hash under which a token is kept."""
    return sha256(token.encode(errors="replace")).hexdigest()
