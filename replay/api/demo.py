"""`replay.demo`: the whole job on a generated log, where the truth is known."""

from dataclasses import dataclass, replace

import polars as pl

from replay.api.learned import LearnedPolicy
from replay.api.simulate import AdClicks
from replay.api.train import train
from replay.arrays import Json
from replay.render.document import Document, Notes, Table
from replay.render.figures import Figures
from replay.render.result import Result
from replay.simulation.ads import CONTEXT
from replay.training.result import Training


@dataclass(frozen=True, repr=False)
class Demo(Result):
    training: Training[LearnedPolicy]
    truth: dict[str, float]  # The click rates of the policy, of production, and of the best policy there is.

    def to_dict(self) -> Json:
        return self.training.to_dict() | {"truth": self.truth}

    def to_frame(self) -> pl.DataFrame:
        return self.training.to_frame()

    def document(self) -> Document:
        document, held, figures = self.training.document(), self.training.holdout, Figures(is_rate=True, decimals=2)
        assert held is not None
        estimates = ("trained policy", held.policies[0], "policy"), ("production", held.logged, "logged")
        rows = [
            [name, figures.value(each.value), figures.values(each.low, each.high), figures.value(self.truth[truth])]
            for name, each, truth in estimates
        ]
        rows.append(["best possible", "", "", figures.value(self.truth["best"])])
        caption = "This log is generated, so the truth is known. On yours, there is only the interval."
        truth = Table("Against the truth", ["", "estimate", "95% interval", "truth"], rows, caption=caption)
        steps = ["replay generate clicks.csv", f"replay train clicks.csv --context {','.join(CONTEXT)}"]
        return replace(document, title="Demo", blocks=[*document.blocks, truth, Notes("Try it on a file", steps)])


def demo(rows: int = 300_000, seed: int = 0) -> Demo:
    """Train on a generated ad-click log, and set the held-out estimate beside the truth."""
    world = AdClicks()
    training = train(world.log(rows, seed=seed), seed=seed)
    truth = {"policy": world.true_value(training.policy), "logged": world.logger_value(), "best": world.best_value()}
    return Demo(training, truth)
