"""What all stored facts have in common."""

from typing import Annotated, ClassVar

from pydantic import BaseModel, ConfigDict, StringConstraints

DAM = "dam"
"""The stream, and section, of everything that concerns the whole dam."""

Name = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$"
    ),
]
Reason = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000)]


class Value(BaseModel):
    """Frozen, validated data that crosses a boundary: a file, a socket or the log."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Event(Value):
    """A fact in one section's stream. The log adds its position, actor and recorded time.

    `kind` and `format` are stored, and never change their meaning. An event that needs blobs
    lists their digests in a field named `blobs`, which `verify` and archives follow.
    """

    kind: ClassVar[str]
    format: ClassVar[int] = 1
    section: str = DAM
