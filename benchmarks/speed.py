"""Every job through the command line and the library, beside its peer: `python -m benchmarks.speed [PART ...]`.

The parts are the functions in PARTS. A command's time is that of the whole process.
The library's is that of one call, in a process that has made it once before on a small log. All run on two threads.
"""

import compileall
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import peers
from benchmarks.logs import CONTEXT, FOLDER, Shape, catalogue, counts, long_form, raw_tables, trained_policy
from benchmarks.timing import Timing, print_table, python

K, M = 1_000, 1_000_000
OUT = FOLDER / "out.parquet"
LIBRARY = """
import time, replay
from functools import partial
scan, policy = partial(replay.scan, context={context!r}), {policy!r}
for path in {small!r}, {path!r}:
    start = time.perf_counter()
    {call}
print(time.perf_counter() - start)
"""
# The seconds that one call spends in the checks that every log gets.
ALWAYS_CHECKED = """
import sys, time, replay
from collections import Counter
from replay.checks import diagnosis, inspection, order
spent = Counter()
def timed(owner, name, label):
    function = getattr(owner, name)
    def wrapped(*arguments):
        start = time.perf_counter()
        result = function(*arguments)
        spent[label] += time.perf_counter() - start
        return result
    setattr(owner, name, wrapped)
timed(inspection.Sheet, "__init__", "Weights by action and along the log, and late outcomes")
timed(inspection.Sheet, "add", "Weights by action and along the log, and late outcomes")
timed(order.Order, "of", "The order of the rows")
timed(diagnosis, "check_repeats", "Whole rows, in the log's head")
replay.evaluate(replay.scan(sys.argv[1]), "prob:p0")
for label, seconds in spent.items():
    print(label, seconds, sep="|")
"""


@dataclass(frozen=True)
class Job:
    command: str
    call: str = ""

    def through_command(self, log: Shape, repeats: int = 0) -> Timing:
        context = f"--context {CONTEXT}"
        names = {"log": log.path, "context": context, "policy": trained_policy(), "out": OUT}
        words = self.command.format(**names).split()
        return python("-m", "replay_cli", *words, repeats=repeats or _repeats(log))

    def through_library(self, log: Shape) -> float:
        paths = {"small": Shape(10 * K).path, "path": log.path, "policy": trained_policy()}
        program = LIBRARY.format(context=CONTEXT, call=self.call, **{name: str(each) for name, each in paths.items()})
        return float(python("-c", program).output)


EVALUATE = Job("evaluate {log} --policy prob:p0", "replay.evaluate(scan(path), 'prob:p0')")
TRAIN = Job("train {log} {context} --holdout 0", "replay.train(scan(path), holdout=0)")
ROBUST = Job(
    "evaluate {log} {context} --policy uniform --estimator dr --reward-model logistic",
    "replay.evaluate(scan(path), 'uniform', estimators='dr', reward_model='logistic')",
)
JOBS = {
    "evaluate": EVALUATE,
    "evaluate --by": Job(f"{EVALUATE.command} --by country", "replay.evaluate(scan(path), 'prob:p0', by='country')"),
    "evaluate --cluster": Job(
        f"{EVALUATE.command} --cluster shopper", "replay.evaluate(scan(path), 'prob:p0', cluster='shopper')"
    ),
    "evaluate, doubly robust": ROBUST,
    "evaluate a saved policy": Job("evaluate {log} --policy {policy}", "replay.evaluate(scan(path), policy)"),
    "train": TRAIN,
    "train s-exp3, by rejection": Job(
        "train {log} --context device,hour --learner s-exp3 --mode rejection",
        "replay.train(scan(path, context='device,hour'), 's-exp3', mode='rejection')",
    ),
    "predict": Job("predict {policy} {log} -o {out}", f"replay.predict(policy, path, {str(OUT)!r})"),
    "audit": Job("audit {log} {context}", "replay.audit(scan(path))"),
    "convert": Job("convert {log} -o {out}", f"replay.convert(scan(path), {str(OUT)!r})"),
}


