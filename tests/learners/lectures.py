"""The textbook algorithms, transcribed a row at a time with no thought for speed. Ours must match them."""

import numpy as np


def hedge(cumulative_loss, rate):
    weights = np.exp(-rate * (cumulative_loss - cumulative_loss.min()))
    return weights / weights.sum()


def exp4_on_a_log(advice, loss, propensity, rate):
    """`advice` is each expert's probability of the logged action. Returns the last weights and the mean loss."""
    cumulative, total = np.zeros(advice.shape[1]), 0.0
    for pi, l, mu in zip(advice, loss, propensity, strict=True):  # noqa: E741
        total += hedge(cumulative, rate) @ pi * l / mu
        cumulative += pi * l / mu
    return hedge(cumulative, rate), total / len(loss)


def s_exp3_on_a_log(cells, actions, loss, propensity, rate, shape):
    cumulative = np.zeros(shape)
    for s, a, l, mu in zip(cells, actions, loss, propensity, strict=True):  # noqa: E741
        cumulative[s, a] += l / mu
    return np.array([hedge(row, rate) for row in cumulative])


def exp4_live(advice, losses, actions, rate_at):
    """The distribution over actions in each round, given the actions that were drawn. `advice` is (T, N, M)."""
    cumulative, played = np.zeros(advice.shape[2]), []
    for t, (pi, loss, a) in enumerate(zip(advice, losses, actions, strict=True), start=1):
        p = pi @ hedge(cumulative, rate_at(t))
        cumulative += pi[a] * loss[a] / p[a]
        played.append(p)
    return np.array(played)


def adahedge(losses):
    """De Rooij, van Erven, Grünwald and Koolen (2014), on a (T, M) table of losses. Returns the last weights."""
    experts = losses.shape[1]
    cumulative, gap = np.zeros(experts), 0.0

    def mix(rate):
        low = cumulative.min()
        weights = np.exp(-rate * (cumulative - low)) if rate < np.inf else (cumulative == low) * 1.0
        return weights / weights.sum(), low - np.log(weights.mean()) / rate

    for loss in losses:
        rate = np.log(experts) / gap if gap else np.inf
        weights, before = mix(rate)
        cumulative = cumulative + loss
        gap += max(0.0, weights @ loss - (mix(rate)[1] - before))
    return mix(np.log(experts) / gap)[0]


def onto_simplex(x):
    ordered = np.sort(x)[::-1]
    cuts = (ordered.cumsum() - 1) / np.arange(1, len(x) + 1)
    return np.maximum(x - cuts[ordered > cuts][-1], 0)


def epsilon_greedy_live(losses, actions, rate, epsilon):
    n = losses.shape[1]
    x, played = np.full(n, 1 / n), []
    for loss, a in zip(losses, actions, strict=True):
        p = (1 - epsilon) * x + epsilon / n
        x = onto_simplex(x - rate * np.eye(n)[a] * loss[a] / p[a])
        played.append(p)
    return np.array(played)
