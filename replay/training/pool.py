"""The experts of a training run: those given as they are, and those fitted again as the log goes by."""

from dataclasses import dataclass, field

from replay.errors import ReplayError
from replay.learners import OwnLearner, as_learner
from replay.learners.state import Learner
from replay.logs.batch import Batch
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.models.actions import ActionModel
from replay.models.base import Model
from replay.models.catalogue import ESTIMATORS, ActionClassifier, estimator_named
from replay.models.encoding import Encoder, Inputs
from replay.models.estimators import is_estimator, is_unfitted
from replay.models.examples import PairEstimator, Whole
from replay.models.pairs import PairModel
from replay.models.rules.learning import RULES, RulesExpert
from replay.policies.base import TargetPolicy
from replay.policies.fixed import Uniform
from replay.policies.greedy import Argmax
from replay.policies.resolving import as_policy
from replay.policies.specs import code_in, named

BY_ACTION = "classify:"
DEFAULT_ONLY = ("blend", "classifier", "logger")  # They are made from the default pool's other models.


@dataclass
class Pool:
    names: list[str]
    ready: dict[str, TargetPolicy] = field(default_factory=dict)
    unfitted: dict[str, object] = field(default_factory=dict)
    learners: dict[str, Learner] = field(default_factory=dict)
    inputs: Inputs | None = None  # None where there is nothing to fit.
    prior: list[float] | None = None

    @classmethod
    def of(cls, experts: object, log: Log) -> Pool:
        given, ready, unfitted, learners = named(experts, "experts"), {}, {}, {}
        for name, spec in given.items():
            expert = _unfolded(spec)
            if isinstance(expert, Learner | OwnLearner) and not isinstance(expert, TargetPolicy):
                if log.roles.outcome:
                    raise ReplayError(
                        "A learner can be an expert only in live play. Train it first, and give its policy."
                    )
                learners[name] = as_learner(expert)
            elif isinstance(expert, ActionClassifier | RulesExpert) or (
                is_unfitted(expert) and not isinstance(expert, TargetPolicy)
            ):
                unfitted[name] = expert
            else:
                ready[name] = as_policy(expert, log, f"The expert {name!r}", spec)
        return cls(list(given), ready, unfitted, learners, Inputs.of(log, "Fitting an expert") if unfitted else None)

    @property
    def needs(self) -> Needs:
        return Needs.union(each.needs for each in (*self.ready.values(), self.inputs) if each)

    @property
    def experts(self) -> dict[str, TargetPolicy]:
        """Before any fitting. One that has yet to learn plays evenly."""
        return {name: self.ready.get(name, Uniform()) for name in self.names}

    def fit(self, sample: Batch, seed: int, whole: Whole | None = None) -> dict[str, TargetPolicy]:
        """Those that are fitted."""
        assert self.inputs
        encoder = Encoder.fit(sample, self.inputs)
        return {name: Argmax(_fitted(each, encoder, sample, seed, whole)) for name, each in self.unfitted.items()}


def _unfolded(given: object) -> object:
    if isinstance(given, str) and given.startswith(BY_ACTION):
        return ActionClassifier(_unfolded(given.removeprefix(BY_ACTION)))
    if isinstance(given, ActionClassifier):
        return ActionClassifier(_unfolded(given.estimator))
    if isinstance(given, str) and given.isalpha() and given != "uniform":
        if given in DEFAULT_ONLY:
            raise ReplayError(
                f"The expert {given!r} is made only by `train`, as it stands. Here, give a model such as effects."
            )
        if given == RULES:
            return RulesExpert()
        if given not in ESTIMATORS:
            raise ReplayError(
                f"There is no expert called {given!r}. Give a model to fit ({', '.join(ESTIMATORS)}, {RULES}, or"
                f" {BY_ACTION}MODEL), or any policy SPEC."
            )
        return estimator_named(given)
    return code_in(given)


def _fitted(estimator: object, encoder: Encoder, sample: Batch, seed: int, whole: Whole | None) -> Model:
    if isinstance(estimator, RulesExpert):
        return estimator.fit(encoder, sample, seed, whole)
    if not isinstance(estimator, ActionClassifier):
        return PairModel.fit(estimator, encoder, sample, sample.reward, seed, whole=whole)
    if not is_estimator(estimator.estimator) or isinstance(estimator.estimator, PairEstimator):
        raise ReplayError("Only a scikit-learn classifier, such as logistic or forest, can classify the action.")
    gain = sample.reward - sample.reward.min()
    if not gain.any():
        return PairModel(encoder, None, 0.0, 0.0)
    return ActionModel.fit(estimator.estimator, encoder, sample, sample.events * gain / sample.propensity, seed)
