"""What to log while exploring, and the command that then judges it."""

import shlex

from replay.errors import listed
from replay.logs.log import Log
from replay.logs.roles import is_conventional

PICK, CHANCE, CANDIDATE = "production_pick", "production_prob", "candidate_prob"


def fields_to_log(log: Log, explores: bool, spec: str | None) -> dict[str, str]:
    """By name. `spec` is None for a policy that no command line can name."""
    roles = log.roles
    context = f", such as {', '.join(roles.context[:4])}" * bool(roles.context)
    count = "K" if roles.candidates else f"{len(log.actions()):,}"
    propensity = f"(1 - explore) × {CHANCE} + explore / {count}"
    production = CHANCE, "The chance that production alone gave the action that was shown."
    if not explores:
        propensity = f"explore / {count}, plus 1 - explore if it is {PICK}"
        production = PICK, "What production would have shown, also on the rows that explore."
    fields = [
        (roles.id or "request_id", "The event's id, to join outcomes and find repeats."),
        (roles.time or "time", "When the action was chosen."),
        (roles.cluster or "user_id", "Who it was for, if users return."),
        ("the context", f"All that either policy reads, as it was before the action{context}."),
        (roles.candidates, "The K actions that were on offer."),
        production,
        (None if spec else CANDIDATE, "The chance that the candidate gives the action that was shown."),
        (roles.action, "The action that was shown."),
        (roles.propensity_column or "propensity", f"The chance that it had, unrounded: {propensity}."),
        (listed(log.formulas["reward"].columns.values()), "The outcome, on every row, also where nothing happened."),
        (roles.weight, "One over the row's sampling rate. The sizes are for rows that are sampled as today's are."),
    ]
    return {name: meaning for name, meaning in fields if name}


def later_command(log: Log, explores: bool, spec: str | None, confidence: float) -> str:
    roles = log.roles
    production = f"prob:{CHANCE}" if explores else f"choice:{PICK}"
    words = ["replay", "evaluate", "NEW_LOG", "--policy", f"candidate={spec or f'prob:{CANDIDATE}'}"]
    words += ["--policy", f"production={production}", "--baseline-policy", "production"]
    outcome = "reward" if roles.higher_is_better else "loss"
    columns = {"action": roles.action, "propensity": roles.propensity_column, outcome: roles.outcome}
    flags = {role: name for role, name in columns.items() if name and not is_conventional(name, [role])}
    given = {
        "context": ",".join(name for name in roles.context if name != roles.slot),
        "categorical": ",".join(log.categorical),
        "candidates": roles.candidates,
        "candidate-features": roles.candidate_features,
        "action-features": log.action_features is not None and "FILE",
        "slot": roles.slot,
        "weight": roles.weight,
        "cluster": roles.cluster,
        "confidence": confidence != 0.95 and f"{confidence:g}",
    }
    flags |= {flag: value for flag, value in given.items() if isinstance(value, str) and value}
    return shlex.join(words + [word for flag, value in flags.items() for word in (f"--{flag}", value)])
