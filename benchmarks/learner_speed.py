"""Each compiled learner against a loop that does the same a row at a time in NumPy.

    python -m benchmarks.learner_speed [--rows 2000000]

The discrete learners replay a log of 32 actions or experts, in batches, on their default settings. The loops have a
fixed rate, which is less work. Monster's figure leaves out the time spent in its oracle and the oracle's policies.
"""

import argparse
import time

import numpy as np

import replay
from benchmarks.timing import print_table
from replay.learners.protocol import Logged, Observations, Problem

CHOICES, CELLS, RATE = 32, 8, 1e-3
BATCH, LOOP_ROWS = 50_000, 20_000


def softmax(scores):
    weights = np.exp(scores - scores.max())
    return weights / weights.sum()


def exp4_loop(seen, logged):
    losses, total = np.zeros(CHOICES), 0.0
    for advice, estimate in zip(seen.advice, logged.loss / logged.propensity, strict=True):
        total += softmax(-RATE * losses) @ advice * estimate
        losses += advice * estimate


def exp3_experts_loop(seen, logged):
    losses, total, rng = np.zeros(CHOICES), 0.0, np.random.default_rng(0)
    for advice, estimate in zip(seen.advice, logged.loss / logged.propensity, strict=True):
        q = softmax(-RATE * losses)
        total += q @ advice * estimate
        followed = q.cumsum()[:-1].searchsorted(rng.random())
        losses[followed] += advice[followed] * estimate / q[followed]


def exp3_loop(seen, logged):
    losses, total = np.zeros((CELLS, CHOICES)), 0.0
    cells = np.zeros(len(logged.loss), int) if seen.cells is None else seen.cells
    for cell, action, estimate in zip(cells, logged.column, logged.loss / logged.propensity, strict=True):
        total += softmax(-RATE * losses[cell])[action] * estimate
        losses[cell, action] += estimate


def epsilon_greedy_loop(seen, logged):
    x, total, counts = np.full(CHOICES, 1 / CHOICES), 0.0, np.arange(1, CHOICES + 1)
    for action, estimate in zip(logged.column, logged.loss / logged.propensity, strict=True):
        total += (0.9 * x[action] + 0.1 / CHOICES) * estimate
        x[action] -= RATE * estimate
        x = np.maximum(x - ((np.sort(x)[::-1].cumsum() - 1) / counts).max(), 0)


def monster_loop(seen, logged):
    """Its play alone, on four policies, without ever solving for their weights."""
    picks, q, total, past = np.random.default_rng(0).integers(CHOICES, size=(CELLS, 4)), np.full(4, 0.25), 0.0, []
    for features, action, estimate in zip(seen.features, logged.column, logged.loss / logged.propensity, strict=True):
        p = (1 - CHOICES * 0.001) * np.bincount(picks[features[0]], q, CHOICES) + 0.001
        total += p[action] * estimate
        past.append((features, action, estimate))


def fkm_loop(rows):
    x, rng, best = np.zeros(2), np.random.default_rng(0), np.array([0.4, -0.4])
    for _ in range(rows):
        u = rng.normal(size=2)
        u /= np.linalg.norm(u)
        x -= RATE * 2 / 0.1 * (rng.random() < np.linalg.norm(x + 0.1 * u - best) / 1.6) * u
        x *= 0.9 / max(np.linalg.norm(x), 0.9)


def fkm_ours(rows):
    world, rng = replay.Convex(), np.random.default_rng(0)
    state = replay.Fkm(world.domain).start(Problem(mode="live"))
    for start in range(0, rows, BATCH):
        state.play(world.loss, world.draw(BATCH, rng), state.directions(start, BATCH))


class Oracle:
    """The best action for each cell, exactly. It counts its own time."""

    seconds = 0.0

    def best(self, features, codes, rewards):
        started, totals = time.perf_counter(), np.zeros((CELLS, CHOICES))
        np.add.at(totals, features[:, 0], rewards)
        table = np.eye(CHOICES)[totals.argmax(axis=1)]
        Oracle.seconds += time.perf_counter() - started

        def policy(features, codes):
            started = time.perf_counter()
            chosen = table[features[:, 0]]
            Oracle.seconds += time.perf_counter() - started
            return chosen

        return policy


def batch_of(rows, sees, clicks):
    rng = np.random.default_rng(0)
    codes, cells = np.tile(np.arange(CHOICES, dtype=np.int32), (rows, 1)), rng.integers(CELLS, size=rows)
    parts = {
        "advice": {"advice": rng.random((rows, CHOICES)) * 2 / CHOICES},
        "actions": {"codes": codes},
        "cells": {"codes": codes, "cells": cells},
        "features": {"codes": codes, "features": cells[:, None]},
    }
    loss = -1.0 * (rng.random(rows) < 0.02) if clicks else rng.random(rows)
    logged = Logged(rng.integers(CHOICES, size=rows), loss, np.full(rows, 1 / CHOICES), np.ones(rows))
    return Observations(**parts[sees]), logged


def rows_a_second(work, rows):
    def once():
        Oracle.seconds, started = 0.0, time.perf_counter()
        work()
        return time.perf_counter() - started - Oracle.seconds

    return rows / min(once() for _ in range(3))  # The first run may compile.


def compare(learner, loop, clicks, rows):
    batch, few = batch_of(BATCH, learner.sees, clicks), batch_of(LOOP_ROWS, learner.sees, clicks)

    def ours():
        state = learner.start(Problem(actions=CHOICES, experts=CHOICES, usual_loss=0.0 if clicks else 0.5))
        for _ in range(rows // BATCH):
            state.replay(*batch)

    return rows_a_second(ours, rows), rows_a_second(lambda: loop(*few), LOOP_ROWS)


def line(name, losses, ours, loop):
    return name, losses, f"{ours:,.0f}", f"{loop:,.0f}", f"{ours / loop:,.{0 if ours > 10 * loop else 1}f}x"


def lines(rows):
    for learner, loop in [
        (replay.Exp4(), exp4_loop),
        (replay.Exp3Experts(), exp3_experts_loop),
        (replay.Exp3(), exp3_loop),
        (replay.SExp3(), exp3_loop),
        (replay.EpsilonGreedy(), epsilon_greedy_loop),
        (replay.Monster(Oracle()), monster_loop),
    ]:
        for losses in ("2% clicks", "dense"):
            yield line(learner.name, losses, *compare(learner, loop, losses != "dense", rows))
    ours, loop = rows_a_second(lambda: fkm_ours(rows), rows), rows_a_second(lambda: fkm_loop(LOOP_ROWS), LOOP_ROWS)
    yield line("fkm", "dense, live", ours, loop)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=2_000_000)
    rows = max(parser.parse_args().rows // BATCH, 1) * BATCH
    print_table(["Learner", "Losses", "Rows a second", "NumPy loop", "Ratio"], lines(rows))
