"""What `backtest` returns."""

from dataclasses import asdict

import polars as pl

from replay.arrays import Json
from replay.backtesting.findings import Walked
from replay.backtesting.view import describe_backtest
from replay.render.document import Document
from replay.training.trained import Trained


class Backtest[Made: Trained](Walked[Made]):
    """An `Evaluation` of retraining, with its `periods`, `never_retrained` and the last `policy`."""

    def to_dict(self) -> Json:
        return super().to_dict() | {
            "every": self.every,
            "delay_seconds": self.delay.total_seconds(),
            "never_retrained": asdict(self.never_retrained),
            "periods": [period.to_dict() for period in self.periods],
        }

    def to_frame(self, segments: bool = False) -> pl.DataFrame:
        """A row for each period."""
        return pl.DataFrame(
            {
                **{"start": each.start, "rows": each.rows, "training_rows": each.training_rows},
                **{"retraining": each.retraining, "logged": each.logged.value, "never_retrained": each.never_retrained},
                **{"value": judged.value, "low": judged.low, "high": judged.high, "lift": judged.lift.value},
                **{"lift_low": judged.lift.low, "lift_high": judged.lift.high, "verdict": judged.verdict},
            }
            for each in self.periods
            for judged in [each.judged]
        )

    def document(self) -> Document:
        return describe_backtest(self, super().document())
