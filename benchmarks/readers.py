"""Our readers against `vw --noop`, which parses a log and learns nothing. Each figure is for a whole process.

    python -m benchmarks.readers [--megabytes 1000] [--repeats 3]

"labels" reads what an estimate needs: action, propensity, cost and candidates. "features" also parses every feature,
as Vowpal Wabbit always does. It hashes the names, where we keep them as text.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table, python

ACTIONS = 10
CANDIDATES = 5
DISTINCT_EVENTS = 20_000  # Repeated to fill the file. Neither parser remembers what it has seen.
VW_FLAGS = {"cb": f"--cb {ACTIONS}", "cb_adf": "--cb_adf", "dsjson": "--cb_adf --dsjson"}

OURS = """
import sys
from replay.logs.formats import open_sources
(source,) = open_sources(sys.argv[1])
columns = [source.options[role] for role in ("action", "propensity", "loss", "candidates") if role in source.options]
if sys.argv[2] == "features":
    columns += [name for name in source.schema if name.endswith("features")]
print(sum(frame.height for frame in source.frames(columns)))
"""
THEIRS = """
import sys, vowpalwabbit
workspace = vowpalwabbit.Workspace(arg_list=["--noop", "--quiet", "-d", sys.argv[1], *sys.argv[2].split()])
workspace.finish()
"""


def event(format: str, random: np.random.Generator) -> str:
    """One event with twelve context features, and four for each candidate."""
    user = {f"x{index}": round(random.normal(), 4) for index in range(8)}
    user |= {f"c{index}": f"v{random.integers(50)}" for index in range(4)}
    ads = random.choice(1000, CANDIDATES, replace=False).tolist()
    ads = [{"id": f"ad{ad}", "brand": f"b{ad % 40}", "price": ad % 97 / 4, "age": ad % 13 + 1} for ad in ads]
    chosen, cost, propensity = int(random.integers(CANDIDATES)), -int(random.random() < 0.05), 1 / CANDIDATES

    def text(features: dict) -> str:
        return " ".join(f"{name}{'=' if isinstance(value, str) else ':'}{value}" for name, value in features.items())

    if format == "cb":
        return f"{random.integers(ACTIONS) + 1}:{cost}:{1 / ACTIONS} |user {text(user)}\n"
    if format == "cb_adf":
        lines = [f"{f'0:{cost}:{propensity} ' * (place == chosen)}|ad {text(ad)}\n" for place, ad in enumerate(ads)]
        return f"shared |user {text(user)}\n{''.join(lines)}\n"
    record = {
        **{"_label_cost": cost, "_label_probability": propensity, "_label_Action": chosen + 1, "_labelIndex": chosen},
        **{"Timestamp": "2024-03-31T14:05:00.0000000Z", "Version": "1", "EventId": random.bytes(16).hex()},
        "a": [(chosen + step) % CANDIDATES + 1 for step in range(CANDIDATES)],
        "c": {"user": user, "_multi": [{"ad": ad} for ad in ads]},
        "p": [propensity] * CANDIDATES,
    }
    return json.dumps(record, separators=(",", ":")) + "\n"


def write_log(path: Path, format: str, megabytes: int) -> int:
    random = np.random.default_rng(0)
    events = "".join(event(format, random) for _ in range(DISTINCT_EVENTS)).encode()
    copies = max(1, round(megabytes * 1e6 / len(events)))
    with path.open("wb") as file:
        file.writelines([events] * copies)
    return copies * DISTINCT_EVENTS


def compare(format: str, megabytes: int, repeats: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, format)
        write_log(path, format, 0)
        python("-c", OURS, path, "features")  # Numba compiles once for each installation.
        events = write_log(path, format, megabytes)
        theirs = python("-c", THEIRS, path, VW_FLAGS[format], repeats=repeats)
        ours = [python("-c", OURS, path, mode, repeats=repeats) for mode in ("labels", "features")]
    if any(int(each.output) != events for each in ours):
        raise SystemExit(f"{format}: not all of the {events} events were read.")
    cells = [f"{each.seconds:.2f} s, {each.peak_mb:.0f} MB, {theirs.seconds / each.seconds:.1f}x" for each in ours]
    return [format, f"{events:,}", f"{theirs.seconds:.2f} s", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of each log")
    parser.add_argument("--repeats", type=int, default=3, help="the quickest run counts")
    asked = parser.parse_args()
    rows = (compare(format, asked.megabytes, asked.repeats) for format in VW_FLAGS)
    print_table(["Format", "Events", "vw --noop", "Ours, labels", "Ours, features"], rows)


if __name__ == "__main__":
    main()
