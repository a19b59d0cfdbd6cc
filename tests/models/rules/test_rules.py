"""The search, on gains that have no noise; the rules' wording; and what a tree from a file must satisfy."""

import numpy as np
import polars as pl
import pytest

import replay
from benchmarks.rules import ACTIONS, CONTEXT, TreeWorld
from replay.logs.batch import Batch
from replay.logs.cells.spelling import Spelling
from replay.models.encoding import Inputs
from replay.models.rules.conditions import Between, OneOf
from replay.models.rules.fitting import fit_rules
from replay.models.rules.gains import Gains
from replay.models.rules.tree import Branch, RuleTree
from replay.models.rules.wording import in_words

RNG = np.random.default_rng(0)
X, Y = RNG.random((2, 4000))


def fitted(contexts, table, **options):
    """The rules for those gains, and each row's action by its number."""
    actions = np.arange(len(contexts)) % table.shape[1]
    log = replay.scan(contexts.with_columns(action=actions, propensity=0.2, click=0), context=contexts.columns)
    inputs = Inputs.of(log)
    rows = Batch.concat(list(log.map(lambda batch: batch, inputs.needs)))
    gains = Gains.of(rows, lambda batch: batch.choices.best(table), lambda batch: table)
    tree = fit_rules(gains, inputs.kinds.items(), **options)
    return tree, tree.scores(rows).argmax(axis=1)


def one_hot(best):
    return np.eye(best.max() + 1)[best]


@pytest.mark.parametrize("seed", range(200, 203))
def test_a_tree_of_five_leaves_is_recovered(seed):
    world = TreeWorld.random(seed, 0, 1)
    contexts = world.log(3000, seed).select(CONTEXT)
    best = ACTIONS.searchsorted(world.best_actions(contexts))
    tree, chosen = fitted(contexts, one_hot(best), tries=(3, 2))
    assert len(tree.routes) == 5
    assert np.mean(chosen == best) > 0.998


def test_a_first_split_that_gains_nothing_is_found():
    best = ((X < 0.5) ^ (Y < 0.5)).astype(int)
    tree, chosen = fitted(pl.DataFrame({"noise": RNG.random(4000), "x": X, "y": Y}), one_hot(best))
    assert len(tree.routes) == 4
    assert (chosen == best).all()


def test_thresholds_are_round_and_lie_off_the_cells():
    tree, _ = fitted(pl.DataFrame({"x": X * 1000}), np.column_stack([X, np.full(4000, 0.3013)]))
    assert tree.root.condition == Between("x", high=300)
    tree, _ = fitted(pl.DataFrame({"x": X.round(1)}), one_hot((X.round(1) < 0.3).astype(int)))
    assert tree.root.condition == Between("x", high=0.25)


def test_missing_values_go_to_the_side_that_suits_them():
    contexts = pl.DataFrame({"x": np.where(Y < 0.2, np.nan, X)})
    low, _ = fitted(contexts, one_hot(((Y < 0.2) | (X < 0.5)).astype(int)))
    high, _ = fitted(contexts, one_hot(((Y < 0.2) | (X >= 0.5)).astype(int)))
    assert in_words(low) == ["x is at least 0.5", "x is under 0.5 (or missing)"]
    assert in_words(high) == ["x is under 0.5", "x is at least 0.5 (or missing)"]


def test_there_are_no_more_rules_than_are_asked_for_or_pay():
    contexts, steps = pl.DataFrame({"x": X}), one_hot((X * 6).astype(int))
    assert [len(fitted(contexts, steps, most=most)[0].routes) for most in (1, 3, 8)] == [1, 3, 6]
    close_call = np.column_stack([X > 0.5, X <= 0.5, (X > 0.5) * (1 + 1e-3 * np.sign(Y - 0.5))])
    assert len(fitted(contexts.with_columns(y=Y), close_call)[0].routes) == 2


def test_the_few_columns_that_matter_are_found_among_many():
    contexts = pl.DataFrame(RNG.random((4000, 80)))
    best = (contexts["column_70"] < 0.5).to_numpy() * (1 + (contexts["column_41"] < 0.3).to_numpy())
    assert set(fitted(contexts, one_hot(best))[0].columns) == {"column_70", "column_41"}


def tree_of(root, leaves, **changes):
    columns = {"age": Spelling("whole"), "price": Spelling("number", sign="$"), "city": Spelling("label")}
    fields = {"columns": columns, "root": root, "ids": pl.Series(["a"]), "table": np.zeros((leaves, 1)), "gaps": []}
    return RuleTree(**fields | changes)


def test_conditions_on_one_column_are_worded_as_one():
    young = Branch(Between("age", high=18), None, Branch(Between("price", high=12_000), None, None))
    cities = Branch(OneOf("city", ("", "New York", "missing")), None, Branch(OneOf("city", ("Oslo",)), None, None))
    assert in_words(tree_of(Branch(Between("age", high=30), young, cities), 6)) == [
        "age is under 18",
        "age is 18 to 29 and price is under $12,000",
        "age is 18 to 29 and price is at least $12,000",
        'age is at least 30 and city is "New York", "missing" or missing',
        "age is at least 30 and city is Oslo",
        'age is at least 30 and city is other than "New York", Oslo, "missing" or missing',
    ]


def doubled(times):
    """A file could name one branch twice at each level."""
    return None if not times else Branch(Between("age", high=1), below := doubled(times - 1), below)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tree_of(None, 2),
        lambda: tree_of(None, 1, table=np.array([[np.nan]])),
        lambda: tree_of(None, 1, ids=pl.Series(["a", "a"]), table=np.zeros((1, 2))),
        lambda: tree_of(Branch(Between("height", high=1), None, None), 2),
        lambda: tree_of(doubled(60), 65),
        lambda: Between("age", high=np.nan),
        lambda: OneOf("city", ()),
    ],
)
def test_a_tree_that_makes_no_sense_is_refused(make):
    with pytest.raises(ValueError, match="rule"):
        make()
