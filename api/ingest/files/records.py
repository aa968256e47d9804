"""Files of named fields: JSON Lines and Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl

from damtwin.api.ingest.files.lines import Lines
from damtwin.api.ingest.files.sheet import BLOCK_CELLS, Block, Sheet, check_width, head_of, rows_of
from damtwin.api.ingest.files.trial import try_apart
from damtwin.twin.errors import Refused

MOST_CELLS = 10**9
_DAMAGED = "The Parquet file is damaged, or a row group needs over 3 GB. Export it again."
_TRIAL = f"""
import polars as pl
scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
if scan.select(pl.len()).collect().item() * len(scan.collect_schema()) <= {MOST_CELLS}:
    for _ in scan.collect_batches():
        pass
"""
_Schema = dict[str, type[pl.DataType]]


def open_parquet(path: Path) -> Sheet:
    """Open a Parquet file, to be read a slice at a time."""

    def blocks(first: int, width: int) -> Iterator[Block]:
        yield Block(opening.get_columns(), 1 + np.arange(opening.height))
        for start in range(step, height, step):
            with _refusing_damage():
                frame = scan.slice(start, step).collect()
            yield Block(frame.get_columns(), start + 1 + np.arange(frame.height))

    try_apart(_TRIAL, path, 3, _DAMAGED)
    with _refusing_damage():
        scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        names, height = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
        check_width(len(names))
        if height * len(names) > MOST_CELLS:
            raise Refused(f"It has more than {MOST_CELLS:,} cells. Split it.")
        step = 2 * BLOCK_CELLS // (len(names) + 2)
        opening = scan.head(step).collect()
        return Sheet({0: names} | head_of(rows_of(opening, 1)), blocks)


def open_json_lines(lines: Lines, first: int) -> Iterator[Sheet]:
    """Yield a sheet for each stretch of the file in which no new key appears."""
    for names, stretch in groupby(_json_blocks(lines, first), key=lambda pair: pair[0]):
        yield _json_sheet(names, (block for _, block in stretch))


def _json_sheet(names: list[str], blocks: Iterator[Block]) -> Sheet:
    def replay(first: int, width: int) -> Iterator[Block]:
        yield opening
        yield from blocks

    opening = next(blocks)
    top = rows_of(pl.DataFrame(opening.columns), int(opening.rows[0]))
    return Sheet({0: names} | head_of(top), replay)


def _json_blocks(lines: Lines, first: int) -> Iterator[tuple[list[str], Block]]:
    schema: _Schema = {}
    for start, count, text in lines.runs(first):
        _learn_keys(schema, [_record(line) for line in text.split("\n", 20)[:-1]])
        columns = _read_regular(text, schema, count)
        if columns:
            yield list(schema), Block(columns, start + np.arange(count))
            continue
        records = {n: _record(line) for n, line in enumerate(text.split("\n"), start) if line}
        _learn_keys(schema, list(records.values()))
        numbers, step = list(records), BLOCK_CELLS // (len(schema) + 1)
        for index in range(0, len(numbers) if schema else 0, step):
            yield list(schema), _from_records(records, numbers[index : index + step], schema)


def _read_regular(text: str, schema: _Schema, count: int) -> list[pl.Series] | None:
    """Read lines whose keys and types are all known. Counting the keys shows that they are."""
    with suppress(pl.exceptions.PolarsError):
        if schema and count * len(schema) <= len(text):
            content = text.encode()
            columns = pl.read_ndjson(content, schema=schema).get_columns()
            codes = np.frombuffer(content, np.uint8)
            keys = np.count_nonzero((codes[1:] == ord(":")) & (codes[:-1] <= ord('"')))
            unread = keys - sum(column.count() for column in columns)
            if len(columns[0]) == count and (not unread or unread == _nulls(content)):
                return columns
    return None


def _nulls(content: bytes) -> int:
    return content.count(b":null") + content.count(b": null")


def _record(line: str) -> dict[str, Any] | str:
    """Return a line's object, or the line itself if it is none."""
    with suppress(orjson.JSONDecodeError):
        # Python writes a bare NaN, which JSON forbids.
        record = orjson.loads(line.replace(": NaN", ':"NaN"').replace(":NaN", ':"NaN"'))
        if isinstance(record, dict):
            return record
    return line


def _learn_keys(schema: _Schema, records: list[dict[str, Any] | str]) -> None:
    for record in records:
        if isinstance(record, dict) and not record.keys() <= schema.keys():
            for key, value in record.items():
                schema.setdefault(key, pl.String if isinstance(value, str) else pl.Float64)
            check_width(len(schema))


def _from_records(
    records: dict[int, dict[str, Any] | str], rows: list[int], schema: _Schema
) -> Block:
    broken = {row: line for row in rows if isinstance(line := records[row], str)}
    objects = [record if isinstance(record := records[row], dict) else {} for row in rows]
    columns = [
        pl.Series(key, [None if (v := o.get(key)) is None else str(v) for o in objects], pl.String)
        for key in schema
    ]
    faults = {
        row: f"not a JSON object: {line[:200]}" for row, line in broken.items() if line.strip()
    }
    return Block(columns, np.array(rows), faults)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise Refused(_DAMAGED) from error
