"""A server's log, on standard error: text for a terminal, and otherwise a JSON object a line."""

import logging
import re
import sys

import orjson

from damtwin.twin import times

_TOKEN = re.compile(r"(?<=token=)\w+|(?<=Bearer )\w+|\b[0-9a-f]{48}\b", re.IGNORECASE)
"""aiohttp quotes the line of a request that it cannot parse."""
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _TOKEN.sub("[token]", self._line(record))

    def _line(self, record: logging.LogRecord) -> str:
        return super().format(record)


class _Json(_Text):
    def _line(self, record: logging.LogRecord) -> str:
        entry = {
            "time": times.text(int(record.created * times.SECOND)),
            "level": record.levelname.lower(),
            "source": record.name,
            "message": record.getMessage().encode(errors="replace").decode(),
        } | {key: value for key, value in vars(record).items() if key not in _STANDARD}
        if record.exc_info:
            entry["error"] = self.formatException(record.exc_info).encode(errors="replace").decode()
        return orjson.dumps(entry, str).decode()


def start() -> None:
    """Send warnings to standard error and, unless a person is watching, the routine too."""
    handler, is_watched = logging.StreamHandler(), sys.stderr.isatty()
    handler.setFormatter(_Text("%(asctime)s %(levelname)s %(message)s") if is_watched else _Json())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("damtwin").setLevel(logging.WARNING if is_watched else logging.INFO)
