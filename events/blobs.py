"""Large content (meshes, weights, photos), stored once and named by its SHA-256 digest."""

import io
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from damtwin.events.database import Database
from damtwin.events.errors import StoreError
from damtwin.events.schema import blobs


def digest_of(content: bytes) -> str:
    """Return the name under which `content` is stored."""
    return sha256(content).hexdigest()


def put(connection: sa.Connection, contents: Iterable[bytes]) -> None:
    """Store whichever of the contents are new, within a transaction."""
    for content in contents:
        digest = digest_of(content)
        if not connection.scalar(sa.select(blobs.c.digest).where(blobs.c.digest == digest)):
            connection.execute(blobs.insert(), {"digest": digest, "data": content})


def get(database: Database, digest: str) -> bytes:
    """Return the content named `digest`, after checking it."""
    with database.read() as connection:
        content = connection.scalar(sa.select(blobs.c.data).where(blobs.c.digest == digest))
    return checked(digest, content)


def checked(digest: str, content: object) -> bytes:
    """Return `content` if it is what `digest` names."""
    if not isinstance(content, bytes) or digest_of(content) != digest:
        raise StoreError(f"Blob {digest} is {'missing' if content is None else 'changed'}.")
    return content


def from_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Return named arrays as an `.npz` file."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def to_arrays(content: bytes) -> dict[str, NDArray[Any]]:
    """Return the named arrays of an `.npz` file."""
    return dict(np.load(io.BytesIO(content), allow_pickle=False))
