"""Off-policy estimation on arrays: sums that merge, then estimates, intervals and a verdict from the sums.

Rewards here are always higher-is-better. In the formulas, w is a row's importance weight (the judged policy's
probability of the logged action over the logged propensity), k its event weight and r its reward.
"""
