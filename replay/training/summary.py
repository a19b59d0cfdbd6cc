"""What a training run found. Every figure is in the outcome's own unit and sign."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, Self, TypeVar

import polars as pl

from replay.evaluation.result import Evaluation
from replay.learners.protocol import Totals
from replay.logs.tally import Tally
from replay.training.replaying import Entrant
from replay.training.run import Run
from replay.training.split import Split
from replay.training.trained import Trained
from replay.training.unused import unused_columns

Made = TypeVar("Made", bound=Trained)


@dataclass(frozen=True)
class Replay:
    """How one learner did while it learned. Each row was scored before it was learned from."""

    name: str
    mode: str
    value: float | None  # None if rejection kept no row.
    rows: int  # Those that it kept.
    offered: int
    logged: float  # Production's value on the same rows.
    experts: dict[str, float]  # Each expert's.
    regret: float | None  # Per row, against the best expert. Above 0, the learner did worse.
    warning: str | None

    @classmethod
    def of(cls, name: str, mode: str, totals: Totals, logged_loss: float, experts: list[str], sign: float) -> Replay:
        losses = totals.mean_expert_loss.tolist() if experts else []
        loss = totals.mean_loss
        return cls(
            name,
            mode,
            value=None if loss is None else sign * loss + 0.0,
            rows=totals.kept,
            offered=totals.rows,
            logged=sign * logged_loss + 0.0,
            experts={expert: sign * each + 0.0 for expert, each in zip(experts, losses, strict=True)},
            regret=loss - min(losses) if losses and loss is not None else None,
            warning=totals.shortage if mode == "rejection" else None,
        )


@dataclass(frozen=True, repr=False)
class TrainingSummary(Generic[Made]):
    policy: Made
    rows: int
    training_rows: int
    replay: Replay  # The winner's.
    learners: list[Replay]
    holdout: Evaluation | None
    curve: pl.DataFrame  # The winner's value, production's and each expert's weight, at up to 100 rows.
    is_rate: bool
    read: Tally
    source: list[tuple[str, str]]
    unused: dict[str, str]  # Context columns, each with the reason.

    @classmethod
    def of(cls, split: Split, run: Run, policy: Made, holdout: Evaluation | None) -> Self:
        log, entrants, winner = split.whole, run.entrants, run.winner
        sign, census = -1.0 if log.roles.higher_is_better else 1.0, log.census()

        def summary(entrant: Entrant, totals: Totals, logged: float) -> Replay:
            mode, advised = entrant.trainer.state.problem.mode, list(entrant.weights)
            return Replay.of(entrant.name, mode, totals, logged / (totals.events or 1), advised, sign)

        points = [(point, summary(winner, point.totals, point.logged_loss)) for point in winner.curve]
        curve = [
            {"row": point.row, "learner": so_far.value, "production": so_far.logged}
            | {f"weight:{name}": weight for name, weight in point.weights.items()}
            for point, so_far in points
        ]
        learners = [summary(each, each.totals, each.logged_loss) for each in entrants]
        is_rate = set(census.rewards) <= {0.0, -sign}
        frame, best = pl.DataFrame(curve, infer_schema_length=None), learners[entrants.index(winner)]
        unused = unused_columns(log.roles.context, winner.trainer.needs, run.samples.whole, winner.learner)
        source = log.source + [("held out", split.description)] * bool(holdout)
        return cls(
            policy, census.rows, split.rows, best, learners, holdout, frame, is_rate, log.tally(), source, unused
        )

    @property
    def weights(self) -> dict[str, float]:
        """Each expert's final weight."""
        return self.policy.history.weights

    @property
    def any_better(self) -> bool:
        return self.holdout is not None and self.holdout.any_better
