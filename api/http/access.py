"""Who is behind an HTTP request: a bearer token, or a browser's session cookie."""

from urllib.parse import unquote

from aiohttp import web

from damtwin.api.auth import Gate
from damtwin.api.roles import Forbidden, User

ACTOR_HEADER = "Damtwin-Actor"


def cookie_name(http: web.Request) -> str:
    """Return the cookie's name. Cookies ignore ports, and one machine may serve several dams."""
    return f"damtwin-{http.url.port}"


def token_of(http: web.Request) -> str:
    """Return the request's token, refusing a page of another origin."""
    origin = http.headers.get("Origin")
    if origin is not None and origin.partition("://")[2] != http.host:
        raise Forbidden("Requests from a page of another origin are not accepted.")
    scheme, _, token = http.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else http.cookies.get(cookie_name(http), "")


async def user_of(gate: Gate, http: web.Request) -> User:
    """Return the request's user, or raise Unauthenticated."""
    return await gate.admit(token_of(http), unquote(http.headers.get(ACTOR_HEADER, ""))[:200])
