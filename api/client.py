"""A Python client for a running server. It works the same in scripts and in notebooks."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import aiohttp
import orjson

_Result = TypeVar("_Result")
Answer = dict[str, Any]

_UNFINISHED = ("waiting", "running")
_SILENCE_S = 20
"""A subscription that hears no heartbeat for this long takes its connection for lost."""


class ServerError(Exception):
    """The server refused a request, or failed. `status` is as in HTTP, and 0 for no reply."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """`Client("http://127.0.0.1:8750", token).state()`; close it, or use it in a `with`.

    Keyword arguments are an operation's fields, with `start` and `end` for `from` and `to`.
    """

    def __init__(self, address: str, token: str, *, actor: str = "") -> None:
        self._address = address.rstrip("/")
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        headers = {"Authorization": f"Bearer {token}", "Damtwin-Actor": quote(actor)}
        self._session = self._wait(_session(headers))

    def state(self, **fields: Any) -> Answer:
        """Return the twin now, or `at` a time as `known` at a time or position."""
        return self.get("state", **fields)

    def series(self, sensor: str, **fields: Any) -> Answer:
        """Return one sensor's history."""
        return self.get("series", sensor=sensor, **fields)

    def events(self, **fields: Any) -> Answer:
        """Return the log's events."""
        return self.get("events", **fields)

    def send(self, readings: Iterable[Mapping[str, Any]], manual: bool = False) -> Answer:
        """Store readings (`sensor`, `time`, `value`). Sending them again stores nothing twice."""
        return self.post("readings", readings=list(map(dict, readings)), manual=manual)

    def whatif(self, level: float | None = None, **fields: Any) -> Answer:
        """Solve a scenario."""
        return self.post("whatif", level=level, **fields)

    def get(self, operation: str, /, **fields: Any) -> Answer:
        """Put any question, such as `get("trace", sensor="PL1", time="2026-03-02")`."""
        return self._wait(self._request("GET", operation, params=_query(fields)))

    def post(self, operation: str, /, **fields: Any) -> Answer:
        """Give any command, such as `post("imports.undo", id=..., reason=...)`."""
        return self._wait(self._request("POST", operation, data=_json(fields)))

    def run(
        self,
        operation: str,
        progress: Callable[[float, float], None] | None = None,
        /,
        **fields: Any,
    ) -> Answer:
        """Run `fit`, `invert` or the like as a job, and wait for it. Ctrl-C cancels it."""
        number, pause_s = self.post("jobs.start", operation=operation, request=fields)["job"], 0.02
        try:
            while (job := self.get("jobs", job=number)["jobs"][0])["status"] in _UNFINISHED:
                if progress:
                    progress(job["progress"] or 0, 1)
                time.sleep(pause_s := min(1.3 * pause_s, 0.5))
        except KeyboardInterrupt:
            self.post("jobs.cancel", job=number)
            raise
        if job["status"] != "done":
            raise ServerError(400, job["message"] or f"Job {number} was cancelled.")
        return dict(job["answer"])

    def upload(self, path: str | Path, **fields: Any) -> Answer:
        """Import a file."""
        params = _query({"name": Path(path).name} | fields)
        with Path(path).open("rb") as file:
            return self._wait(self._request("POST", "import", params=params, data=file))

    def download(self, operation: str, path: str | Path, /, **fields: Any) -> None:
        """Save what `export`, `archive` or the like gives."""
        self._wait(self._request("GET", operation, Path(path), params=_query(fields)))

    def subscribe(self, after: int | None = None, **fields: Any) -> Iterator[Answer]:
        """Yield the snapshot and then each update, once and in order.

        A lost connection is made again, and the stream resumes where it was.
        """
        pause_s = 0.0
        while True:
            request = fields | {"type": "subscribe", "after": after, "heartbeat": True}
            try:
                for message in self._frames(request, _SILENCE_S):
                    pause_s = 0.1
                    if message["type"] != "heartbeat":
                        after = message["position"]
                        yield message
            except ServerError as error:
                if not pause_s or 400 <= error.status < 500:  # never connected, or refused
                    raise
            time.sleep(pause_s := min(2 * pause_s, 5))

    def replay(self, **fields: Any) -> Iterator[Answer]:
        """Yield the frames of a past period."""
        for message in self._frames(fields | {"type": "replay"}, None):
            if message["type"] == "result":
                return
            yield message

    def close(self) -> None:
        """Close the connections."""
        self._wait(self._session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        except (aiohttp.ClientError, TimeoutError) as error:
            status = getattr(error, "status", 0)
            raise ServerError(status, f"The call to {self._address} failed: {error}") from error
        finally:
            future.cancel()

    async def _request(
        self, method: str, operation: str, target: Path | None = None, **options: Any
    ) -> Answer:
        url = f"{self._address}/api/{operation.replace('.', '/')}"
        async with self._session.request(method, url, **options) as response:
            if not response.ok:
                raise ServerError(response.status, (await response.json())["message"])
            if target is None:
                return dict(orjson.loads(await response.read()))
            with target.open("wb") as file:
                async for block in response.content.iter_any():
                    file.write(block)
            return {}

    def _frames(self, request: Answer, silence_s: float | None) -> Iterator[Answer]:
        socket = self._wait(self._connect(request))
        try:
            while True:
                frame = self._wait(socket.receive(silence_s))
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    raise ServerError(0, f"The connection to {self._address} was lost.")
                if (message := orjson.loads(frame.data))["type"] == "error":
                    raise ServerError(message["status"], message["message"])
                yield message
        finally:
            if not self._session.closed:
                self._wait(socket.close())

    async def _connect(self, request: Answer) -> aiohttp.ClientWebSocketResponse:
        socket = await self._session.ws_connect(f"{self._address}/ws", max_msg_size=0)
        await socket.send_str(_json({"id": 1} | request).decode())
        return socket


async def _session(headers: dict[str, str]) -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(sock_connect=10)  # a study may take any time
    return aiohttp.ClientSession(headers=headers, timeout=timeout)


def _json(fields: Answer) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)


def _query(fields: Answer) -> list[tuple[str, str]]:
    return [
        (key, item.isoformat() if isinstance(item, date) else str(item))
        for key, value in fields.items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if item is not None
    ]
