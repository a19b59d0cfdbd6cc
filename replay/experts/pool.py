"""The experts of a training run: those given as they are, and those fitted again as the log goes by."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from replay.errors import ReplayError
from replay.experts.actions import ActionModel
from replay.experts.catalogue import ESTIMATORS, ActionClassifier, estimator_named
from replay.experts.defaults import DEFAULT_PRIOR, fit_defaults
from replay.experts.encoding import Encoder, Inputs
from replay.experts.outcome import OutcomeModel
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.policies.base import Policy
from replay.policies.spec import as_policy, loaded, named

BY_ACTION = "classify:"


@dataclass(frozen=True)
class Pool:
    names: list[str]
    ready: dict[str, Policy] = field(default_factory=dict)
    unfitted: dict[str, Any] = field(default_factory=dict)
    inputs: Inputs | None = None  # None where there is nothing to fit.
    is_default: bool = False

    @classmethod
    def of(cls, experts: Any, log: Log) -> Pool:
        if experts is None:
            return cls(list(DEFAULT_PRIOR), inputs=Inputs.of(log, "Training"), is_default=True)
        given, ready, unfitted = named(experts, "experts"), {}, {}
        for name, spec in given.items():
            if _is_unfitted(expert := _unfolded(spec)):
                unfitted[name] = expert
            else:
                ready[name] = as_policy(expert, log, f"The expert {name!r}", spec)
        return cls(list(given), ready, unfitted, Inputs.of(log, "Fitting an expert") if unfitted else None)

    @property
    def prior(self) -> list[float] | None:
        return list(DEFAULT_PRIOR.values()) if self.is_default else None

    @property
    def needs(self) -> Needs:
        return Needs.union(each.needs for each in (*self.ready.values(), self.inputs) if each)

    @property
    def experts(self) -> list[Policy]:
        """Before any fitting: those given ready-made, or those of a policy that is resumed."""
        return [self.ready[name] for name in self.names]

    def fit(self, sample: Batch, seed: int) -> list[Policy]:
        """Every expert, in order. A resumed default pool builds on its earlier experts."""
        experts = dict(self.ready)
        if self.inputs:
            encoder = Encoder.fit(sample, self.inputs)
            experts |= fit_defaults(encoder, sample, seed, self.ready) if self.is_default else {}
            experts |= {name: _fitted(each, encoder, sample, seed) for name, each in self.unfitted.items()}
        return [experts[name] for name in self.names]


def _unfolded(given: Any) -> Any:
    if isinstance(given, str) and given.startswith(BY_ACTION):
        return ActionClassifier(_unfolded(given.removeprefix(BY_ACTION)))
    if isinstance(given, ActionClassifier):
        return ActionClassifier(_unfolded(given.estimator))
    if isinstance(given, str) and given.isalpha() and given != "uniform":
        if given not in ESTIMATORS:
            raise ReplayError(
                f"There is no expert called {given!r}. Give a model to fit ({', '.join(ESTIMATORS)}, or"
                f" {BY_ACTION}MODEL), or any policy SPEC."
            )
        return estimator_named(given)
    return loaded(given)


def _is_unfitted(given: Any) -> bool:
    if isinstance(given, ActionClassifier):
        return True
    return hasattr(given, "fit") and not isinstance(given, type | Policy) and not _looks_fitted(given)


def _looks_fitted(estimator: Any) -> bool:
    return hasattr(estimator, "classes_") or hasattr(estimator, "n_features_in_")


def _fitted(estimator: Any, encoder: Encoder, sample: Batch, seed: int) -> Policy:
    if not isinstance(estimator, ActionClassifier):
        return OutcomeModel.fit(estimator, encoder, sample, seed)
    if not hasattr(estimator.estimator, "fit") or getattr(estimator.estimator, "takes_pairs", False):
        raise ReplayError("Only a scikit-learn classifier, such as logistic or forest, can classify the action.")
    gain = sample.reward - sample.reward.min()
    if not gain.any():
        return OutcomeModel(encoder, None, 0.0, 0.0)
    return ActionModel.fit(estimator.estimator, encoder, sample, sample.events * gain / sample.propensity, seed)
