"""The one place where an error becomes a status and a message."""

import logging

from pydantic import ValidationError

from damtwin.api.roles import Forbidden, Unauthenticated
from damtwin.events.errors import StoreError, Unavailable, WriterBusy
from damtwin.solver.errors import ModelError
from damtwin.twin.errors import NotFound, Refused
from damtwin.twin.requests import explain

_log = logging.getLogger(__name__)


class TooLarge(Refused):
    """The input is past a stated limit of size."""


class Busy(Refused):
    """The server has reached a stated limit of work. Trying again later is safe."""


class ReadOnly(Refused):
    """A change was sent to a server that only follows the log. Nothing was done."""


_STATUS: dict[type[Exception], int] = {
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    TooLarge: 413,
    ReadOnly: 421,
    Busy: 429,
    Refused: 400,
    ModelError: 400,
    Unavailable: 503,
    WriterBusy: 503,
    StoreError: 500,
}
EXPECTED: tuple[type[Exception], ...] = (ValidationError, *_STATUS)
"""The errors whose message is written for the user."""


def too_large(largest: int) -> TooLarge:
    """Return the refusal of a request that has over `largest` bytes."""
    return TooLarge(f"The request is over the limit of {largest >> 20} MB.")


def failure(error: Exception) -> tuple[int, str]:
    """Return the HTTP status and the message. An unexpected error is logged, and not shown."""
    if isinstance(error, ValidationError):
        return 400, explain(error)
    for kind, status in _STATUS.items():
        if isinstance(error, kind):
            return status, str(error).encode(errors="replace").decode()
    _log.error("A request failed.", exc_info=error)
    return 500, "The server failed on this request. Its log has the details."
