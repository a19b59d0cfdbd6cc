"""Whether a log's propensities are of the kind that they are taken for.

A row's inverse propensity is on average the number of actions that could have stood there: all those on offer if
it is marginal, and only those that no slot above has taken if it is conditional. Each action is counted here by its
share of the log, which steadies the mean and widens the gap between the two.
"""

import numpy as np
import polars as pl

from replay.arrays import Flags, Floats
from replay.checks.findings import Finding
from replay.logs.batch import Batch
from replay.logs.cells.ids import as_ids
from replay.logs.log import Log
from replay.logs.needs import CHOICES
from replay.logs.page_facts import HEAD_ROWS, PageFacts
from replay.logs.roles import CONDITIONAL, MARGINAL, OF_PAGE

CHECK = "kind of propensity"
CLEAR = 4.0  # In standard errors.
SEEMS = {
    MARGINAL: "each slot's chance whatever the other slots show",
    CONDITIONAL: "each slot's chance given the slots above it",
    OF_PAGE: "the chance of the whole page",
}


def untaken(batch: Batch) -> Flags:
    """Rows × choices: those on offer that no slot above has shown."""
    left = batch.choices.offered.copy()
    for lower, upper in batch.pages.pairs() if batch.pages else ():
        if batch.choices.fixed:
            left[lower, batch.code[upper]] = False
        else:
            left[lower] &= batch.choices.codes[lower] != batch.code[upper, None]
    left[np.arange(len(batch)), batch.chosen] = True
    return left


def check_kind(log: Log) -> Finding | None:
    """On the log's head."""
    if not log.roles.propensity_column or not (facts := PageFacts.of(log)):
        return None
    head, taken = log.head(HEAD_ROWS).without_propensities, log.roles.logged_kind
    rows = Batch.concat(list(head.map(lambda batch: batch, facts.slots.needs | CHOICES)))
    is_one_number = rows.pages is not None and np.mean(rows.propensity == rows.propensity[rows.pages.tops]) > 0.99
    seems = _kind_of(rows, facts, taken, is_one_number)
    if seems == taken:
        return None
    message = f"The propensities look like {SEEMS[seems]}, but are taken for {SEEMS[taken]}."
    return Finding(CHECK, "alarm", message, f"If they are, say --slot-propensity {seems}.")


def _kind_of(rows: Batch, facts: PageFacts, taken: str, is_one_number: bool) -> str:
    places = facts.slots.of(rows)
    shown = pl.DataFrame({"id": as_ids(rows.action), "place": places, "events": rows.events})
    shares = shown.group_by("id").agg(pl.sum("events")).sort("id")
    counted, offered, left = np.hstack([_counted(piece, shares, facts, shown) for piece in rows.pieces()])
    lower = (rows.pages.depths if rows.pages else places) > 0

    def gap(due: Floats, among: Flags) -> tuple[float, float]:
        """As a share of what is due, and its standard error."""
        terms, total = (rows.events * (counted - due))[among], max(float((rows.events * due)[among].sum()), 1e-300)
        return float(terms.sum()) / total, float(np.sqrt(np.square(terms).sum())) / total

    if is_one_number and rows.pages:
        excess, error = gap(offered, ~lower & (rows.pages.lengths > 1))
        return OF_PAGE if taken == OF_PAGE or excess > max(0.5, 2 * error) else taken
    if taken == OF_PAGE:
        return MARGINAL if abs(gap(offered, lower)[0]) < abs(gap(left, lower)[0]) else CONDITIONAL
    if facts.repeats or not facts.shares_actions:
        return taken
    # Actions with no real chance lower the mean in the top slot too, where the two kinds agree.
    top, top_error = gap(offered, ~lower)
    other = CONDITIONAL if taken == MARGINAL else MARGINAL
    gaps = {MARGINAL: gap(offered, lower), CONDITIONAL: gap(left, lower)}
    (own, error), (rival, _) = gaps[taken], gaps[other]
    return other if abs(own - top) > max(CLEAR * np.hypot(error, top_error), 3 * abs(rival - top)) else taken


def _counted(rows: Batch, shares: pl.DataFrame, facts: PageFacts, shown: pl.DataFrame) -> Floats:
    """For each row: what it counts for, and what that averages if its propensity is marginal, or conditional."""
    choices = rows.choices
    worth = np.append(shares["events"].to_numpy(), 0.0)[choices.codes_in(shares["id"])]
    offered = worth.sum(axis=1)
    if rows.pages:
        left = np.einsum("ij,ij->i", worth, untaken(rows))
    else:  # What stood above is not known, so it is taken to be what usually does.
        usual = shown.join(shares, on="id").group_by("place").agg(pl.mean("events_right"))
        by_place = np.bincount(usual["place"], usual["events_right"], len(facts.slots))
        left = offered - (by_place.cumsum() - by_place)[facts.slots.of(rows)]
    return np.array([rows.at_logged(worth) / rows.propensity, offered, left])