def _repeats(log: Shape) -> int:
    return 3 if log.rows < M else 1


def _many(count: int) -> Job:
    return Job("evaluate {log} " + " ".join(f"--policy prob:p{number}" for number in range(count)))


def _experts(count: int) -> Job:
    return Job("train {log} --holdout 0 " + " ".join(f"--expert prob:p{number}" for number in range(count)))


def _shown(timing: Timing) -> str:
    return f"{timing.seconds:.2f} s, {timing.peak_mb:,.0f} MB"


def _faster(job: str, ours: float, peer: str, theirs: float) -> list[str]:
    return [job, f"{ours:.2f} s", peer, f"{theirs:.2f} s", f"{theirs / ours:.1f}x faster"]


def _within(job: str, ours: float, peer: str, theirs: float) -> list[str]:
    return [job, f"{ours:.2f} s", peer, f"{theirs:.2f} s", f"{ours / theirs:.2f}x its time"]


def rivals() -> Iterator[list[str]]:
    def evaluate(log: Shape, repeats: int = 3) -> float:
        return EVALUATE.through_command(log, repeats).seconds

    def program(code: str, log: Shape, *more: str, repeats: int = 3) -> Timing:
        return python("-c", code, log.path, *more, repeats=repeats)

    log = Shape(10 * M)
    theirs = program(peers.VW_ESTIMATORS, log, repeats=1).seconds
    yield _faster("Evaluate, 10M Parquet rows", evaluate(log), "vw-estimators", theirs)
    for name, log in ("100M Parquet", Shape(100 * M)), ("10M CSV", Shape(10 * M, suffix="csv")):
        bare = program(peers.BARE_POLARS, log).seconds
        yield _within(f"Evaluate, {name} rows", evaluate(log), "bare Polars", bare)
    log = Shape(10 * M, policies=20)
    yield _within("Twenty policies, 10M rows", _many(20).through_command(log, 3).seconds, "one policy", evaluate(log))
    vw = python("-m", "vowpalwabbit", "--quiet", "--cb", 20, "-d", Shape(5 * M, suffix="vw").path).seconds
    for name, job in ("Train", TRAIN), ("Doubly robust", ROBUST):
        yield _faster(f"{name}, 5M rows", job.through_command(Shape(5 * M), 2).seconds, "vw --cb 20", vw)
    for model in "logistic", "boosting":
        log = Shape(2 * M, noise=8)
        ours, own = (float(program(code, log, model).output) for code in (peers.OUR_SCORING, peers.OWN_SCORING))
        yield _within(f"Evaluate a fitted {model} model, 2M rows", ours, "its own scoring", own)
    imports = python("-c", peers.IMPORTS, repeats=9).seconds
    yield _within("Evaluate, 10,000 rows", evaluate(Shape(10 * K), 9), "imports alone", imports)


def actions() -> Iterator[list[str]]:
    for policy in "always:ad1", "choice:best", "uniform":
        few, many, most = (
            python("-m", "replay_cli", "evaluate", catalogue(10 * M, ads), "--policy", policy, repeats=1 + (ads < M))
            for ads in (20, 50 * K, M)
        )
        yield [f"`{policy}`", _shown(few), _shown(many), f"{many.seconds / few.seconds:.1f}x", _shown(most)]


def files() -> Iterator[list[str]]:
    for suffix, form in ("parquet", "Parquet"), ("csv", "CSV"):
        for name in "evaluate", "audit":
            one, many = (JOBS[name].through_command(Shape(M, files=n, suffix=suffix), 3) for n in (1, 1000))
            yield [f"{name}, {form}", _shown(one), _shown(many), f"{many.seconds / one.seconds:.1f}x"]


