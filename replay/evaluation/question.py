"""What is asked of the policies beside the main outcome: further metrics, their ratios, and guardrails."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import polars as pl

from replay.arrays import Floats
from replay.errors import ReplayError
from replay.estimators.moments import Rewards
from replay.estimators.outcomes import Outcomes
from replay.evaluation.guardrails import Guardrail
from replay.logs.batch import Batch
from replay.logs.events.metrics import with_metrics
from replay.logs.formula import Outcome, title_of
from replay.logs.log import Log
from replay.logs.roles import spelled_in

type Named[T] = T | Sequence[T] | Mapping[str, T]  # Text may be NAME=EXPR.
type Quotient = str | tuple[Outcome, Outcome]
MAIN = ""  # The main outcome's key, which no metric can have.
HEAD_ROWS = 100_000
MAX_METRICS = 100


@dataclass(frozen=True)
class Ratio:
    top: str
    bottom: str
    guess: float = 0.0  # About production's.


@dataclass(frozen=True)
class Question:
    confidence: float = 0.95
    outcome: str = ""
    sign: float = 1.0  # It turns a reward back into that outcome.
    metrics: tuple[str, ...] = ()
    ratios: dict[str, Ratio] = field(default_factory=dict)
    guardrails: tuple[Guardrail, ...] = ()
    watched: tuple[str, ...] = ()  # The metrics that are mostly nothing, where a late outcome would look like none.

    def outcomes(self, batch: Batch) -> dict[str, Floats]:
        """The main one as a reward, and the others in their own sign. A ratio has its surplus under its name."""
        surpluses = {
            name: self._values(batch, each.top) - each.guess * self._values(batch, each.bottom)
            for name, each in self.ratios.items()
        }
        return {MAIN: batch.reward} | {name: self._values(batch, name) for name in self._plain} | surpluses

    @property
    def _plain(self) -> list[str]:
        return list(dict.fromkeys([*self.metrics, *(each.bottom for each in self.ratios.values())]))

    def _values(self, batch: Batch, name: str) -> Floats:
        return self.sign * batch.reward + 0.0 if name == self.outcome else batch.metric(name)

    def settled(self, log: Log) -> Question:
        """With what the log's head shows of the metrics. A poor guess at a ratio only widens its intervals."""
        names = [*self._plain, *(each.top for each in self.ratios.values())]
        if not names:
            return self

        def shapes(batch: Batch) -> np.ndarray:
            return np.array([Outcomes.of(Rewards.of(self._values(batch, name), batch.weight)) for name in names])

        head = dict(zip(names, log.head(HEAD_ROWS).without_propensities.fold(shapes)[0], strict=True))
        means = {name: each.logged.mean for name, each in head.items()}
        ratios = {
            name: replace(each, guess=means[each.top] / means[each.bottom] if means[each.bottom] else 0.0)
            for name, each in self.ratios.items()
        }
        watched = tuple(name for name in self._plain if head[name].one_sided or not head[name].variance)
        return replace(self, ratios=ratios, watched=watched)


def asked(
    log: Log,
    confidence: float,
    metrics: Named[Outcome] | None = None,
    ratios: Named[Quotient] | None = None,
    guardrails: str | Iterable[str] | None = None,
) -> tuple[Log, Question]:
    """The log with the further outcomes in its batches, and the question about them."""
    outcome, rules = str(log.roles.outcome), [guardrails] if isinstance(guardrails, str) else guardrails or ()
    shown = cast(dict[str, Outcome], _by_name(metrics, "metric", log))
    quotients = _by_name(ratios, "ratio", log)
    if twice := [name for name in quotients if name in (*shown, outcome)]:
        raise ReplayError(f"{twice[0]!r} names both a ratio and a metric or the outcome. Give them different names.")
    if outcome in shown and title_of(shown[outcome], log.columns) != outcome:
        raise ReplayError(f"{outcome!r} is the main outcome's name. Give that metric another.")
    read = dict(shown)

    def known(given: Outcome) -> str:
        """The name under which it is read: a metric's, or its own."""
        name = isinstance(given, str) and spelled_in(given.strip(), {outcome, *read, *quotients})
        name = name or title_of(given.strip() if isinstance(given, str) else given, log.columns)
        if name not in (outcome, *read, *quotients):
            read[name] = given.strip() if isinstance(given, str) else given
        return name

    parts = {name: _parts(name, each) for name, each in quotients.items()}
    divided = {name: Ratio(known(top), known(bottom)) for name, (top, bottom) in parts.items()}
    if nested := [name for name, each in divided.items() if {each.top, each.bottom} & divided.keys()]:
        raise ReplayError(f"The ratio {nested[0]!r} is made of a ratio. Make it of two metrics or columns.")
    limits = tuple(replace(each, metric=known(each.metric)) for each in map(Guardrail.parse, rules))
    guarded = (each.metric for each in limits if each.metric not in (outcome, *divided))
    sign, names = 1.0 if log.roles.higher_is_better else -1.0, tuple(dict.fromkeys([*shown, *guarded]))
    if len(names) + len(divided) > MAX_METRICS:
        raise ReplayError(f"{len(names) + len(divided):,} metrics were asked for; the limit is {MAX_METRICS}.")
    read.pop(outcome, None)
    log = with_metrics(log, read) if read else log
    return log, Question(float(confidence), outcome, sign, names, divided, limits).settled(log)


def _by_name(given: object, what: str, log: Log) -> dict[str, object]:
    if given is None or isinstance(given, Mapping):
        pairs = [(str(name).strip(), each) for name, each in (given or {}).items()]
    else:
        pairs = [_labelled(each, log) for each in (given if isinstance(given, list | tuple) else [given])]
    for number, (name, _) in enumerate(pairs):
        if not name or name in dict(pairs[:number]):
            raise ReplayError(f"Each {what} needs a name of its own, unlike {name!r}. Write NAME=EXPR.")
    return dict(pairs)


def _labelled(given: object, log: Log) -> tuple[str, Outcome]:
    if not isinstance(given, str | pl.Expr):
        raise ReplayError(f"{given!r:.60} needs a name. Give a dict, or text such as cpc=cost/click.")
    if isinstance(given, str) and (found := re.fullmatch(r"""([^=<>!()'"]+)=(?!=)(.+)""", given)):
        return found[1].strip(), found[2].strip()
    return title_of(given, log.columns), given


def _parts(name: str, given: object) -> tuple[Outcome, Outcome]:
    """Text is parted at the one slash that stands outside all brackets and quotes."""
    if isinstance(given, tuple | list) and len(given) == 2:
        return given[0], given[1]
    if isinstance(given, str):
        masked = re.sub(r"""'[^']*'|"[^"]*\"""", lambda found: "_" * len(found[0]), given)
        while (bare := re.sub(r"\([^()]*\)", lambda found: "_" * len(found[0]), masked)) != masked:
            masked = bare
        top, *rest = masked.split("/")
        if len(rest) == 1 and top.strip() and rest[0].strip() and not re.search(r"[\w.]\s*[-+]|/.*\*", masked):
            return given[: len(top)], given[len(top) + 1 :]
    raise ReplayError(
        f"The ratio {name!r} must be A/B, the mean of A over the mean of B, as in cpc=cost/click. Put a sum in"
        " brackets, as in (revenue - cost)/cost, and a name with a dash in double quotes."
    )
