"""The hash chain: each entry's hash covers all of its fields and the hash before it."""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

from eventsourcing.persistence import Notification

from damtwin.events.errors import BrokenLog

_FIXED = struct.Struct(">9q")


@dataclass(frozen=True)
class Entry(Notification):
    """An event as it is stored.

    In eventsourcing's terms `id` is the position, `originator_id` the section,
    `originator_version` the number within the section's stream, `topic` the kind and
    `state` the JSON body. `data` holds a reading event's columns.
    """

    originator_id: str
    format: int
    recorded: int
    actor: str
    data: bytes
    hash: bytes


class Head(NamedTuple):
    """The end of a log: its last position, hash and recorded time in microseconds UTC."""

    position: int = 0
    hash: bytes = bytes(32)
    recorded: int = 0

    @classmethod
    def at(cls, entry: Entry) -> "Head":
        """Return the head of a log that ends with `entry`."""
        return cls(entry.id, entry.hash, entry.recorded)


def digest(
    previous: bytes,
    numbers: tuple[int, int, int, int],
    names: tuple[str, str, str],
    body: bytes,
    data: bytes,
) -> bytes:
    """Return the hash of (position, version, format, recorded), (section, kind, actor), content."""
    parts = (*(name.encode() for name in names), body, data)
    return sha256(b"".join((previous, _FIXED.pack(*numbers, *map(len, parts)), *parts))).digest()


def checked(entries: Iterable[Entry], head: Head) -> Iterator[Entry]:
    """Yield the entries that continue from `head`; raise BrokenLog at the first that does not."""
    position, previous, _ = head
    for entry in entries:
        position += 1
        if entry.id != position:
            raise BrokenLog(position, f"the event is missing, and position {entry.id} follows")
        if not _is_sealed(entry, previous):
            raise BrokenLog(position, "the event does not match its hash")
        previous = entry.hash
        yield entry


def _is_sealed(entry: Entry, previous: bytes) -> bool:
    numbers = (entry.id, entry.originator_version, entry.format, entry.recorded)
    names = (entry.originator_id, entry.topic, entry.actor)
    try:
        return digest(previous, numbers, names, entry.state, entry.data) == entry.hash
    except (AttributeError, TypeError, struct.error):  # SQLite lets an edit change a value's type
        return False
