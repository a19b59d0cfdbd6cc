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

# A model of (context, ad) pairs. Its own time is that of its calls alone, on frames that are ready for it.
_SCORER = """
import sys, time, polars as pl, replay
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier
table, labels = pl.scan_parquet(sys.argv[1]), ["ad", "device", "country"]
first, columns = table.head(50_000).collect(), [*labels, "hour", "interest"]
types = {name: pl.Enum(first[name].drop_nulls().unique().sort()) for name in labels}
def categories(frame):
    found = frame.select(columns).cast(types).to_pandas()
    return found.assign(**{name: found[name].cat.as_unordered() for name in labels})
encoder = make_column_transformer((OneHotEncoder(), labels), remainder="passthrough")
model, prepared = {
    "one-hot logistic": (make_pipeline(encoder, LogisticRegression(max_iter=999)), lambda frame: frame.select(columns)),
    "histogram boosting": (HistGradientBoostingClassifier(), categories),
    "LightGBM": (LGBMClassifier(verbose=-1), categories),
    "XGBoost": (XGBClassifier(enable_categorical=True), categories),
}[sys.argv[2]]
model.fit(prepared(first), first["click"].to_numpy())
replay.evaluate(replay.scan(first[:1000]), model)
ads, seconds = first.select(pl.col("ad").unique()), 0
%s
print(seconds)
"""
OWN_PAIRS = (
    _SCORER
    % """
for frame in table.select(columns[1:]).collect_batches(chunk_size=6000):
    pairs, start = prepared(frame.join(ads, how="cross")), time.perf_counter()
    model.predict_proba(pairs)
    seconds += time.perf_counter() - start
"""
)
OUR_PAIRS = (
    _SCORER
    % """
start = time.perf_counter()
replay.evaluate(replay.scan(sys.argv[1]), model)
seconds = time.perf_counter() - start
"""
)

# The least that a user would write: each impression with its click, if one came in time, summed as it goes by.
BARE_JOIN = """
import sys, duckdb
print(duckdb.sql(f'''
    SELECT count(*), sum(p0 / propensity * coalesce(c."at" <= i."at" + INTERVAL 24 HOURS, false)::int)
    FROM '{sys.argv[1]}/impressions.parquet' i LEFT JOIN '{sys.argv[1]}/clicks.parquet' c USING (request_id)
''').fetchall())
"""
