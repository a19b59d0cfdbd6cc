"""What our jobs are timed against, each as a program that takes the log's path."""

VW_ESTIMATORS = """
import sys, polars as pl
from estimators.bandits import gaussian, ips, snips
parts = ips.Estimator(), snips.Estimator(), gaussian.Interval()
for frame in pl.scan_parquet(sys.argv[1]).select("propensity", "click", "p0").collect_batches():
    for logged, reward, chosen in frame.iter_rows():
        for part in parts:
            part.add_example(logged, reward, chosen)
print([part.get() for part in parts])
"""

BARE_POLARS = """
import sys, polars as pl
scan = pl.scan_csv if sys.argv[1].endswith("csv") else pl.scan_parquet
weight, click = pl.col("p0") / pl.col("propensity"), pl.col("click")
sums = dict(w=weight.sum(), wr=(weight * click).sum(), squares=((weight * click) ** 2).sum(), r=click.sum())
print(scan(sys.argv[1]).select(**sums).collect())
"""

IMPORTS = "import polars, numpy, scipy.special"

# A classifier of the logged action, fitted on the spot. Both sides print the seconds that scoring took.
_FITTED = """
import sys, time, polars as pl, replay
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
columns, table = ["hour", "interest", *(f"x{n}" for n in range(8))], pl.scan_parquet(sys.argv[1])
first = table.head(20_000).collect()
models = {"logistic": LogisticRegression(solver="newton-cg"), "boosting": HistGradientBoostingClassifier(max_iter=10)}
model = models[sys.argv[2]]
model.fit(first.select(columns), first["ad"])
replay.evaluate(replay.scan(first), model)
start = time.perf_counter()
%s
print(time.perf_counter() - start)
"""
OWN_SCORING = _FITTED % "for frame in table.select(columns).collect_batches(): model.predict_proba(frame)"
OUR_SCORING = _FITTED % "replay.evaluate(replay.scan(sys.argv[1]), model)"
