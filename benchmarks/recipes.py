"""What a data scientist would write by hand. Each recipe gives a score for every ad on the fresh contexts."""

from collections.abc import Callable
from functools import partial

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.public import as_numbers
from benchmarks.worlds import Trial
from replay.arrays import Floats

extra_trees = partial(ExtraTreesClassifier, n_jobs=-1, random_state=0)
logistic = partial(LogisticRegression, max_iter=1000)
lightgbm = partial(LGBMClassifier, verbose=-1, random_state=0)


def greedy(scores: Floats) -> Floats:
    return np.eye(scores.shape[1])[scores.argmax(axis=1)]


def for_each_ad(make: Callable, trial: Trial) -> Floats:
    """A model of the click, on the rows where that ad was shown."""
    seen, fresh = as_numbers(trial.log.select(trial.fresh.columns), trial.fresh)
    click, scores = trial.log["click"].to_numpy(), np.zeros(trial.truth.shape)
    for ad in range(scores.shape[1]):
        rows = (trial.log["action"] == ad + 1).to_numpy()
        if np.ptp(click[rows]):
            scores[:, ad] = make().fit(seen[rows], click[rows]).predict_proba(fresh)[:, 1]
    return scores


def of_the_ad(make: Callable, trial: Trial) -> Floats:
    """A classifier of the ad, on the clicked rows weighted by 1 / propensity."""
    clicked = trial.log.filter(click=1)
    seen, fresh = as_numbers(clicked.select(trial.fresh.columns), trial.fresh)
    weight, scores = 1 / clicked["propensity"].to_numpy(), np.zeros(trial.truth.shape)
    model = make().fit(seen, clicked["action"].to_numpy() - 1, sample_weight=weight / weight.mean())
    scores[:, model.classes_] = model.predict_proba(fresh)
    return scores


def popularity(trial: Trial) -> Floats:
    """Each candidate's click rate, smoothed towards the mean."""
    ads, click = trial.log["action"].to_numpy(), trial.log["click"].to_numpy()
    rates = (np.bincount(ads, click) + 10 * click.mean()) / (np.bincount(ads) + 10)
    return rates[np.array(trial.fresh["candidates"].to_list())]


RECIPES = {
    "ExtraTrees for each ad": partial(for_each_ad, extra_trees),
    "logistic for each ad": partial(for_each_ad, logistic),
    "LightGBM for each ad": partial(for_each_ad, lightgbm),
    "ExtraTrees of the ad": partial(of_the_ad, extra_trees),
    "logistic of the ad": partial(of_the_ad, logistic),
}