def scorers() -> Iterator[list[str]]:
    for model in "one-hot logistic", "histogram boosting", "LightGBM", "XGBoost":
        ours, own = (python("-c", code, Shape(M // 2).path, model) for code in (peers.OUR_PAIRS, peers.OWN_PAIRS))
        seconds = [float(each.output) for each in (ours, own)]
        yield [
            model,
            *(f"{each:.2f} s" for each in seconds),
            f"{seconds[0] / seconds[1]:.2f}x",
            f"{ours.peak_mb:.0f} MB",
        ]


def joins() -> Iterator[list[str]]:
    for ids, as_text in ("Whole numbers", False), ("Text", True):
        folder = raw_tables(100 * M, as_text)
        tables = folder / "impressions.parquet", "--outcomes", folder / "clicks.parquet", "--window", "24h"
        ours, bare = (
            python("-m", "replay_cli", "evaluate", *tables, "--policy", "prob:p0"),
            python("-c", peers.BARE_JOIN, folder),
        )
        yield [
            ids,
            f"{ours.seconds:.1f} s",
            f"{bare.seconds:.1f} s",
            f"{ours.seconds / bare.seconds:.1f}x",
            f"{ours.peak_mb:,.0f} MB",
        ]


def forms() -> Iterator[list[str]]:
    long, counted = (
        "--shown won --propensity uniform --policy scores:pctr",
        "--count n --propensity estimate --policy uniform",
    )
    for name, path, flags in (
        ("5 million rows, one for each candidate", long_form(M), long),
        ("50 million such rows", long_form(10 * M), long),
        ("Counts of 100 million events", counts(100 * M), counted),
        ("10 million rows with `--logger`", Shape(10 * M).path, "--logger epsilon:0.5:always:ad10 --policy prob:p0"),
    ):
        run = python("-m", "replay_cli", "evaluate", path, *flags.split())
        yield [name, f"{run.seconds:.1f} s", f"{run.peak_mb:,.0f} MB"]


def metrics() -> Iterator[list[str]]:
    log, sparse = Shape(10 * M, policies=20), [f"--metric m{n}=click*p{n}" for n in (1, 2, 3)]
    dense = [f"--metric p{n}" for n in (1, 2, 3)]
    for name, flags, more in (
        ("Three that are mostly 0", "", sparse),
        ("Three that are dense", "", dense),
        ("One of each, and their ratio", "", [sparse[0], dense[1], "--ratio r=m1/click"]),
        ("Three dense, for three policies", "--policy prob:p4 --policy prob:p5", dense),
        ("Three dense, with the context", "{context}", dense),
    ):
        one, four = (Job(" ".join([EVALUATE.command, flags, *each])).through_command(log, 3) for each in ([], more))
        yield [name, _shown(one), _shown(four), f"{four.seconds / one.seconds:.2f}x"]


def checks() -> Iterator[list[str]]:
    for line in python("-c", ALWAYS_CHECKED, Shape(10 * M).path, repeats=5).output.splitlines():
        label, seconds = line.split("|")
        yield [label, "always", f"{float(seconds):.2f} s", ""]
    log = Shape(10 * M, stamped=True)
    plain = EVALUATE.through_command(log, 5)
    for label, flags in {
        "Rounding": "--propensity rounded",
        "Repeated ids": "--id row",
        "Clusters": "--cluster shopper",
        "Weights and late outcomes by time": "--time at",
        "Weights within six context columns": "{context}",
        "Dropping repeats by id": "--id row --dedupe",
        "Dropping identical rows": "--dedupe",
    }.items():
        timing = Job(f"{EVALUATE.command} {flags}").through_command(log, 3)
        shown = flags.replace("{context}", "--context")
        yield [label, f"`{shown}`", f"{timing.seconds - plain.seconds:.2f} s", f"{timing.peak_mb:,.0f} MB"]


def jobs() -> Iterator[list[str]]:
    for name, job in JOBS.items():
        logs = map(Shape, (10 * K, M, 10 * M))
        yield [name, *(f"{_shown(job.through_command(log))}; {job.through_library(log):.2f} s" for log in logs)]


def shapes() -> Iterator[list[str]]:
    for name, log in {
        "usual": Shape(M),
        "1,000 ads": Shape(M, ads=1000),
        "dense outcomes": Shape(M, dense=True),
    }.items():
        yield [name, *(_shown(job.through_command(log)) for job in (EVALUATE, ROBUST, TRAIN, JOBS["audit"]))]


def scaling() -> Iterator[list[str]]:
    for name, job, small, more in (
        ("evaluate, 10M to 100M rows", EVALUATE, Shape(10 * M), {"rows": 100 * M}),
        ("train, 10M to 100M rows", TRAIN, Shape(10 * M), {"rows": 100 * M}),
        ("train, 100 to 1,000 ads", TRAIN, Shape(M, ads=100), {"ads": 1000}),
        ("evaluate, 100 to 1,000 files", EVALUATE, Shape(M, files=100), {"files": 1000}),
    ):
        yield _growth(name, job.through_command(small), job.through_command(replace(small, **more)))
    log = Shape(M, policies=200)
    yield _growth("train, 20 to 200 experts", _experts(20).through_command(log), _experts(200).through_command(log))


def _growth(name: str, small: Timing, large: Timing) -> list[str]:
    ratios = large.seconds / small.seconds, large.peak_mb / small.peak_mb
    return [name, _shown(small), _shown(large), *(f"{ratio:.2f}x" for ratio in ratios)]


def starts() -> Iterator[list[str]]:
    yield ["--help", f"{python('-m', 'replay_cli', '--help', repeats=3).seconds:.2f} s"]
    with TemporaryDirectory() as folder:
        for cache_state in "cold", "warm":
            seconds = python("-m", "replay_cli", "demo", NUMBA_CACHE_DIR=folder).seconds
            yield [f"demo, {cache_state} compile cache", f"{seconds:.1f} s"]


def cluster() -> Iterator[list[str]]:
    from distributed import LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    sizes = {"evaluate": 100 * M, "audit": 10 * M, "evaluate a saved policy": 10 * M}
    # First, since starting a cluster changes the allocator's settings for every later child of this process.
    here = {name: JOBS[name].through_command(Shape(rows), 2) for name, rows in sizes.items()}
    with LocalCluster(**options, env={"POLARS_MAX_THREADS": "1"}, silence_logs=50) as workers:
        for name, rows in sizes.items():
            spread = Job(f"{JOBS[name].command} --scheduler {workers.scheduler_address}")
            timings = here[name], spread.through_command(Shape(rows), 2)
            yield [name, f"{rows // M}M", *(f"{each.seconds:.1f} s" for each in timings)]


PARTS = {
    rivals: ["Job", "Ours", "Against", "Theirs", "Ratio"],
    actions: ["Policy, 10M rows", "20 actions", "50,000 actions", "Ratio", "A million actions"],
    files: ["1M rows", "One file", "1,000 files", "Ratio"],
    scorers: ["Scorer of 10M pairs", "Evaluating it", "Its own scoring", "Ratio", "Peak memory"],
    joins: ["Ids of 100M impressions", "Joining and evaluating", "DuckDB's bare join", "Ratio", "Peak memory"],
    forms: ["Evaluating", "Time", "Peak memory"],
    metrics: ["Metrics beside the click, 10M rows", "The click alone", "All four", "Ratio"],
    checks: ["Check", "When", "Added to 10M rows", "Peak memory"],
    jobs: ["Job: command; library", "10,000 rows", "1M rows", "10M rows"],
    shapes: ["1M rows", "evaluate", "doubly robust", "train", "audit"],
    scaling: ["Ten times as many", "Before", "After", "Time", "Memory"],
    starts: ["Start", "Time"],
    cluster: ["Job", "Rows", "Here", "On two workers of one core"],
}

if __name__ == "__main__":
    for package in "replay", "cli":
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    for part, header in PARTS.items():
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print_table(header, part())
