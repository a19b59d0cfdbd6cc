"""The options of `scan`, kept in a Parquet file's metadata so that a converted log needs no flags."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import astuple

import polars as pl

from replay.arrays import Json
from replay.errors import ReplayError
from replay.logs.tally import LeftOut, Tally

_OPTIONS, _SIDE_TABLE, _LEFT_OUT = "replay.options", "replay.action_features", "replay.left_out"
_COLUMNS = ("action", "propensity", "reward", "loss", "weight", "candidates", "candidate_features", "time", "slot")
_TYPES = {
    **dict.fromkeys((*_COLUMNS, "id", "cluster", "logged_by", "slot_propensity", "page_outcome", "joined_within"), str),
    **{
        "context": list,
        "categorical": list,
        "text": list,
        "orders": dict,
        "logger": dict,
        "actions": (list, int),
        "first_action": int,
        "continuous": bool,
        "paged": bool,
    },
}


def is_storable(logger: object) -> bool:
    """A SPEC that names only columns and numbers, since opening a log must run no code and open no other file."""
    pattern = r"((epsilon|softmax):[^:]+:)*(uniform$|(always|choice|prob|scores|around|shares):)"
    return isinstance(logger, str) and bool(re.match(pattern, logger))


def pack(options: Json, action_features: pl.DataFrame | None) -> dict[str, str]:
    metadata = {_OPTIONS: json.dumps({name: value for name, value in options.items() if value})}
    if action_features is not None:
        metadata[_SIDE_TABLE] = base64.b64encode(
            action_features.write_ipc(None, compression="zstd").getvalue()
        ).decode()
    return metadata


def pack_left_out(tally: Tally) -> dict[str, str]:
    """Rows that were left out of the file, so that a verdict on it can still allow for them."""
    return {_LEFT_OUT: json.dumps([astuple(tally.lost), astuple(tally.filtered)])}


def unpack(source: str, metadata: Mapping[str, str]) -> Json:
    """The side table is stored whole: a file never names another file for us to open."""
    try:
        options = dict(json.loads(metadata.get(_OPTIONS, "{}")))
        for name, value in options.items():
            items = value if isinstance(value, list) else []
            if not isinstance(value, _TYPES[name]) or not all(isinstance(item, str) for item in items):  # type: ignore[arg-type]
                raise TypeError(name)
        if not all(map(is_storable, options.get("logger", {}).values())):
            raise TypeError("logger")
        if _SIDE_TABLE in metadata:
            options["action_features"] = pl.read_ipc(base64.b64decode(metadata[_SIDE_TABLE]))
        if _LEFT_OUT in metadata:
            lost, filtered = (LeftOut(int(n), float(k), float(r)) for n, k, r in json.loads(metadata[_LEFT_OUT]))
            options["left_out"] = Tally(lost=lost, filtered=filtered)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ReplayError(
            f"{source} holds log options that are damaged or from a later version. Convert it again."
        ) from error
    return options
