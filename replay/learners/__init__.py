"""The learning algorithms, a file each: arrays in, arrays out. protocol.py shows how they are called."""

from replay.errors import ReplayError, suggestion
from replay.learners.custom import Custom, OwnLearner
from replay.learners.epsilon_greedy import EpsilonGreedy
from replay.learners.exp3 import Exp3, SExp3
from replay.learners.exp3_experts import Exp3Experts
from replay.learners.exp4 import Exp4
from replay.learners.fkm import Fkm
from replay.learners.monster import Monster
from replay.learners.state import Learner

LEARNERS: dict[str, type[Learner]] = {
    kind.name: kind for kind in (Exp4, SExp3, Exp3, Exp3Experts, EpsilonGreedy, Monster, Fkm)
}
LearnerLike = str | Learner | OwnLearner


def as_learner(learner: object) -> Learner:
    """One of ours, its name, or a user's own."""
    if isinstance(learner, Learner):
        return learner
    if isinstance(learner, str):
        if learner not in LEARNERS:
            raise ReplayError(f"There is no learner called {learner!r}. {suggestion(learner, LEARNERS)}")
        return LEARNERS[learner]()
    if isinstance(learner, OwnLearner) and not isinstance(learner, type):
        return Custom(learner)
    raise ReplayError(
        f"learner must be a name such as 'exp4', an instance such as replay.Exp4(), or an object with the methods "
        f"probabilities(context, actions) and learn(context, action, loss, probability), not {learner!r:.80}."
    )
