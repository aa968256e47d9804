"""Notes from rounds and inspections, with their photos."""

from typing import Annotated

from pydantic import Base64Bytes, Field

from damtwin.events.blobs import digest_of
from damtwin.events.catalog.base import DAM, Reason
from damtwin.events.catalog.site import NoteWritten
from damtwin.twin import times
from damtwin.twin.errors import Refused
from damtwin.twin.requests import Decision, Request
from damtwin.twin.times import Time
from damtwin.twin.view import View

LARGEST_PHOTO = 10_000_000
MOST_PHOTOS = 5


class WriteNote(Request):
    """Record a finding, or an intervention such as a drain cleaning."""

    text: Reason
    """What was seen or done."""
    time: Time | None = None
    """When. Left out, it is now."""
    sensors: Annotated[tuple[str, ...], Field(max_length=1000)] = ()
    """The sensors that it concerns."""
    section: str | None = None
    """The section that it concerns. Left out, it is that of the sensors, or the whole dam."""
    intervention: bool = False
    """The work changes how the dam behaves, and the models are to allow for it."""
    photos: Annotated[tuple[Base64Bytes, ...], Field(max_length=MOST_PHOTOS)] = ()
    """JPEG, PNG or WebP files of up to 10 MB."""


def decide_note(request: WriteNote, view: View, now: int) -> Decision:
    """Return the note, with its photos as blobs."""
    state = view.state
    sections = {state.sensor(name).section for name in request.sensors}
    section = state.section(request.section or (sections.pop() if len(sections) == 1 else DAM))
    for number, photo in enumerate(request.photos, start=1):
        if len(photo) > LARGEST_PHOTO or not photo_type(photo):
            raise Refused(f"Photo {number} is not a JPEG, PNG or WebP file of up to 10 MB.")
    note = NoteWritten(
        section=section,
        time=times.moment(times.instant(request.time, state.timezone) if request.time else now),
        text=request.text,
        sensors=request.sensors,
        intervention=request.intervention,
        blobs=tuple(map(digest_of, request.photos)),
    )
    return Decision([note], {"photos": list(note.blobs)}, request.photos)


def photo_type(content: bytes) -> str | None:
    """Return the media type of a photo, by its content. Types that can hold a script have none."""
    if content.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if content.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    return "image/webp" if content[:4] + content[8:12] == b"RIFFWEBP" else None
