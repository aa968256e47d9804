"""One route for each operation: who asks, what they send, and the answer or the refusal."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
from aiohttp import web

from damtwin.api.failures import TooLarge, failure
from damtwin.api.fields import shape_of
from damtwin.api.http.access import user_of
from damtwin.api.operations.base import MEGABYTE, Operation, Transfer
from damtwin.api.operations.registry import OPERATIONS
from damtwin.api.roles import User
from damtwin.api.service import Service
from damtwin.twin.errors import Refused
from damtwin.twin.requests import Answer, Request

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def routes(service: Service) -> list[web.RouteDef]:
    """Return the routes. A GET's one argument can also be the end of its path."""
    found = []
    for operation in OPERATIONS.values():
        paths, handler = [operation.path], partial(_handle, service, operation)
        if operation.method == "GET" and len(operation.arguments) == 1:
            paths.append(f"{operation.path}/{{{operation.arguments[0]}:.+}}")
        found += [web.route(operation.method, path, handler) for path in paths]
    return found


def reply(answer: Answer, status: int = 200) -> web.Response:
    """Return an answer as JSON, in which NaN is null."""
    body = orjson.dumps(answer)
    return web.Response(body=body, status=status, content_type="application/json", headers=_PRIVATE)


@web.middleware
async def refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turn every error into JSON with one message."""
    try:
        return await handler(request)
    except web.HTTPError as error:
        status, message = (
            error.status,
            f"{error.reason}: {request.method} {request.rel_url.raw_path[:200]}",
        )
    except ConnectionError:
        status, message = 400, "The connection was lost."
    except Exception as error:
        status, message = failure(error)
    return reply({"message": message}, status)


async def _handle(service: Service, operation: Operation, http: web.Request) -> web.StreamResponse:
    user = await user_of(service.gate, http)
    user.require(operation.permission)
    if operation.transfer is not Transfer.NONE:
        with TemporaryDirectory() as folder:
            return await _transfer(service, operation, http, user, Path(folder, "file"))
    if operation.method == "GET":
        request = _from_query(operation, http)
    else:
        body = bytearray()
        await _receive(http, operation.largest, body.extend)
        request = operation.request.model_validate_json(body or b"{}")
    return reply(await service.call(operation, request, user, "http"))


async def _transfer(
    service: Service, operation: Operation, http: web.Request, user: User, file: Path
) -> web.StreamResponse:
    """Run an operation whose file is the request's body, or the response's."""
    request = _from_query(operation, http)
    if operation.transfer is Transfer.UPLOAD:
        if http.content_type.startswith("multipart/"):
            raise Refused("Send the file itself as the body, and its name as ?name=.")
        with file.open("wb") as upload:
            await _receive(http, operation.largest, upload.write)
        return reply(await service.call(operation, request, user, "http", file))
    answer = await service.call(operation, request, user, "http", file)
    headers = {"Content-Type": answer["media_type"], "Content-Security-Policy": "sandbox"}
    response = web.StreamResponse(headers=_PRIVATE | headers)
    response.content_length = file.stat().st_size
    await response.prepare(http)
    with file.open("rb") as download:
        while block := download.read(MEGABYTE):
            await response.write(block)
    return response


async def _receive(http: web.Request, largest: int, take: Callable[[bytes], object]) -> None:
    size = 0
    while max(size, http.content_length or 0) <= largest:
        try:
            block = await http.content.readany()
        except web.RequestPayloadError:
            raise Refused("The request's body is cut short, or wrongly encoded.") from None
        if not block:
            return
        size += len(block)
        take(block)
    raise TooLarge(f"The request is over the limit of {largest // MEGABYTE} MB.")


def _from_query(operation: Operation, http: web.Request) -> Request:
    fields: dict[str, Any] = {}
    known = {field.alias or name: field for name, field in operation.request.model_fields.items()}
    for key in {*http.query, *http.match_info}:
        values = [http.match_info[key]] if key in http.match_info else http.query.getall(key)
        repeats = key in known and shape_of(known[key].annotation)[1]
        fields[key] = values if repeats else values[-1]
    return operation.request.model_validate(fields)
