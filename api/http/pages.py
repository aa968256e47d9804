"""The viewer's files, the way in for a browser, and the health check."""

from functools import partial
from importlib.resources import files
from pathlib import Path

from aiohttp import web

from damtwin.api.http.access import cookie_name
from damtwin.api.http.routes import reply
from damtwin.api.service import Service

_WEB = Path(__file__).parents[1] / "web"
_POLICY = (
    "default-src 'self'",
    "style-src 'self' 'unsafe-inline'",  # Plotly writes its own style sheet
    "img-src 'self' data: blob:",
    *(f"{directive} 'none'" for directive in ("frame-ancestors", "base-uri", "object-src")),
    "form-action 'self'",
)
_PAGE = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def routes(service: Service) -> list[web.AbstractRouteDef]:
    """Return the routes that need no token."""
    return [
        web.get("/", partial(_enter, service)),
        web.get("/health", partial(_health, service)),
        web.get("/static/plotly.min.js", _plotly),
        web.static("/static", _WEB),
    ]


async def _enter(service: Service, http: web.Request) -> web.StreamResponse:
    """Trade a token in the address for a cookie, and take it out of the address bar."""
    if "token" not in http.query:
        return web.FileResponse(_WEB / "index.html", headers=_PAGE)
    await service.gate.admit(token := http.query["token"])
    response = web.Response(status=303, headers=_PAGE | {"Location": "./"})
    response.set_cookie(cookie_name(http), token, httponly=True, samesite="Strict")
    return response


async def _plotly(http: web.Request) -> web.StreamResponse:
    return web.FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"))


async def _health(service: Service, http: web.Request) -> web.Response:
    healthy = service.runtime.writer.is_sound
    return reply({"ok": healthy}, 200 if healthy else 503)
