"""The dam itself, and the people who work with it."""

from typing import Literal

from pydantic import AwareDatetime

from damtwin.events.catalog.base import Event
from damtwin.events.catalog.structure import Structure

Role = Literal["viewer", "logger", "operator", "engineer", "auditor", "admin"]


class SiteDescribed(Event):
    """The dam was named, or its name or time zone changed."""

    kind = "site.described"
    name: str
    timezone: str
    simulated: bool = False
    reason: str = ""


class StructureDescribed(Event):
    """Geometry or materials were given, changed or removed, which starts a new model version.

    `volumes` holds the m3 of each zone in each section, so that replay builds no mesh.
    Unless it `keeps_model`, the moduli start again from the described ones.
    """

    kind = "structure.described"
    structure: Structure | None
    volumes: dict[str, dict[str, float]]
    keeps_model: bool
    blobs: tuple[str, ...] = ()
    reason: str = ""


class UserAdded(Event):
    """Someone was given a role. `grant` names their token without revealing it.

    With `sensors`, they may send readings of those alone.
    """

    kind = "user.added"
    name: str
    role: Role
    grant: str
    department: str | None = None
    sensors: tuple[str, ...] = ()
    expires: AwareDatetime | None = None


class UserRemoved(Event):
    """Someone's token stopped working."""

    kind = "user.removed"
    name: str


class NoteWritten(Event):
    """An inspection's finding or, as an `intervention`, work that changes the dam's behaviour.

    `blobs` are its photos. Without `sensors` it concerns the whole section.
    """

    kind = "note.written"
    time: AwareDatetime
    text: str
    sensors: tuple[str, ...] = ()
    intervention: bool = False
    blobs: tuple[str, ...] = ()
