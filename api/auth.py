"""From a token to a user, for every transport."""

import asyncio
import secrets
import time
from collections.abc import Callable

from damtwin.api.failures import Busy
from damtwin.api.roles import Permission, Unauthenticated, User
from damtwin.events import tokens
from damtwin.events.catalog.site import UserAdded
from damtwin.events.database import Database
from damtwin.twin import times
from damtwin.twin.rules.people import LOCAL
from damtwin.twin.writer import Clock

REQUESTS_A_SECOND = 500
BURST = 10_000
"""Enough for all of a token's sockets to reconnect and load their pages at once."""
SCANS_A_REQUEST = 40
"""Sending readings counts for less: the writer's queue already slows senders down."""

Users = Callable[[], dict[str, UserAdded]]


class Gate:
    """Admits the log's users, and the command line of whoever can read the site's own files."""

    def __init__(self, database: Database, users: Users, clock: Clock) -> None:
        self.local_token = secrets.token_hex(24)
        self._database, self._users, self._clock = database, users, clock
        self._loading = asyncio.Lock()
        self._loaded: dict[str, UserAdded] = {}
        self._by_digest: dict[str, UserAdded] = {}
        self._known: dict[str, tuple[UserAdded, User]] = {}
        self._paid_until: dict[str, float] = {}

    async def admit(self, token: str, local_name: str = "") -> User:
        """Return the token's user, or raise Unauthenticated."""
        if token not in self._known:
            await self._load()
            if added := self._by_digest.get(tokens.digest(token)):
                self._known[token] = (added, User(added.name, added.role))
        return self.user(token, local_name)

    def user(self, token: str, local_name: str = "") -> User:
        """Return the user of a token that was admitted before, unless revoked or expired since."""
        if known := self._known.get(token):
            added, user = known
            if added.expires and times.instant(added.expires) <= self._clock():
                raise Unauthenticated("This token has expired. Ask an admin for a new one.")
            if (present := self._users().get(added.name)) and present.grant == added.grant:
                return user
        elif token.isascii() and secrets.compare_digest(token, self.local_token):
            return User(LOCAL + local_name, "admin")
        raise Unauthenticated(
            "This needs a valid token, sent as `Authorization: Bearer TOKEN`. "
            "`damtwin users add` makes one."
        )

    def allow(self, user: User, permission: Permission) -> None:
        """Count a request, and refuse it unless the user has the permission and keeps the rate."""
        now = time.monotonic()
        paid_until = max(now, self._paid_until.get(user.name, now))
        if paid_until - now > BURST / REQUESTS_A_SECOND:
            raise Busy(f"That is over {REQUESTS_A_SECOND} requests a second. Slow down.")
        cost = 1 / SCANS_A_REQUEST if permission is Permission.SEND else 1
        self._paid_until[user.name] = paid_until + cost / REQUESTS_A_SECOND
        user.require(permission)

    async def _load(self) -> None:
        """Read the hashes once for each change of users, so that a wrong token costs no query."""
        async with self._loading:
            if (users := self._users()) is not self._loaded:
                digests = await asyncio.to_thread(tokens.digests, self._database)
                self._by_digest = {digests.get(user.grant, ""): user for user in users.values()}
                self._loaded = users
