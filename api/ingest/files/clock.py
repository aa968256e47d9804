"""From what a clock showed to instants, through the hour that it skips or repeats."""

from datetime import tzinfo

import numpy as np
import polars as pl

from damtwin.twin.times import DAY, Times, length

UNREADABLE = np.iinfo(np.int64).min
SKIPPED = UNREADABLE + 1


def instants(times: pl.DataFrame, zone: tzinfo) -> tuple[Times, Times]:
    """Return the earliest and the latest instant that each `clock` and `offset` can mean."""
    clock, fixed = pl.col("clock"), zone.utcoffset(None)

    def instant(which: str) -> pl.Expr:
        if fixed is not None:
            local = clock - length(fixed)
        else:
            local = clock.cast(pl.Datetime("us")).dt.replace_time_zone(
                str(zone), ambiguous=pl.lit(which), non_existent="null"
            )
        none = pl.when(clock.is_null()).then(UNREADABLE).otherwise(SKIPPED)
        return pl.coalesce(clock - pl.col("offset"), local.cast(pl.Int64), none).alias(which)

    earliest, latest = times.select(instant("earliest"), instant("latest"))
    return earliest.to_numpy(), latest.to_numpy()


def second_time_round(series: Times, earliest: Times, newest_first: bool) -> pl.DataFrame:
    """Say, from their order in the file, which stamps of a repeated hour are the `later` ones.

    A series that steps back once went round at that step. In any other, as after sorting, the
    repeats of a stamp alternate. A series with no step is not `sure`, and keeps the earlier hour.
    """
    time, hour = pl.col("time"), ["series", pl.col("time") // DAY]
    frame = pl.DataFrame({"series": series, "time": earliest})
    frame = frame.reverse() if newest_first else frame
    frame = frame.with_columns(back=(time <= time.shift()).fill_null(False).over(hour))
    steps = pl.col("back").sum().over(hour)
    alternate = pl.int_range(pl.len()).over("series", "time") % 2 == 1
    later = pl.when(steps == 1).then(pl.col("back").cum_sum().over(hour) > 0).otherwise(alternate)
    frame = frame.select(later=later, sure=steps > 0)
    return frame.reverse() if newest_first else frame
