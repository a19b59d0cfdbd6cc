"""Whether a log's rows are in time order, as learning from them assumes."""

from datetime import datetime

from replay.errors import ReplayError
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.needs import Kind, Needs

STRAGGLING = 0.02  # Rows may run behind by this share of the log's span, as they do when servers log side by side.


def check_time_order(log: Log) -> None:
    if (column := log.roles.time) is None:
        return

    def extremes(batch: Batch) -> tuple[datetime, datetime, datetime, datetime, int, int]:
        times = batch.column(column, Kind.TIME)
        behind = int((times.cum_max() - times).arg_max() or 0)
        earliest = int(times.arg_min() or 0)
        peak = times.head(behind + 1).max()
        return times.max(), times[earliest], peak, times[behind], batch.position[earliest], batch.position[behind]  # type: ignore[return-value]

    first = latest = worst = None
    for newest, oldest, peak, late, oldest_at, late_at in log.map(extremes, Needs.of([column], Kind.TIME)):
        lags = [(peak - late, late, peak, late_at), *([(latest - oldest, oldest, latest, oldest_at)] if latest else [])]
        worst = max([*lags, worst] if worst else lags)
        first, latest = min(first or oldest, oldest), max(latest or newest, newest)
    if worst and first and latest and worst[0] > STRAGGLING * (latest - first):
        _, time, after, position = worst
        raise ReplayError(
            f"The log is out of time order: {log.locate(position)} has {column} {time:%Y-%m-%d %H:%M:%S}, after a row"
            f" from {after:%Y-%m-%d %H:%M:%S}. Training would learn from the future. Sort the log by {column}, or list"
            " its files from oldest to newest."
        )
