"""Answers as people read them: a line for each fact, and a table for each list."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click
import orjson

from damtwin.twin.progress import Progress, silent
from damtwin.twin.requests import Answer

_WIDEST_CELL = 100


def show(answer: Answer, as_json: bool, for_people: Callable[[Answer], Answer] = dict) -> None:
    """Print an answer."""
    if as_json:
        click.echo(orjson.dumps(answer))
    else:
        click.echo("\n".join(_lines(for_people(answer))))


def warn(message: str) -> None:
    """Print a message on standard error."""
    click.echo(_printable(message), err=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Lend a progress bar, which appears on a terminal once there is progress to show."""
    if not sys.stderr.isatty():
        yield silent
        return
    import rich.console
    import rich.markup
    import rich.progress

    bar = rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True)
    task = bar.add_task(rich.markup.escape(_printable(label)))

    def update(done: float, total: float) -> None:
        bar.start()
        bar.update(task, completed=done, total=total)

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()


def _lines(answer: Mapping[str, Any]) -> Iterator[str]:
    for key, value in answer.items():
        title = key.replace("_", " ")
        if isinstance(value, Mapping) and value and _are_rows(list(value.values())):
            value = [{"": name, **row} for name, row in value.items()]
        if isinstance(value, list | tuple) and value and _are_rows(value):
            yield from ("", f"{title}:", *_table(value), "")
        elif isinstance(value, list | tuple) and key in ("notes", "warnings") and value:
            yield from (f"{title[:-1]}: {_printable(line)}" for line in value)
        elif value is not None:
            yield f"{title}: {_cell(value) or 'none'}"


def _are_rows(items: Sequence[Any]) -> bool:
    return all(isinstance(item, Mapping) for item in items)


def _table(rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    columns = []
    for key in dict.fromkeys(key for row in rows for key in row):
        cells = [_cut(_cell(row.get(key))) for row in rows]
        if any(cells):
            cells.insert(0, key.replace("_", " "))
            is_number = any(type(row.get(key)) in (int, float) for row in rows)
            width, pad = max(map(len, cells)), str.rjust if is_number else str.ljust
            columns.append([pad(cell, width) for cell in cells])
    return ("  " + "  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _cell(value: Any) -> str:
    if value is None or value != value:  # NaN differs from itself
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, Mapping):
        return ", ".join(f"{_cell(k)} {text}" for k, item in value.items() if (text := _cell(item)))
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    return _printable(str(value))


def _cut(text: str) -> str:
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."


def _printable(text: str) -> str:
    """Keep users' text from steering the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
