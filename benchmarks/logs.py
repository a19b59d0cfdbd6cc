"""The logs that the speed benchmark reads, and rivals' results. Each is made once, and kept in benchmarks/data."""

import hashlib
import json
import multiprocessing
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import replay
from benchmarks import vowpal

FOLDER = Path(__file__).parent / "data"
CONTEXT = "device,country,hour,age,interest,returning"
DISTINCT_ROWS = 10_000_000  # A longer log repeats these.


@dataclass(frozen=True)
class Shape:
    """A log from the ad simulator, with a `shopper` column and policies' probabilities in `p0`, `p1` and so on."""

    rows: int
    ads: int = 20
    policies: int = 1
    noise: int = 0  # Further context columns, `x0` and on, that bear on nothing.
    dense: bool = False  # Every row has an outcome of its own, as revenue would.
    files: int = 1
    suffix: str = "parquet"
    stamped: bool = False  # Add an id and a time, as `row` and `at`, and the propensity to three decimals as `rounded`.

    @property
    def path(self) -> Path:
        return kept("-".join(map(str, vars(self).values())) + f".{self.suffix}", self._write)

    def _write(self, path: Path) -> None:
        world, rng = replay.AdClicks(self.ads), np.random.default_rng(0)
        frame = pl.concat(self._widened(each, rng) for each in world.frames(min(self.rows, DISTINCT_ROWS)))
        if self.stamped:
            frame = frame.with_columns(at=pl.from_epoch(pl.int_range(pl.len()) // 10 + 1_700_000_000))
        if self.suffix == "vw":
            numbered = frame.with_columns(action=pl.col("ad").str.slice(2).cast(int) + 1)
            vowpal.write_text(numbered.select(*CONTEXT.split(","), *vowpal.LABELS), path)
        elif self.files > 1:
            path.mkdir()
            for number, part in enumerate(frame.iter_slices(self.rows // self.files)):
                getattr(part, f"write_{self.suffix}")(path / f"{number}.{self.suffix}")
        else:
            getattr(pl.concat([frame.lazy()] * (self.rows // frame.height)), f"sink_{self.suffix}")(path)

    def _widened(self, frame: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        rows = frame.height
        columns = {f"p{n}": (rng.random(rows) * 2 / self.ads).round(6) for n in range(self.policies)}
        columns |= {f"x{n}": rng.normal(size=rows).round(3) for n in range(self.noise)}
        columns |= {"click": frame["click"] + rng.random(rows)} if self.dense else {}
        if self.stamped:
            columns |= {"row": rng.integers(1 << 62, size=rows), "rounded": frame["propensity"].round(3).clip(0.001)}
        return frame.with_columns(pl.col("propensity").round(6), shopper=rng.integers(1_000_000, size=rows), **columns)


def raw_tables(rows: int, as_text: bool) -> Path:
    """A folder of impressions.parquet and clicks.parquet, over 30 days, with ids that are in no order."""
    return kept(f"raw-{rows}-{as_text}", partial(_write_raw, rows, as_text))


def _write_raw(rows: int, as_text: bool, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    row, id = pl.col("row"), (pl.col("row").hash(0) // 2).cast(pl.Int64)
    impressions = pl.select(row=pl.int_range(rows), eager=False).select(
        request_id=id.cast(pl.String) if as_text else id,
        at=pl.from_epoch(1_700_000_000_000_000 + row * (30 * 86_400_000_000 // rows), "us"),
        ad=pl.format("ad{}", row.hash(1) % 20),
        propensity=pl.lit(0.05),
        p0=(row.hash(1) % 20 == 0).cast(float),
    )
    impressions.sink_parquet(folder / "impressions.parquet")
    clicked = pl.scan_parquet(folder / "impressions.parquet").filter(pl.col("request_id").hash(2) % 50 == 0)
    clicked.select("request_id", pl.col("at") + pl.duration(minutes=5)).sink_parquet(folder / "clicks.parquet")


def long_form(requests: int) -> Path:
    """Five candidates for each request, scattered through the file."""
    return kept(f"long-{requests}.parquet", partial(_write_long, requests))


def _write_long(requests: int, path: Path) -> None:
    request, place = pl.col("row") % requests, pl.col("row") // requests
    pl.select(row=pl.int_range(5 * requests), eager=False).select(
        request_id=request,
        ad=pl.format("ad{}", (request.hash(0) % 20 + place) % 20),
        pctr=pl.col("row").hash(1) % 1000 / 1e4,
        won=request.hash(2) % 5 == place,
        click=request.hash(3) % 50 == 0,
    ).sink_parquet(path)


def catalogue(rows: int, ads: int) -> Path:
    """So many ads, shown evenly, and in `best` the one that some model would pick."""
    return kept(f"catalogue-{rows}-{ads}.parquet", partial(_write_catalogue, rows, ads))


def _write_catalogue(rows: int, ads: int, path: Path) -> None:
    row = pl.col("row")
    pl.select(row=pl.int_range(rows), eager=False).select(
        ad=pl.format("ad{}", row.hash(0) % ads),
        best=pl.format("ad{}", row.hash(1) % ads),
        propensity=pl.lit(1 / ads),
        click=row.hash(2) % 50 == 0,
    ).sink_parquet(path)


def counts(events: int) -> Path:
    path, ads = FOLDER / f"counts-{events}.csv", [f"ad{number}" for number in range(20)]
    FOLDER.mkdir(exist_ok=True)
    shares = np.repeat([0.98, 0.02], 20) / 20
    pl.DataFrame({"ad": ads * 2, "click": np.repeat([0, 1], 20), "n": (shares * events).round()}).write_csv(path)
    return path


def trained_policy() -> Path:
    return kept("policy.replay", _train)


def _train(path: Path) -> None:
    replay.train(replay.AdClicks(20).log(1_000_000), explore=0.05).policy.save(path)


def kept(name: str, write: Callable[[Path], None]) -> Path:
    """Written by another process, since a child's peak memory is reported as at least its parent's."""
    path, draft = FOLDER / name, FOLDER / f"partial-{name}"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write, [draft])
        draft.rename(path)
    return path


def remembered(settings: object, measure: Callable[[], object]):
    """A rival's result under those settings."""
    path = FOLDER / f"rival-{hashlib.sha256(repr(settings).encode()).hexdigest()[:12]}.json"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())
