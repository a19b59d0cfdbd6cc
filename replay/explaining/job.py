"""The explaining job: fit rules to a policy on some rows, and judge both on others."""

from dataclasses import replace
from functools import partial

import polars as pl

from replay.errors import ReplayError, listed
from replay.evaluation.estimates import Best, PolicyResult
from replay.evaluation.gather import Segmenting
from replay.evaluation.job import judge_held_out
from replay.evaluation.question import Question
from replay.evaluation.result import Evaluation
from replay.explaining.findings import POLICY, RULES, JudgedRule
from replay.explaining.importance import importances
from replay.explaining.parting import FITTED_ROWS, Parting
from replay.explaining.reach import Reach
from replay.explaining.result import Explanation
from replay.learners import Exp4
from replay.logs.batch import Batch
from replay.logs.cells.spelling import Spelling
from replay.logs.log import Log
from replay.logs.needs import CHOICES
from replay.logs.sample import drawn_evenly
from replay.models.rules.conditions import is_truth
from replay.models.rules.fitting import fit_rules, testable
from replay.models.rules.gains import affordable
from replay.models.rules.sql import as_sql
from replay.models.rules.tree import RuleTree
from replay.models.rules.wording import in_words
from replay.policies.base import TargetPolicy
from replay.policies.constrained import Constraints
from replay.policies.distilling import Teacher
from replay.policies.greedy import Argmax
from replay.policies.production import with_propensities
from replay.policies.resolving import as_policy
from replay.training.pricing import as_served
from replay.training.trained import OWN_ROWS, Trained
from replay.training.trainers.experts import ExpertTrainer

LEARNER = "explain"


def explain_policy[Made: Trained](
    kind: type[Made], policy: Trained, log: Log, most: int, question: Question, seed: int
) -> Explanation[Made]:
    """The rules come back as a policy of that kind."""
    teacher, log = Teacher.of(policy.served), with_propensities(log, seed)
    as_policy(policy, log, "The policy")
    parting, inputs = Parting.of(log, policy, seed), policy.needs.inputs
    gains = teacher.gains(_sample(parting, log, policy, seed))
    own = teacher.rules
    tree = own if own and len(own.routes) <= most else fit_rules(gains, inputs, most)

    bans = Constraints(policy.constraints.exclude)  # A rule's second choice could otherwise be a banned one.
    rules = _as_policy(kind, tree, policy)
    rules = replace(rules, frozen=as_served(rules.frozen, 0.0, bans, log, seed))
    policies: dict[str, TargetPolicy] = {RULES: rules, POLICY: replace(policy, frozen=teacher.policy, slots=None)}
    by_rule = Segmenting("each rule", tree.needs, partial(_rule_of, tree))
    judged, against = judge_held_out(
        parting.judged, policies, {POLICY: policies[POLICY]}, question, *parting.checked, by_rule
    )

    reach = Reach.of(log, tree)
    names = [name for name in dict(inputs) if name != log.roles.candidate_features]
    left_out = [name for name in dict(inputs) if name not in testable(gains.rows, inputs)]
    spellings = log.spellings(tree.columns)
    truths = [name for name, reading in [*tree.columns.items(), *spellings.items()] if is_truth(reading)]
    is_clear = _is_clearly_better(judged[POLICY], question.sign)
    return Explanation(
        policy=replace(rules, history=replace(rules.history, holdout=_alone(judged).to_dict())),
        rules=_judged_rules(tree, reach, judged),
        columns=importances(teacher, gains, names, seed),
        kept=judged[RULES].lift.value / judged[POLICY].lift.value if is_clear else None,
        sql=as_sql(tree, reach.written, truths, policy.has_whole_ids),
        evaluation=judged,
        gap=against[RULES].lift,
        left_out=left_out,
        is_flattering=parting.is_flattering,
        notes=_notes(policy, log, spellings, left_out),
        source=[*log.source, ("judged on", f"{parting.description} ({judged.rows:,} rows)")],
    )


