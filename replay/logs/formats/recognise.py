"""The formats by name, and how each is told from its first lines. A reader is imported only when it is needed."""

import re
from importlib import import_module
from pathlib import Path

from replay.errors import ReplayError, suggestion
from replay.logs.formats import open_bandit, streams
from replay.logs.formats.file import FileSource
from replay.logs.formats.remote import is_remote

FORMATS = {
    "csv": "delimited.Csv",
    "tsv": "delimited.Tsv",
    "parquet": "columnar.Parquet",
    "arrow": "columnar.Arrow",
    "delta": "delta.Delta",
    "excel": "excel.Excel",
    "jsonl": "jsonl.JsonLines",
    "obd": "open_bandit.OpenBandit",
    "cb": "vw_cb.Cb",
    "cb_eval": "vw_cb.CbEval",
    "cb_adf": "vw_adf.CbAdf",
    "dsjson": "dsjson.Dsjson",
    "cb_json": "vw_json.CbJson",
    "ccb": "vw_pages_text.Ccb",
    "slates": "vw_pages_text.Slates",
    "ccb_dsjson": "vw_pages_json.CcbDsjson",
    "slates_dsjson": "vw_pages_json.SlatesDsjson",
    "criteo": "criteo.TestBed",
    "criteo_pages": "criteo.Banners",
    "criteo_challenge": "criteo.Challenge",
    "yahoo": "yahoo.Yahoo",
}

_SUFFIXES = {"parquet": "parquet", "pq": "parquet", "arrow": "arrow", "ipc": "arrow", "feather": "arrow"}
_MAGIC = {b"PAR1": "parquet", b"ARROW1\0": "arrow"}
_WORKBOOK = rb"\xd0\xcf\x11\xe0|(?s:PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|mimetype))"
_EXPORT = "Export the table as Parquet or CSV, or from Python give replay.scan the result of a query"
_UNREADABLE = {
    rb"PK\x03\x04": "a zip archive. Unpack it",
    rb"SQLite format 3\0": f"an SQLite database. {_EXPORT}",
    rb"(?s).{8}DUCK": f"a DuckDB database. {_EXPORT}",
    rb"\xff\xff\xff\xff": "an Arrow stream. Write it as an Arrow IPC file or as Parquet",
    rb"(?s).{257}ustar[\0 ]": "a tar archive. Unpack it",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the file with `git lfs pull`",
}
# The first pattern that any of the first lines matches decides.
_LINES = {
    "dsjson": rb'[ \t]*\{.*"(?:_multi|_label_ca|_outcomes|RewardValue)" *:',
    "cb_json": rb'[ \t]*\{.*"(?:(?i:_label_(?:cost|action))" *:|_label" *: *(?:\{|"[^"]*:))',
    "jsonl": rb'[ \t]*\{\s*"[^"\n]*"\s*:',
    "criteo": rb"example \d+: ",
    "criteo_challenge": rb"\d+ \|(?:l \S+ ?\|p |f 0:\d+ 1:\d+ )",
    "yahoo": rb"\d{9,} \S+ \d \|user\b",
    "cb_adf": rb" *(?:(?:ccb|slates) +(?:shared|action|slot)|shared)(?: [^|\n,;]*)? ?\|",
}
# Whether those hold pages is told by the first line with a record's mark, so that a stray of another kind is named.
_PAGES = {
    "dsjson": (b'"_multi"', {"slates_dsjson": rb'"_slot_id" *:', "ccb_dsjson": rb'"_(?:slots|outcomes)" *:'}),
    "cb_adf": (b"|", {"slates": rb"^ *slates ", "ccb": rb"^ *ccb "}),
}
_VW_LABEL = re.compile(rb" *(?:\d+(?::[^\s:|]+)? +)*(?P<action>[\w.-]+)(?::[-+.\deE]+){2}(?: [^|]*|\t)?\|")
_VW_LINE = re.compile(rb" *(?:ca )?(?:\d+(?::\S+)? +)*(?:'\S+ +)?\|")
_FIRST_LINES = 200


def reader(format: str) -> type[FileSource]:
    place = FORMATS.get(format.lower().replace("-", "_"))
    if place is None:
        raise ReplayError(f"There is no format {format!r}. {suggestion(format, FORMATS)}")
    module, name = place.split(".")
    return getattr(import_module(f"{__package__}.{module}"), name)


def recognise(path: str) -> str:
    if is_remote(path) and (format := _SUFFIXES.get(path.partition("?")[0].rpartition(".")[2].lower())):
        return format
    if path.endswith("/") if is_remote(path) else Path(path).is_dir():
        return "delta"
    head = streams.head(path)
    if re.match(_WORKBOOK, head):
        return "excel"
    for magic, format in _MAGIC.items():
        if head.startswith(magic) and not head[: len(magic) + 1].isalnum():
            return format
    for magic, what in _UNREADABLE.items():
        if re.match(magic, head):
            raise ReplayError(f"{path} is {what}.")
    if not head.strip():
        raise ReplayError(f"{path} is empty.")
    return _text_format(path, head.split(b"\n", _FIRST_LINES)[:_FIRST_LINES])


def _text_format(path: str, lines: list[bytes]) -> str:
    text = b"\n" + b"\n".join(lines)
    if re.match(rb'\s*\[\s*\{|\s*\{\s*\n\s*"', text) and not re.search(rb'\n\{"', text):
        raise ReplayError(f"{path} is one JSON document. Write it as JSON Lines, with a whole object on each line.")
    for format, pattern in _LINES.items():
        if re.search(b"\n" + pattern, text):
            return _of_pages(format, lines) if format in _PAGES else format
    is_labelled = b"|" in text and any(map(_VW_LABEL.match, lines))
    if is_labelled or all(_VW_LINE.match(line) for line in lines if line.strip()):
        return "cb_adf" if _in_blocks(lines) else "cb"
    return "obd" if open_bandit.HEADER.search(text) else "csv"


def _of_pages(format: str, lines: list[bytes]) -> str:
    mark, kinds = _PAGES[format]
    first = next((line for line in lines if mark in line), b"")
    return next((kind for kind, pattern in kinds.items() if re.search(pattern, first)), format)


def _in_blocks(lines: list[bytes]) -> bool:
    """Whether most events look like cb_adf's: parted by empty lines, with one label among several lines."""
    text = b"\n".join(line.strip() for line in lines).strip()
    blocks = [block.split(b"\n") for block in re.split(rb"\n\n+", text)]
    votes = []
    for block in blocks:
        actions = [label["action"] for label in map(_VW_LABEL.match, block) if label]
        if actions:
            votes.append(len(actions) == 1 and (len(block) > 1 or actions == [b"0"]))
    return sum(votes) > len(votes) / 2 if votes else len(blocks) > 1
