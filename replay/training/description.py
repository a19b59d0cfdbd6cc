"""What is inside a trained policy."""

from replay.arrays import Json
from replay.errors import listed
from replay.evaluation.metric_view import STATES
from replay.render.document import Document, Notes, Table, Tone
from replay.render.figures import Figures
from replay.training.trained import Trained

TONES: dict[str, Tone] = {"better": "good", "worse": "bad"}
REFITTED = (
    "The policy was then trained again on all the rows, the held-out ones included. So the verdict is on its recipe,"
    " and not on this very policy."
)


def describe_policy(policy: Trained) -> Document:
    history = policy.history
    judged = history.holdout["policies"][0] if history.holdout else None
    verdict = (
        f"On held-out rows its verdict was: {judged['verdict']}." if judged else "No rows were held out for a verdict."
    )
    verdict += f" {REFITTED}" * history.refitted
    if policy.actions is not None:
        actions = f"{len(policy.actions):,}: {listed(policy.actions, 8)}"
    else:
        actions = f"each row's {policy.candidates}" if policy.candidates else "an amount"
    facts = [
        ["outcome", f"{history.outcome} ({'higher' if history.higher_is_better else 'lower'} is better)"],
        ["features", listed(history.context, 30) or "none"],
        ["actions", actions],
        *([["fills a page", f"{policy.slots.column} {listed(policy.slots.labels, 8)}"]] if policy.slots else []),
        ["exploration", f"{policy.explore:g}"],
        *[["limits", str(policy.constraints)]] * bool(policy.constraints),
        *(_held_out(history.holdout) if history.holdout else []),
    ]
    weights = [[name, f"{weight:.3f}"] for name, weight in sorted(history.weights.items(), key=lambda item: -item[1])]
    reasons = Notes("Why there is no verdict", judged["reasons"] if judged else history.leaks)
    return Document(
        "Policy",
        f"A policy learned by {history.learner} from {history.rows:,} rows. {verdict}",
        [Table("", ["", ""], facts, "ll"), Table("Experts", ["expert", "weight"], weights), reasons],
        tone=TONES.get(judged["verdict"], "neutral") if judged else "neutral",
    )


def _held_out(result: Json) -> list[list[str]]:
    logged, judged = result["logged"], result["policies"][0]
    figures, lift = Figures.resolving(logged["high"] - logged["low"], is_rate=False), judged["lift"]
    return [
        ["held-out rows", f"{result['rows']:,}"],
        ["value", f"{figures.value(judged['value'])} ({figures.values(judged['low'], judged['high'])})"],
        ["production", f"{figures.value(logged['value'])} ({figures.values(logged['low'], logged['high'])})"],
        ["lift", f"{figures.lift(lift['value'])} ({figures.lifts(lift['low'], lift['high'])})"],
        *([f"guardrail {each['rule']}", STATES[each["holds"]]] for each in judged.get("guardrails", ())),
    ]
