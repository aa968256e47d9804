"""Describing the dam, and managing its users."""

from damtwin.api.operations.base import MEGABYTE, Call, Operation, command, query, study
from damtwin.api.roles import Permission
from damtwin.events import tokens
from damtwin.twin.queries import register
from damtwin.twin.requests import Answer, Decision
from damtwin.twin.rules import people
from damtwin.twin.rules.site import Apply
from damtwin.twin.view import View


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
    query("users", register.UsersQuery, register.users, Permission.ADMINISTER),
    ADD_USER,
    command(
        "users.remove",
        people.RemoveUser,
        people.decide_remove_user,
        Permission.ADMINISTER,
        arguments=("name",),
    ),
)
