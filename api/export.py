"""Series as CSV or Parquet, one sensor at a time."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
import polars as pl

from damtwin.twin.errors import Refused
from damtwin.twin.progress import Progress
from damtwin.twin.readings.series import flag_names
from damtwin.twin.view import View


def tables(
    view: View, names: Sequence[str], start: int, end: int, progress: Progress
) -> Iterator[pl.DataFrame]:
    """Yield each sensor's readings as a long table."""
    if not names:
        raise Refused("There are no sensors to export.")
    for done, name in enumerate(names):
        progress(done, len(names))
        series = view.series(name, start, end)
        kinds, which = np.unique(series.flags, return_inverse=True)
        flags = pl.Series([" ".join(flag_names(kind)) for kind in kinds.tolist()], dtype=pl.String)
        yield pl.DataFrame({"time": series.time}).select(
            time=pl.col("time").cast(pl.Datetime("us", "UTC")),
            sensor=pl.lit(name),
            value=pl.Series(series.value, nan_to_null=True),
            unit=pl.lit(view.state.sensor(name).unit),
            raw=pl.Series(series.raw, nan_to_null=True),
            flags=flags.gather(which),
        )


def write_csv(parts: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write the tables as one. Text that a spreadsheet would run gets an apostrophe in front."""
    inert = pl.col("sensor", "unit").str.replace(r"^\s*[=+\-@]", "'$0")
    for number, part in enumerate(parts):
        part.with_columns(inert).write_csv(
            file, include_header=not number, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ"
        )


def write_parquet(parts: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write the tables as one, without holding them all in memory."""
    with TemporaryDirectory() as folder:
        paths = []
        for number, part in enumerate(parts):
            paths.append(Path(folder, f"{number}.parquet"))
            part.write_parquet(paths[-1], compression="lz4")
        pl.scan_parquet(paths, glob=False).sink_parquet(file)
