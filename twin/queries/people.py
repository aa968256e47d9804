"""Who has access, and what it allows."""

from damtwin.events.catalog.site import UserAdded
from damtwin.twin.requests import Answer, Query
from damtwin.twin.view import View


class UsersQuery(Query):
    """List the users, with their roles and the limits of their tokens."""


def users(view: View, query: UsersQuery) -> Answer:
    """Return the users."""
    return {"users": list(map(describe, view.state.users.values()))}


def describe(user: UserAdded) -> Answer:
    """Return a user's name, role, department, own sensors and expiry."""
    return user.model_dump(mode="json", exclude={"section", "grant"})
