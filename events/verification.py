"""Checks that a log, in a database or an archive, is as it was written."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from damtwin.events.chain import Entry, Head, checked
from damtwin.events.codec import blobs_of, kind_of
from damtwin.events.errors import BrokenLog, StoreError, Unavailable

if TYPE_CHECKING:
    from damtwin.events.checkpoints import Checkpoint


def verified(
    entries: Iterable[Entry],
    blob: Callable[[str], bytes],
    checkpoints: Sequence["Checkpoint"] = (),
) -> Iterator[Entry]:
    """Yield the entries, raising BrokenLog at the first that is wrong.

    Checks the chain, every blob that is named (`blob` raises StoreError for a bad one), and
    that the log passes through each checkpoint. Signatures are the caller's to check.
    """
    signed: dict[int, set[str]] = {}
    for checkpoint in checkpoints:
        signed.setdefault(checkpoint.position, set()).add(checkpoint.hash)
    position = vouched = 0
    for entry in checked(entries, Head()):
        position = entry.id
        kind_of(entry)
        _check_blobs(entry, blob)
        if position in signed:
            if signed[position] != {entry.hash.hex()}:
                problem = f"the chain from here to {position} differs from the signed checkpoint"
                raise BrokenLog(vouched + 1, problem)
            vouched = position
        yield entry
    if (reached := max(signed, default=0)) > position:
        raise BrokenLog(position + 1, f"the log ends, but a signed checkpoint reached {reached}")


def _check_blobs(entry: Entry, blob: Callable[[str], bytes]) -> None:
    for digest in blobs_of(entry):
        try:
            blob(digest)
        except Unavailable:
            raise
        except StoreError as error:
            raise BrokenLog(entry.id, f"its blob {digest} is missing or changed") from error
