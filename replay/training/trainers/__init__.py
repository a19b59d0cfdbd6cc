"""A trainer for each kind of learner. Replay, `Live` and `simulate` all start theirs here."""

from dataclasses import replace

from replay.errors import ReplayError
from replay.learners import EpsilonGreedy, Exp3, Exp4, Monster, SExp3
from replay.learners.protocol import Problem
from replay.learners.state import Learner, State
from replay.logs.log import Log
from replay.logs.needs import Needs
from replay.models.cells import Cells
from replay.models.columns import Columns
from replay.models.encoding import ContextEncoder, Inputs
from replay.policies.adapters import Computed
from replay.policies.fixed import Uniform
from replay.training.pool import Pool
from replay.training.trainers.base import DiscreteTrainer, examples
from replay.training.trainers.experts import ExpertTrainer, LiveExpertTrainer
from replay.training.trainers.monster import MonsterTrainer
from replay.training.trainers.oracle import as_oracle
from replay.training.trainers.own import OwnTrainer
from replay.training.trainers.tables import EpsilonGreedyTrainer, Exp3Trainer


def trainer_for(learner: Learner, log: Log, problem: Problem, pool: Pool | None = None) -> DiscreteTrainer:
    """Ready to learn from the log, or from contexts like its own. `pool` stands in for a learner's own experts."""
    match learner:
        case Exp4():
            if not pool and learner.experts is None:
                raise ReplayError(f"{learner.name} needs experts: give it policies, classifiers or other learners.")
            return _advised(learner, log, problem, pool or Pool.of(learner.experts, log))
        case SExp3():
            columns = log.spellings(log.context(learner.name))
            cells = Cells.fit(
                examples(log, Needs(frozenset(columns.items())), problem.seed), columns, learner.bins
            ).with_those_of(log)
            return Exp3Trainer(learner.start(replace(problem, cells=max(len(cells.keys), 1))), log.actions(), cells)
        case Exp3():
            return Exp3Trainer(learner.start(problem), log.actions())
        case EpsilonGreedy():
            return EpsilonGreedyTrainer(learner.start(problem), log.actions())
        case Monster():
            log.context(learner.name)
            inputs = replace(Inputs.of(log), candidate_features=None)
            encoder = ContextEncoder(inputs, Columns.fit(inputs.frame(examples(log, inputs.needs, problem.seed))))
            state = replace(learner, oracle=as_oracle(learner.oracle, problem.seed)).start(problem)
            return MonsterTrainer(state, log.actions(), encoder)
    if not isinstance(own := learner.start(problem), State):
        raise ReplayError(f"{learner.name} learns an amount, so it cannot be an expert on actions.")
    return OwnTrainer(own, log.roles.context)


def _advised(learner: Exp4, log: Log, problem: Problem, pool: Pool) -> ExpertTrainer:
    learners = {name: trainer_for(each, log, problem) for name, each in pool.learners.items()}
    experts = pool.experts | {name: Computed(name, each.probabilities, each.needs) for name, each in learners.items()}
    is_learning = problem.mode == "live" and bool(learners or pool.unfitted)
    if is_learning and learner.prior is None and Uniform() not in pool.ready.values():
        experts["(exploration)"] = Uniform()  # Experts that learn must be shown actions that none would advise yet.
    learner = learner if learner.prior is not None else replace(learner, prior=pool.prior)
    state = learner.start(replace(problem, experts=len(experts)))
    if is_learning:
        return LiveExpertTrainer(state, experts, pool, list(learners.values()))
    return ExpertTrainer(state, experts)
