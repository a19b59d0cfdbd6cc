"""What live play needs in place of a log."""

import numpy as np
import polars as pl

from replay.arrays import Floats, Ints
from replay.logs.batch import Batch, Contexts
from replay.logs.formats import Data, open_sources
from replay.logs.log import Log
from replay.logs.roles import Roles


def contexts_log(contexts: Data, ids: pl.Series) -> Log:
    """A table of contexts alone, against which experts are checked and encoders fitted."""
    blank = isinstance(contexts, pl.DataFrame) and not contexts.width
    # Twice over, because a label that is seen only once is taken for an id and forgotten.
    sources = 2 * tuple(open_sources(pl.DataFrame({"round": [0]}) if blank else contexts, None))
    return Log(sources, Roles(context=() if blank else tuple(sources[0].schema)), ids)


def played(contexts: Contexts, column: Ints, probability: Floats, loss: Floats) -> Batch:
    """Live rounds as rows of a log."""
    action = contexts.choices.ids.gather(contexts.choices.codes[np.arange(len(column)), column])
    rows = contexts.with_columns(action=action, propensity=probability, reward=0.0 - loss)
    return Batch(rows.frame, rows.actions)
