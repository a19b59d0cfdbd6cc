"""Whether a log's rows are in time order, as learning from them assumes."""

import math
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from replay.errors import ReplayError
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.needs import Kind, Needs

STRAGGLING = 0.02  # Rows may run behind by this share of the log's span, as they do when servers log side by side.
DAY = 86_400_000_000  # In microseconds.


class Span(NamedTuple):
    first: datetime
    last: datetime
    grain: timedelta  # Every time is a multiple of it: a day, for dates without times.


def check_time_order(log: Log) -> Span | None:
    """Returns the span of the log's times, if it has any."""
    if (column := log.roles.time) is None:
        return None

    def extremes(batch: Batch) -> tuple[datetime, datetime, datetime, datetime, int, int, int]:
        times = batch.column(column, Kind.TIME)
        behind = int((times.cum_max() - times).arg_max() or 0)
        earliest = int(times.arg_min() or 0)
        peak = times.head(behind + 1).max()
        places, grain = batch.position[[earliest, behind]], np.gcd.reduce(times.to_physical().to_numpy(), initial=DAY)
        return times.max(), times[earliest], peak, times[behind], *places, grain  # type: ignore[return-value]

    first = latest = worst = None
    grain = DAY
    for newest, oldest, peak, late, oldest_at, late_at, own in log.map(extremes, Needs.of([column], Kind.TIME)):
        lags = [(peak - late, late, peak, late_at), *([(latest - oldest, oldest, latest, oldest_at)] if latest else [])]
        worst = max([*lags, worst] if worst else lags)
        first, latest, grain = min(first or oldest, oldest), max(latest or newest, newest), math.gcd(grain, own)
    if worst and first and latest and worst[0] > STRAGGLING * (latest - first):
        _, time, after, position = worst
        raise ReplayError(
            f"The log is out of time order: {log.locate(position)} has {column} {time:%Y-%m-%d %H:%M:%S}, after a row"
            f" from {after:%Y-%m-%d %H:%M:%S}. Training would learn from the future. Sort the log by {column}, or list"
            " its files from oldest to newest."
        )
    return Span(first, latest, timedelta(microseconds=grain)) if first and latest else None
