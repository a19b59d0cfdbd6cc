"""A learner as a user would write it."""

import math
from collections import defaultdict


class Hedger:
    """EXP3 for each value of the context's `segment`."""

    def __init__(self, rate=0.01):
        self.rate, self.losses = rate, defaultdict(float)

    def probabilities(self, context, actions):
        losses = [self.losses.get((context.get("segment"), action), 0.0) for action in actions]
        weights = [math.exp(-self.rate * (loss - min(losses))) for loss in losses]
        return [weight / sum(weights) for weight in weights]

    def learn(self, context, action, loss, probability):
        self.losses[context.get("segment"), action] += loss / probability


class Even:
    def probabilities(self, context, actions):
        return [1 / len(actions)] * len(actions)

    def learn(self, context, action, loss, probability):
        pass
