"""Who may use the twin."""

from pydantic import Field

from damtwin.events.catalog.base import Name
from damtwin.events.catalog.site import Role, UserAdded, UserRemoved
from damtwin.twin import times
from damtwin.twin.errors import Refused, not_found
from damtwin.twin.requests import Decision, Request
from damtwin.twin.times import Time
from damtwin.twin.view import View

LOCAL = "local:"
"""Begins the name of an actor who works on the site's own files, and so needs no token."""


class AddUser(Request):
    """Give someone a role, and print their token. It is shown only this once."""

    name: Name
    """The name under which their changes are recorded."""
    role: Role
    """What they may do."""
    department: Name | None = None
    """Their department, by which alarms are routed."""
    sensors: tuple[Name, ...] = Field((), alias="sensor")
    """Accept their readings of this sensor only. Left out, they may send any."""
    expires: Time | None = None
    """When the token stops working. Left out, it works until the user is removed."""


class RemoveUser(Request):
    """Stop someone's token from working."""

    name: Name
    """The user's name."""


def decide_add_user(request: AddUser, grant: str, view: View, now: int) -> Decision:
    """Return the event that makes a freshly issued token work."""
    if ":" in request.name:
        raise Refused("A user's name cannot hold a colon, which marks actors that are not users.")
    if request.name in view.state.users:
        raise Refused(f"There is already a user {request.name!r}. Remove them to change the token.")
    expires = request.expires and times.moment(times.instant(request.expires, view.state.timezone))
    if expires and times.instant(expires) <= now:
        raise Refused(f"The token would have expired already, on {expires:%Y-%m-%d at %H:%M} UTC.")
    event = UserAdded(
        name=request.name,
        role=request.role,
        grant=grant,
        department=request.department,
        sensors=tuple(view.state.sensor(name).id for name in dict.fromkeys(request.sensors)),
        expires=expires,
    )
    return Decision([event], {"name": request.name, "role": request.role})


def decide_remove_user(request: RemoveUser, view: View, now: int) -> Decision:
    """Return the event that ends a user's access."""
    if request.name not in view.state.users:
        raise not_found("user", request.name, view.state.users)
    return Decision([UserRemoved(name=request.name)])
