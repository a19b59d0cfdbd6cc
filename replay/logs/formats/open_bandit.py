"""The Open Bandit Dataset: a CSV file whose header tells us every role, beside a table of item features."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from replay.logs.formats.delimited import Csv
from replay.logs.formats.paths import ITEM_CONTEXT
from replay.logs.formats.streams import reading

HEADER = ("timestamp", "item_id", "position", "click", "propensity_score", "user_feature_0")
_AFFINITY = "user-item_affinity_"


class OpenBandit(Csv):
    format = "obd"

    @cached_property
    def options(self) -> Mapping[str, Any]:
        items = sum(name.startswith(_AFFINITY) for name in self.schema)
        options: dict[str, Any] = {
            "action": "item_id",
            "propensity": "propensity_score",
            "reward": "click",
            "context": ["position", "user_feature_*"],
            "time": "timestamp",
            "slot": "position",
        }
        if items:
            options["context"].append(f"{_AFFINITY}*")
            options["actions"] = [str(item) for item in range(items)]
        beside = Path(self.path).with_name(ITEM_CONTEXT)
        if beside.is_file():
            with reading(str(beside)):
                table = pl.read_csv(beside, glob=False, infer_schema_length=None)
                options["action_features"] = table.select(pl.col("item_id").cast(pl.String), "^item_feature_.*$")
        return options
