"""Plain HTTP requests and websockets for tests, with nothing of our own client between."""

import asyncio
import http.client
import json
import socket
import subprocess
import time
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import urlsplit

import aiohttp

from support.dams import DAMTWIN


def fetch(address, path, token=None, body=None, method=None, **headers):
    """Return the response, with its body as `content` and, if it is JSON, as `answer`."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=60)
    body = json.dumps(body) if isinstance(body, dict) else body
    connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
    response = connection.getresponse()
    response.content = response.read()
    connection.close()
    if response.headers["Content-Type"] == "application/json":
        response.answer = strict(response.content)
    return response


def strict(text):
    """Parse JSON as a browser does: a bare NaN is an error."""

    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def eventually(condition, patience_s=20):
    """Wait until `condition()` is true, and return it."""
    deadline = time.monotonic() + patience_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.02)
    return found


class Peer:
    """One end of a websocket."""

    def __init__(self, connection):
        self.connection = connection

    async def ask(self, kind, **fields):
        """Send a request, and return the next frame."""
        await self.connection.send_json({"id": 1, "type": kind} | fields)
        return await self.next()

    async def next(self):
        return strict(await self.connection.receive_str(timeout=30))

    async def until(self, position):
        """Return the frames up to the one that reaches a position."""
        frames = [await self.next()]
        while frames[-1]["position"] < position:
            frames.append(await self.next())
        return frames

    async def close_code(self):
        """Read on until the server hangs up, and return its reason."""
        async with asyncio.timeout(30):
            async for _ in self.connection:
                pass
        return self.connection.close_code


@asynccontextmanager
async def connected(address, token, narrow=False, **options):
    """Lend a websocket. A `narrow` one has a small window, and so holds up the server sooner."""

    def small(info):
        opened = socket.socket(*info[:3])
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32_768)
        return opened

    connector = aiohttp.TCPConnector(socket_factory=small if narrow else None)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        aiohttp.ClientSession(headers=headers, connector=connector) as session,
        session.ws_connect(f"{address}/ws", max_msg_size=0, **options) as connection,
    ):
        yield Peer(connection)


@contextmanager
def serve(dam, *arguments, port=0, **options):
    """Run `damtwin serve` with these arguments. The process is lent with its `address`."""
    dam.close()
    command = [DAMTWIN, "serve", "--port", str(port), "--site", dam.site.folder, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            server.address = server.stdout.readline().split()[-1]
            server.port = urlsplit(server.address).port
            yield server
        finally:
            server.kill()
