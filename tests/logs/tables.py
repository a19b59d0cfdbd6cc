"""Random tables with a column of every kind, and each format's way of writing them."""

import json
import uuid
from datetime import date, datetime, time, timedelta
from itertools import pairwise

import numpy as np
import polars as pl

ADS = ["red hat", "blue shoe", "bag"]
TAGS = ["news", "old film", "sport", "food"]
CATEGORICAL = ["flag", "size", "day"]


def draws(rng, rows):
    """Each column's values, as Python has them, and a number for each row that the column tells."""
    level = lambda count: rng.integers(count, size=rows)  # noqa: E731
    amounts, seconds, vectors = rng.integers(10**6, size=rows), level(86_400), rng.normal(size=(rows, 3)).round(2)
    tags = [sorted({str(tag) for tag in rng.choice(TAGS, count)}) for count in 1 + level(3)]
    picked = {
        "label": ["phone", "smart tv", "desk"],
        "code": [2**60 + 1, 2**60 + 2, -(2**60)],
        "zip": ["02134", "10001", "00501"],
        "uuid": [uuid.UUID(int=int(each) << 70) for each in (5, 6, 7)],
        "truth": [True, False],
        "flag": [False, True],
        "size": [float(np.float32(each)) for each in (0.1, 0.7, 2.0)],
        "day": [date(2024, 3, 13), date(2024, 3, 2)],
        "whole": [3, 4, 50],
    }
    columns = {name: ([own[n] for n in codes], codes) for name, own in picked.items() for codes in [level(len(own))]}
    starts = [datetime(2024, 3, 1) + timedelta(int(day), int(at)) for day, at in zip(level(28), seconds, strict=True)]
    return columns | {
        "number": ((amounts[::-1] / 8).tolist(), amounts[::-1]),
        "money": ((amounts / 100).tolist(), amounts),
        "moment": (starts, seconds),
        "clock": ([time(at // 3600, at // 60 % 60, at % 60) for at in seconds[::-1]], seconds[::-1]),
        "wait": ([timedelta(seconds=int(each)) for each in np.roll(amounts, 1)], np.roll(amounts, 1)),
        "vector": (vectors.tolist(), vectors[:, 1]),
        "tags": (tags, np.array(["news" in each for each in tags])),
    }


def table(rng, rows, count):
    """Rows as dicts, with that many context columns, which all bear on the clicks and are sometimes empty."""
    every = draws(rng, rows)
    names = [str(name) for name in rng.choice(list(every), count, replace=False)]
    told = np.array([(every[name][1] - every[name][1].mean()) / every[name][1].std() for name in names])
    appeal = told.T @ rng.normal(size=(count, 3))
    offers = [[ADS[n] for n in rng.permutation(3)[: rng.choice(3, p=[0.1, 0.3, 0.6]) + 1]] for _ in range(rows)]
    return names, [
        {name: None if rng.random() < 0.05 else every[name][0][row] for name in names}
        | {"offers": own, "ad": own[shown], "prob": 1 / len(own)}
        | {"click": int(appeal[row, ADS.index(own[shown])] + rng.normal() > 0.5)}
        for row, own in enumerate(offers)
        for shown in [rng.integers(len(own))]
    ]


def typed(rows):
    rows = [row | {"uuid": row["uuid"] and row["uuid"].bytes} if "uuid" in row else row for row in rows]
    frame = pl.DataFrame(rows, infer_schema_length=None)  # A column with no value has no type either.
    return frame.cast({"size": pl.Float32}) if "size" in frame else frame


def in_words(rng, comma):
    """One exporter's way of writing each kind."""
    pick = lambda *ways: ways[rng.integers(len(ways))]  # noqa: E731
    marks = str.maketrans(".,", ",.") if comma else {}
    listed, dates = pick("|".join, repr, json.dumps), pick("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%b %d, %Y")
    sums = pick("${:,.2f}", "${:.2f}", "{:.2f}")
    return {
        "number": lambda x: repr(x).translate(marks),
        "prob": lambda x: repr(x).translate(marks),
        "money": lambda x: sums.format(x).translate(marks),
        "size": pick(repr, lambda x: str(np.float32(x))),
        "moment": lambda x, clock=pick("%H:%M:%S", "%I:%M:%S %p"): x.strftime(f"{dates} {clock}"),  # noqa: B008
        "day": lambda x: x.strftime(dates),
        "wait": pick(str, lambda x: f"PT{x.total_seconds():.0f}S"),
        "vector": pick(repr, lambda x: str(np.array(x))),
        **dict.fromkeys(["truth", "flag"], pick(str, json.dumps, lambda x: str(x).upper())),
        **dict.fromkeys(["tags", "offers"], listed),
    }


def write(rows, format, path, words):
    if format in ("csv", "semicolons"):
        cells = [{name: None if x is None else words.get(name, str)(x) for name, x in row.items()} for row in rows]
        pl.DataFrame(cells, dict.fromkeys(rows[0], pl.String)).write_csv(path, separator=",;"[format != "csv"])
    elif format == "jsonl":
        lines = (json.dumps({name: x for name, x in row.items() if x is not None}, default=str) for row in rows)
        path.write_text("\n".join(lines))
    elif format == "excel":
        plain = {"code": str, "uuid": str, "wait": str, "vector": repr, "tags": repr, "offers": repr}
        cells = [{name: x and plain[name](x) if name in plain else x for name, x in row.items()} for row in rows]
        with path.open("wb") as file:
            pl.DataFrame(cells, infer_schema_length=None).write_excel(file)
    else:
        {"parquet": typed(rows).write_parquet, "arrow": typed(rows).write_ipc}[format](path)
    return path


def written(rng, rows, format, folder, style):
    """In up to four files, or as many frames. One team writes its dates and lists in one style."""
    cuts = [0, *np.unique(rng.integers(1, len(rows), size=rng.integers(4))), len(rows)]
    parts, words = (
        [rows[start:stop] for start, stop in pairwise(cuts)],
        in_words(np.random.default_rng(style), format == "semicolons"),
    )
    if format == "frames":
        return [typed(part) for part in parts]
    folder.mkdir()
    return [write(part, format, folder / f"part{number}", words) for number, part in enumerate(parts)]
