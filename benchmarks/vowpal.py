"""Vowpal Wabbit on the same rows as ours."""

import subprocess
import sys
from pathlib import Path

import polars as pl

LABELS = ("action", "propensity", "click")


def _features(frame: pl.DataFrame) -> pl.Expr:
    """Text as categories and numbers standardised, as an experienced user would give them."""
    parts = []
    for name, dtype in frame.schema.items():
        if name not in LABELS:
            numeric = dtype.is_numeric()
            wide = numeric and frame[name].std() > 3  # type: ignore[operator]
            value = ((pl.col(name) - pl.col(name).mean()) / pl.col(name).std()).round(3) if wide else pl.col(name)
            parts.append(pl.format(f"{name}{':' if numeric else '='}{{}}", value))
    return pl.concat_str(parts, separator=" ", ignore_nulls=True)


def write_text(frame: pl.DataFrame, path: Path, action_features: pl.DataFrame | None = None) -> None:
    """`cb` text; with action features, `cb_adf` text. Rows without a click column are unlabelled."""
    label = pl.format("{}:{}:{}", "action", -pl.col("click"), "propensity") if "click" in frame else pl.lit("")
    if action_features is None:
        text = pl.concat_str(label, pl.lit(" | "), _features(frame))
    else:
        lines = [pl.concat_str(pl.lit("shared |c "), _features(frame))]
        for action, words in action_features.select("action", _features(action_features).alias("words")).iter_rows():
            own = pl.when(pl.col("action") == action).then(label).otherwise(pl.lit("")) if "click" in frame else label
            lines.append(pl.concat_str(own, pl.lit(f" |a id={action} {words}")))
        text = pl.concat_str([*lines, pl.lit("")], separator="\n")
    frame.select(text).write_csv(path, include_header=False, quote_style="never")


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "vowpalwabbit", "--quiet", *map(str, arguments)]


def run(*arguments: object) -> None:
    subprocess.run(command(*arguments), check=True)
