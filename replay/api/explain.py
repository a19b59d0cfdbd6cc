"""`replay.explain`."""

from collections.abc import Iterable
from numbers import Integral

from replay.api.learned import LearnedPolicy, not_trained
from replay.api.specs import files_in, opened
from replay.errors import ReplayError
from replay.evaluation.options import check_interval
from replay.evaluation.question import asked
from replay.explaining.job import explain_policy
from replay.explaining.result import Explanation
from replay.files import PathName, check_output
from replay.logs.log import Log, checked_log
from replay.models.rules.fitting import USUAL_RULES
from replay.models.rules.tree import MAX_RULES
from replay.policies.base import Policy
from replay.training.trained import Trained


def explain(
    policy: LearnedPolicy | PathName,
    log: Log,
    *,
    rules: int = USUAL_RULES,
    output: PathName | None = None,
    confidence: float = 0.95,
    trust: str | Iterable[str] = (),
    seed: int = 0,
) -> Explanation[LearnedPolicy]:
    """Say which columns matter to a policy and who gets what, as a few rules that are a policy in their own right.

    Args:
        policy: A trained policy, or its file.
        log: From `replay.scan`. It needs no context, since the policy knows its own.
        rules: The most rules to give. There are fewer where more would add next to nothing.
        output: Where to save the rules, as `result.policy.save` does. `result.sql` has them as an SQL CASE.
        confidence: The intervals' level.
        trust: As in `replay.load`.
        seed: For the rows that are fitted on, and for shuffling.
    """
    if not isinstance(rules, Integral) or not 1 <= rules <= MAX_RULES:
        raise ReplayError(f"--rules is {rules!r}, but must be a whole number from 1 to {MAX_RULES}, such as 8.")
    check_interval(confidence, "beta", None)
    if not isinstance(trained := opened(policy, trust), Trained):
        raise not_trained(policy)
    log = checked_log(log).renumbered()
    if log.roles.continuous or not isinstance(trained.frozen, Policy):
        raise ReplayError("Rules choose among actions, and here the action is an amount. `replay show` gives it.")
    inputs = [*log.paths, *files_in(policy)]
    if output is not None:
        check_output(output, inputs)
    log, question = asked(log, confidence)
    result = explain_policy(LearnedPolicy, trained, log, int(rules), question, seed)
    vars(result.policy)["inputs"] = inputs
    if output is not None:
        result.policy.save(output)
    return result.having_read(*inputs)
