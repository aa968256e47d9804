"""One route for each operation: who asks, what they send, and the answer or the refusal."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from damtwin.api.failures import failure, too_large
from damtwin.api.fields import Shape, shape_of
from damtwin.api.http.access import Access
from damtwin.api.operations.base import MEGABYTE, Operation, Transfer
from damtwin.api.operations.readings import SEND
from damtwin.api.operations.registry import OPERATIONS
from damtwin.api.roles import User
from damtwin.api.service import Service
from damtwin.twin.errors import Refused
from damtwin.twin.requests import Answer, Request

SILENCE_S = 60
"""How long a request's body may pause."""
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_JSON = _PRIVATE | {"Content-Type": "application/json"}


def routes(service: Service, access: Access) -> list[web.RouteDef]:
    """Return the routes. A GET's one argument can also be the end of its path."""
    found = []
    for operation in OPERATIONS.values():
        paths, handler = [operation.path], partial(_handle, service, access, operation)
        if operation.method == "GET" and len(operation.arguments) == 1:
            paths.append(f"{operation.path}/{{{operation.arguments[0]}:.+}}")
        found += [web.route(operation.method, path, handler) for path in paths]
    return found


def reply(answer: Answer, status: int = 200) -> web.Response:
    """Return an answer as JSON, in which NaN is null."""
    return web.Response(body=orjson.dumps(answer), status=status, headers=_JSON)


def refusals(service: Service) -> Middleware:
    """Return the middleware that times each request, and turns every error into one message."""

    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        resource = request.match_info.route.resource
        return await _timed(
            service, resource.canonical if resource else "unknown", handler, request
        )

    return answer


def shortcut(service: Service, access: Access, routed: Handler) -> Handler:
    """Return a handler that takes readings past the router, which is an eighth of their cost."""
    send = partial(_timed, service, SEND.path, partial(_handle, service, access, SEND))
    scan = (SEND.method, SEND.path, None)

    def choose(http: web.Request) -> Awaitable[web.StreamResponse]:
        is_scan = (http.method, http.raw_path, http.headers.get("Expect")) == scan
        return send(http) if is_scan else routed(http)

    return choose


async def _timed(
    service: Service, route: str, handler: Handler, http: web.Request
) -> web.StreamResponse:
    began = time.perf_counter()
    try:
        response = await handler(http)
    except Exception as error:
        response = _refusal(error, http)
    service.metrics.requests(route, response.status).observe(time.perf_counter() - began)
    return response


def _refusal(error: Exception, http: web.Request) -> web.Response:
    if isinstance(error, web.HTTPError):
        path = http.rel_url.raw_path[:200].encode(errors="replace").decode()
        return reply({"message": f"{error.reason}: {http.method} {path}"}, error.status)
    if isinstance(error, ConnectionError):
        return reply({"message": "The connection was lost."}, 400)
    status, message = failure(error)
    return reply({"message": message}, status)


async def _handle(
    service: Service, access: Access, operation: Operation, http: web.Request
) -> web.StreamResponse:
    token, user = await access.admit(http)
    service.allow(user, operation.permission, operation.writes)
    if operation.transfer is not Transfer.NONE:
        with TemporaryDirectory() as folder:
            return await _transfer(service, operation, http, token, user, Path(folder, "file"))
    if http.method == "GET":
        request = _from_query(operation, http)
    else:
        body = bytearray()
        await _receive(http, operation.largest, body.extend)
        request = operation.request.model_validate_json(body or b"{}")
        service.gate.user(token)  # it may have lapsed while the body came
    return reply(await service.call(operation, request, user, "http"))


async def _transfer(
    service: Service, operation: Operation, http: web.Request, token: str, user: User, file: Path
) -> web.StreamResponse:
    """Run an operation whose file is the request's body, or the response's."""
    request = _from_query(operation, http)
    if operation.transfer is Transfer.UPLOAD:
        if http.content_type.startswith("multipart/"):
            raise Refused("Send the file itself as the body, and its name as ?name=.")
        with file.open("wb") as upload:
            await _receive(http, operation.largest, upload.write)
        service.gate.user(token)
        return reply(await service.call(operation, request, user, "http", file))
    answer = await service.call(operation, request, user, "http", file)
    headers = {"Content-Type": answer["media_type"], "Content-Security-Policy": "sandbox"}
    if not answer["media_type"].startswith("image/"):
        headers["Content-Disposition"] = "attachment"
    response = web.StreamResponse(headers=_PRIVATE | headers)
    response.content_length = file.stat().st_size
    await response.prepare(http)
    with file.open("rb") as download:
        while block := download.read(MEGABYTE):
            await response.write(block)
    return response


async def _receive(http: web.Request, largest: int, take: Callable[[bytes], object]) -> None:
    content, size = http.content, 0
    try:
        while not content.at_eof():
            if content.is_eof():  # all of it has come, as a scan usually has
                block = content.read_nowait()
            elif (http.content_length or 0) > largest:
                raise too_large(largest)
            else:
                async with asyncio.timeout(SILENCE_S):
                    block = await content.readany()
            if (size := size + len(block)) > largest:
                raise too_large(largest)
            take(block)
    except (web.RequestPayloadError, TimeoutError):
        raise Refused("The request's body is cut short, or wrongly encoded.") from None


def _from_query(operation: Operation, http: web.Request) -> Request:
    fields: dict[str, Any] = {}
    known = {field.alias or name: field for name, field in operation.request.model_fields.items()}
    for key in {*http.query, *http.match_info}:
        values = [http.match_info[key]] if key in http.match_info else http.query.getall(key)
        shape, repeats = shape_of(known[key].annotation) if key in known else (Shape.WORD, False)
        if shape is Shape.PAIRS:
            fields[key] = dict(pair.rpartition("=")[::2] for pair in values)
        else:
            fields[key] = values if repeats else values[-1]
    return operation.request.model_validate(fields)
