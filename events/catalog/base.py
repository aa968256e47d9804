"""What all stored facts have in common."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict

DAM = "dam"
"""The stream, and section, of everything that concerns the whole dam."""


class Value(BaseModel):
    """Frozen, validated data that crosses a boundary: a file, a socket or the log."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Event(Value):
    """A fact in one section's stream. The log adds its position, actor and recorded time.

    `kind` and `version` are stored, and never change their meaning.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    section: str = DAM
