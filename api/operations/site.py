"""Describing the dam, and managing its users."""

from damtwin.api.operations.base import MEGABYTE, Call, Operation, command, query, study
from damtwin.api.roles import ANYONE, ROLES, Permission
from damtwin.events import tokens
from damtwin.events.catalog.site import UserAdded
from damtwin.twin.queries.people import UsersQuery, describe, users
from damtwin.twin.requests import Answer, Decision, Request
from damtwin.twin.rules import people
from damtwin.twin.rules.site import Apply
from damtwin.twin.view import View


class Me(Request):
    """Show your name, your role and what it permits."""


def _me(call: Call, request: Me) -> Answer:
    local = UserAdded(name=call.actor, role="admin", grant="")
    user = call.host.twin.view().state.users.get(call.actor, local)
    return describe(user) | {"permissions": [str(each.name).lower() for each in ROLES[user.role]]}


def _add_user(call: Call, request: people.AddUser) -> Answer:
    token, grant = tokens.new()

    def decide(view: View, now: int) -> Decision:
        decision = people.decide_add_user(request, grant, view, now)
        tokens.store(view.twin.database, token, grant)
        return decision

    return call.host.pen.execute(decide, call.actor) | {"token": token}


APPLY = study(
    "apply", Apply, "damtwin.twin.studies.survey:apply", writes=True, largest=400 * MEGABYTE
)
ADD_USER = Operation(
    "users.add", people.AddUser, Permission.ADMINISTER, _add_user, ("name",), writes=True
)
OPERATIONS = (
    APPLY,
    Operation("me", Me, ANYONE, _me),
    query("users", UsersQuery, users, Permission.ADMINISTER),
    ADD_USER,
    command(
        "users.remove",
        people.RemoveUser,
        people.decide_remove_user,
        Permission.ADMINISTER,
        arguments=("name",),
    ),
)
