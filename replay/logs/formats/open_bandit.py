"""The Open Bandit Dataset: a CSV file whose header tells us every role, beside a table of item features."""

import re
from functools import cached_property
from pathlib import Path

from replay.arrays import Json
from replay.logs.formats.delimited import Csv
from replay.logs.formats.paths import ITEM_CONTEXT

HEADER = re.compile(rb"\btimestamp\W+item_id\W+position\W+click\W+propensity_score\W+user_feature_0\b")
_AFFINITY = "user-item_affinity_"


class OpenBandit(Csv):
    format = "obd"

    @cached_property
    def options(self) -> Json:
        items = sum(name.startswith(_AFFINITY) for name in self.schema)
        options: Json = {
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
            options["action_features"] = str(beside)
        return options