def _sample(parting: Parting, log: Log, policy: Trained, seed: int) -> Batch:
    """It is drawn without regard to the outcome, which the rules never see."""
    choices = log.census().most_candidates or len(log.actions())
    chance = affordable(FITTED_ROWS, choices, len(policy.needs.columns)) / parting.fitted_rows
    if not (sample := drawn_evenly(parting.fitted, policy.needs | CHOICES, chance, seed)):
        users = f", or values of {log.roles.cluster}," * bool(log.roles.cluster)
        raise ReplayError(
            f"The log has too few rows{users} to fit rules on some and judge them on others. Use a longer log."
        )
    return sample


def _as_policy[Made: Trained](kind: type[Made], tree: RuleTree, policy: Trained) -> Made:
    """It has none of the policy's models, but keeps its fingerprints: rows that flatter it flatter its rules too."""
    frozen = Argmax(tree)
    trainer = ExpertTrainer(Exp4().start(replace(policy.trainer.state.problem, experts=1)), {"rules": frozen})
    history = replace(
        policy.history,
        learner=LEARNER,
        context=list(tree.columns),
        weights={"rules": 1.0},
        default_experts=False,
        refitted=False,
    )
    kept = [name for name in policy.probe.columns if name in ("position", "candidates", *tree.needs.keys)]
    return kind(
        frozen, policy.actions, policy.candidates, policy.lists, trainer, history, policy.probe[kept], policy.slots
    )


def _alone(judged: Evaluation) -> Evaluation:
    """The rules' own verdict, for their file."""
    found = judged[RULES]
    picked = Best(RULES, [], found.lift.value, found.relative_lift.value if found.relative_lift else None)
    return replace(judged, policies=[found], picked=picked, segments=[])


def _rule_of(tree: RuleTree, batch: Batch) -> pl.Series:
    return pl.Series(tree.leaves(batch))


def _judged_rules(tree: RuleTree, reach: Reach, judged: Evaluation) -> list[JudgedRule]:
    rules = list(map(JudgedRule, in_words(tree), tree.actions, reach.shares.tolist(), strict=True))
    for part in judged.segments:
        number, found = int(str(part.segment)), part.policies[0]
        figures = part.rows, found.value, part.logged.value, found.lift, found.relative_lift, found.verdict
        rules[number] = JudgedRule(rules[number].when, rules[number].action, rules[number].share, *figures)
    return sorted(rules, key=lambda rule: -rule.share)


def _is_clearly_better(found: PolicyResult, sign: float) -> bool:
    """Being judged on its own rows costs the policy its verdict, which the result says, but not this comparison."""
    is_sound = all(reason.startswith(OWN_ROWS) for reason in found.reasons)
    return found.verdict == "better" or (is_sound and min(sign * found.lift.low, sign * found.lift.high) > 0)


def _notes(policy: Trained, log: Log, spellings: dict[str, Spelling], left_out: list[str]) -> list[str]:
    notes = []
    if policy.constraints.caps_traffic:
        notes.append(
            "The rules keep the policy's bans, but not its limits on shares or change: each gives all of its traffic to"
            " one action. Check their shares before you serve them."
        )
    if left_out:
        notes.append(
            f"No rule tests {listed(left_out)}, since databases have no common way to read lists, vectors or times."
            " To use what is in one, add it to the log as a plain column, such as the hour, and train again."
        )
    if dressed := [name for name, each in spellings.items() if each.is_number and (each.sign or "," in each.decimal)]:
        notes.append(
            f"The log writes {listed(dressed)} with a currency, a percent sign or a decimal comma. The SQL needs plain"
            " numbers there, with 5% as 0.05."
        )
    if log.roles.candidates:
        notes.append(
            "Each rule names its first choice. Where that is not among a row's candidates, the saved rules take the"
            " next best, and the lifts count that. The SQL gives only the first choice."
        )
    if policy.slots:
        notes.append(
            "Each rule names its first choice for a slot. Where a slot above has taken that, the saved rules take the"
            " next best, and the lifts count that. The SQL gives only the first choice, so it may repeat an action."
        )
    if policy.explore:
        notes.append(
            f"The policy spreads {policy.explore * 100:g}% of its traffic evenly. The rules do not explore, so they are"
            " compared with the policy without that."
        )
    return notes
