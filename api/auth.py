"""From a token to a user, for every transport."""

import asyncio
import secrets

from damtwin.api.roles import Unauthenticated, User
from damtwin.events import tokens
from damtwin.twin.replay import Twin
from damtwin.twin.rules.people import LOCAL


class Gate:
    """Admits the log's users, and the command line of whoever can read the site's own files."""

    def __init__(self, twin: Twin) -> None:
        self.local_token = secrets.token_hex(24)
        self._twin = twin
        self._known: dict[str, tuple[str, str]] = {}  # by token: the user's name and grant

    async def admit(self, token: str, local_name: str = "") -> User:
        """Return the token's user, or raise Unauthenticated. A removed user is refused at once."""
        if token not in self._known:
            if token.isascii() and secrets.compare_digest(token, self.local_token):
                return User(LOCAL + local_name, "admin")
            grant = await asyncio.to_thread(tokens.grant_of, self._twin.database, token)
            for name, added in self._twin.state.users.items():
                if added.grant == grant:
                    self._known[token] = (name, added.grant)
        return self.user(token)

    def user(self, token: str) -> User:
        """Return the user of a token that was admitted before, if it still works."""
        name, grant = self._known.get(token, ("", ""))
        added = self._twin.state.users.get(name)
        if added is None or added.grant != grant:
            raise Unauthenticated(
                "This needs a valid token, sent as `Authorization: Bearer TOKEN`. "
                "`damtwin users add` makes one."
            )
        return User(name, added.role)
