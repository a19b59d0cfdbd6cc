"""Propensities for a log that has none. The model is imported only for such a log."""

from dataclasses import replace

from replay.logs.log import Log


def with_propensities(log: Log, seed: int) -> Log:
    """The log, with a model of its logger if it was scanned with `propensity="estimate"`."""
    if log.roles.propensity != "estimate" or log.propensity_model:
        return log
    from replay.models.propensity import logger_of

    return replace(log, propensity_model=logger_of(log, seed))
