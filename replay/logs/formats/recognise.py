"""The formats by name, and how each is told from its first lines. A reader is imported only when it is needed."""

from __future__ import annotations

import re
from importlib import import_module

from replay.errors import ReplayError, suggestion
from replay.logs.formats import streams
from replay.logs.formats.file import FileSource
from replay.logs.formats.open_bandit import HEADER

FORMATS = {
    "csv": "delimited.Csv",
    "tsv": "delimited.Tsv",
    "parquet": "columnar.Parquet",
    "arrow": "columnar.Arrow",
    "jsonl": "jsonl.JsonLines",
    "obd": "open_bandit.OpenBandit",
}


def reader(format: str) -> type[FileSource]:
    if format not in FORMATS:
        raise ReplayError(f"There is no format {format!r}. {suggestion(format, FORMATS)}")
    module, name = FORMATS[format].split(".")
    return getattr(import_module(f"{__package__}.{module}"), name)


def recognise(path: str) -> str:
    head = streams.head(path)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith(b"ARROW1"):
        return "arrow"
    if re.match(rb"\s*\{", head):
        return "jsonl"
    if set(HEADER) <= set(re.findall(r"\w+", head.partition(b"\n")[0].decode(errors="replace"))):
        return "obd"
    return "csv"
