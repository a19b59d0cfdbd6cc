"""Offline log replay for contextual bandits.

Names are imported on first use, so that a job pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "ReplayError": "errors",
    "Exp4": "learners",
    "SExp3": "learners",
    "Exp3": "learners",
    "Exp3Experts": "learners",
    "EpsilonGreedy": "learners",
    "Monster": "learners",
    "Fkm": "learners",
    "Box": "learners.domains",
    "Ball": "learners.domains",
    "Live": "agents.live",
    "Smoothed": "policies.continuous",
    "simulate": "simulation.simulate",
    "Stochastic": "simulation.sequences",
    "Drifting": "simulation.sequences",
    "Adversarial": "simulation.sequences",
    "Classification": "simulation.tables",
    "Convex": "simulation.convex",
    "FloorPrice": "simulation.floors",
    "scan": "logs.scan",
    "evaluate": "evaluation",
    "Evaluation": "evaluation",
    "audit": "auditing.job",
    "Audit": "auditing.result",
    "Log": "logs.log",
    "Policy": "policies.base",
    "Uniform": "policies.fixed",
    "Always": "policies.fixed",
    "Greedy": "policies.adapters",
    "AdClicks": "simulation.ads",
    "generate": "simulation.generation",
    "demo": "simulation.demonstration",
    "train": "training.job",
    "load": "policies.storage",
    "predict": "policies.prediction",
    "LearnedPolicy": "policies.learned",
    "ActionClassifier": "experts.catalogue",
    "convert": "api.conversion",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'replay' has no attribute {name!r}")
    return getattr(import_module(f"replay.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
