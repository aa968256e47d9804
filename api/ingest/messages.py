"""Lines and payloads turned into one batch, in which whatever cannot be taken is held."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache

from damtwin.api.ingest.files.vocabulary import BLANKS
from damtwin.api.ingest.names import Names, printable
from damtwin.api.ingest.parsers import Parsed, parser_named
from damtwin.api.ingest.settings import Messages
from damtwin.events.catalog.readings import HeldRow
from damtwin.twin.batch import Batch
from damtwin.twin.state.dam import State
from damtwin.twin.typed import Typed, batch_of

_UNIX_SECONDS = (1e9, 1e10)  # from 2001 on; a smaller number is a logger's uptime or a date


class Reader:
    """Reads the messages of one source."""

    def __init__(self, source: Messages) -> None:
        self._source, self._parse = source, parser_named(source.parser)
        self._names = Names()

    def batch(self, messages: Iterable[tuple[str, str]], state: State) -> Batch:
        """Return the readings of (topic, text) pairs. A topic's end names a nameless reading."""
        typed: list[Typed] = []
        held = []
        for topic, text in messages:
            try:
                typed += (
                    self._typed(self._parse(text, self._source), topic, state)
                    if text.strip()
                    else ()
                )
            except Exception as error:  # a user's own parser may raise anything
                held.append(garbled(text, str(error) or type(error).__name__, topic))
        batch = batch_of(typed, self._source.timezone or state.timezone)
        return replace(batch, held=[*batch.held, *held]) if held else batch

    def _typed(self, readings: Iterable[Parsed], topic: str, state: State) -> list[Typed]:
        typed: list[Typed] = []
        source = self._source
        for name, time, sent in readings:
            value = sent if isinstance(sent, float) else _value(sent, source.decimal)
            if value is None or name in source.ignore:
                continue
            if not name or name.startswith(" ["):
                name = topic.rpartition("/")[2] + name
            sensor, conversion = self._names.match(state.sensors, name)
            if conversion and isinstance(value, float):
                value = conversion(value)
            typed.append((sensor, _time(str(time)[:200], source.time_format), value))
        return typed


def text_of(content: bytes | bytearray) -> str:
    """Return UTF-8 text, with any other byte written out so that it can be held."""
    return content.decode("utf-8-sig", "backslashreplace")


def garbled(text: str, reason: str, topic: str = "") -> HeldRow:
    """Return a message that cannot be read as a held row, whose value is its text."""
    reason = printable(reason)[:300]
    return HeldRow(sensor=topic[:200], time="", value=text, reason=reason)


def _value(sent: object, decimal: str) -> float | str | None:
    """Return a number, None for an empty cell, or the text that is neither."""
    if sent is None or (text := str(sent).strip()) in BLANKS:
        return None
    if decimal == "comma" and "." in text:
        raise ValueError(f"{text[:60]!r} has a point, but the decimal mark is declared a comma")
    try:
        return (
            text if "_" in text else float(text.replace(",", ".") if decimal == "comma" else text)
        )
    except ValueError:
        return printable(text)


@lru_cache(maxsize=4096)
def _time(text: str, time_format: str | None) -> str:
    """Return a time in ISO 8601, or as it was sent if it is in no form that the source uses."""
    if time_format:
        return datetime.strptime(text, time_format).isoformat()  # noqa: DTZ007
    with suppress(ValueError):
        for seconds in (float(text), float(text) / 1000):
            if _UNIX_SECONDS[0] <= seconds < _UNIX_SECONDS[1]:
                return datetime.fromtimestamp(seconds, UTC).isoformat()
    return printable(text)
