"""What each role may do."""

from dataclasses import dataclass
from enum import Flag, auto

from damtwin.events.catalog.site import Role
from damtwin.twin.batch import Batch
from damtwin.twin.errors import Refused
from damtwin.twin.state.dam import State


class Permission(Flag):
    """A kind of work. Each operation needs one."""

    READ = auto()
    SEND = auto()
    OPERATE = auto()
    ENGINEER = auto()
    AUDIT = auto()
    ADMINISTER = auto()


ANYONE = Permission(0)
"""What any valid token may do."""
_OPERATOR = Permission.READ | Permission.SEND | Permission.OPERATE
ROLES: dict[Role, Permission] = {
    "viewer": Permission.READ,
    "logger": Permission.SEND,
    "operator": _OPERATOR,
    "engineer": _OPERATOR | Permission.ENGINEER,
    "auditor": Permission.READ | Permission.AUDIT,
    "admin": ~ANYONE,
}


class Unauthenticated(Refused):
    """There is no token, or it opens nothing."""


class Forbidden(Refused):
    """The user may not do this."""


@dataclass(frozen=True, slots=True)
class User:
    """Whoever is at the other end."""

    name: str
    role: Role

    def require(self, permission: Permission) -> None:
        """Raise Forbidden unless the user's role has the permission."""
        if permission not in ROLES[self.role]:
            able = ", ".join(roles_with(permission))
            raise Forbidden(f"The role {self.role} may not do this. It takes one of: {able}.")


def roles_with(permission: Permission) -> list[Role]:
    """Return the roles that have a permission."""
    return [role for role, granted in ROLES.items() if permission in granted]


def require_own_sensors(state: State, actor: str, batch: Batch) -> None:
    """Raise Forbidden if a user who was given some sensors sends a reading of another."""
    if (user := state.users.get(actor)) and user.sensors:
        named = {*batch.sensors, *(row.sensor for row in batch.held)}
        if others := state.sensors.keys() & named.difference(user.sensors):
            raise Forbidden(
                f"{actor} may not send readings of {min(others)}, so none was stored. "
                "`damtwin users` lists each user's sensors."
            )
