"""What a training run found. Every figure is in the outcome's own unit and sign."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from replay.evaluation.result import Evaluation
from replay.learners.protocol import Totals
from replay.logs.census import Census
from replay.logs.tally import Tally
from replay.training.defaults import BLEND, DefaultPool, MixedPool
from replay.training.limits import Reached
from replay.training.outline import Outline
from replay.training.replaying import Entrant
from replay.training.run import Run
from replay.training.single import Personalisation
from replay.training.split import Split
from replay.training.trained import Trained
from replay.training.unused import unused_columns


@dataclass(frozen=True)
class Replay:
    """How one learner did while it learned. Each row was scored before it was learned from."""

    name: str
    mode: str
    value: float | None  # None if rejection kept no row.
    rows: int  # Those that it kept.
    offered: int
    logged: float  # Production's value on the same rows.
    experts: dict[str, float | None]  # Each expert's, until it was set aside. None if that was from the start.
    regret: float | None  # Per row, against the best expert. Above 0, the learner did worse.
    warning: str | None

    @classmethod
    def of(cls, entrant: Entrant, totals: Totals, logged_loss: float, census: Census, sign: float) -> Replay:
        def possible(loss: float) -> float:
            """Weighting can take an estimate past any outcome there is."""
            return min(max(loss, 0.0 - census.highest_reward), 0.0 - census.lowest_reward)

        def expert_loss(number: int, totals: Totals) -> float | None:
            return possible(float(totals.mean_expert_loss[number])) if totals.rows else None

        losses = {name: expert_loss(n, entrant.left_at.get(name, totals)) for n, name in enumerate(entrant.weights)}
        loss, mode = (
            None if totals.mean_loss is None else possible(totals.mean_loss),
            entrant.trainer.state.problem.mode,
        )
        stayed = [each for name, each in losses.items() if name not in entrant.left_at and each is not None]
        return cls(
            entrant.name,
            mode,
            value=None if loss is None else sign * loss + 0.0,
            rows=totals.kept,
            offered=totals.rows,
            logged=sign * logged_loss / (totals.events or 1) + 0.0,
            experts={name: None if each is None else sign * each + 0.0 for name, each in losses.items()},
            regret=loss - min(stayed) if stayed and loss is not None else None,
            warning=totals.shortage if mode == "rejection" else None,
        )


@dataclass(frozen=True, repr=False)
class TrainingSummary[Made: Trained]:
    policy: Made
    rows: int
    training_rows: int
    replay: Replay  # The winner's.
    learners: list[Replay]
    holdout: Evaluation | None
    personalisation: Personalisation | None
    limits: Reached | None
    curve: (
        pl.DataFrame
    )  # The winner's value with its standard error, production's, and each expert's weight, at up to 100 rows.
    is_rate: bool
    read: Tally
    source: list[tuple[str, str]]
    unused: dict[str, str]  # Context columns, each with the reason.
    blend: dict[str, float]  # Of the default pool: each model's share of the blend.
    set_aside: dict[str, str]  # Its other models, each with the reason.
    outline: Outline | None  # None unless the policy chooses among actions by a context.

    @classmethod
    def of(
        cls,
        split: Split,
        run: Run,
        policy: Made,
        holdout: Evaluation | None,
        personalisation: Personalisation | None,
        limits: Reached | None,
    ) -> Self:
        log, entrants, winner = split.whole, run.entrants, run.winner
        sign, census = -1.0 if log.roles.higher_is_better else 1.0, log.census()
        points = [(point, Replay.of(winner, point.totals, point.logged_loss, census, sign)) for point in winner.curve]
        curve = [
            {"row": point.row, "learner": so_far.value, "production": so_far.logged, "standard_error": error}
            | {f"weight:{name}": weight for name, weight in point.weights.items()}
            for (point, so_far), error in zip(points, winner.errors, strict=True)
        ]
        learners = [Replay.of(each, each.totals, each.logged_loss, census, sign) for each in entrants]
        is_rate = set(census.rewards) <= {0.0, -sign}
        frame, best = pl.DataFrame(curve, infer_schema_length=None), learners[entrants.index(winner)]
        unused = unused_columns(log.roles.context, winner.trainer.needs, run.samples.whole, winner.learner)
        source = log.source + [("held out", split.description)] * bool(holdout)
        pool = run.pool if winner.weights and isinstance(run.pool, DefaultPool) else None
        blended = run.pool.defaults if isinstance(run.pool, MixedPool) and BLEND in run.pool.defaults.wanted else pool
        return cls(
            policy=policy,
            rows=census.rows,
            training_rows=census.rows if policy.history.refitted else split.rows,
            replay=best,
            learners=learners,
            holdout=holdout,
            personalisation=personalisation,
            limits=limits,
            curve=frame,
            is_rate=is_rate,
            read=log.tally(),
            source=source,
            unused=unused,
            blend=blended.blend.weights if blended and blended.blend else {},
            set_aside=pool.set_aside if pool else {},
            outline=Outline.of(policy, run.samples.whole, winner.trainer.state.problem.seed),
        )

    @property
    def weights(self) -> dict[str, float]:
        """Each expert's final weight."""
        return self.policy.history.weights

    @property
    def readings(self) -> dict[str, str]:
        return self.policy.readings

    @property
    def any_better(self) -> bool:
        return self.holdout is not None and self.holdout.any_better

    def passes(self, require_better: bool = True) -> bool:
        """As an evaluation's, on the held-out rows."""
        return self.holdout.passes(require_better) if self.holdout else not require_better
