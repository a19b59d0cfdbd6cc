"""The policy file: a zip archive of a JSON manifest, arrays, tables and estimators. It is no pickle."""

import json
import warnings
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import cast
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

import numpy as np

from replay.arrays import Floats, Json, as_floats
from replay.errors import ReplayError
from replay.files import PathName, written_whole
from replay.logs.batch import Contexts
from replay.logs.needs import Kind
from replay.logs.roles import split_names
from replay.policies.base import in_full
from replay.storage.archive import Writer, unpacked
from replay.storage.codec import Builder, as_part, fields_of
from replay.storage.upgrade import tagged, upgraded
from replay.training.description import describe_policy
from replay.training.trained import Trained

FORMAT = 2
MANIFEST = "policy.json"
MAX_BYTES = 4 << 30  # Unpacked.
MODEL_SUFFIXES = (".joblib", ".pkl", ".pickle", ".json", ".ubj", ".txt")  # As other libraries save their models.
LIBRARIES = ("bandit-replay", "numpy", "polars", "scikit-learn")


def write(policy: Trained, path: PathName, inputs: Iterable[PathName] = ()) -> Path:
    with written_whole(path, inputs) as draft, ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        writer, contents = Writer(archive), as_part(policy).fields | {"answers": _answers(policy)}
        packed = {name: writer.pack(value) for name, value in contents.items()}
        archive.writestr(
            MANIFEST, json.dumps({"format": FORMAT, "libraries": _versions(), **packed, "objects": writer.objects})
        )
    return Path(path)


def read(path: PathName, trust: str | Iterable[str] = ()) -> Trained:
    if not Path(path).is_file():
        raise ReplayError(f"There is no policy file {path}. Write one with `replay train LOG -o {path}`.")
    if Path(path).suffix.lower() in MODEL_SUFFIXES and not is_zipfile(path):
        raise ReplayError(
            f"{path} is not a policy file from `replay train`. If it is a model of your own, load it in a Python file,"
            " as in pctr = joblib.load(...), and give that as file.py:pctr."
        )
    manifest: Json = {}
    try:
        with ZipFile(path) as archive, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Trying to unpickle estimator")  # The probe rows are the better test.
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ReplayError(f"{path} unpacks to more than {MAX_BYTES >> 30} GB, which is the limit.")
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] > FORMAT:
                raise ReplayError(f"{path} has format {manifest['format']}, from a later bandit-replay. Upgrade it.")
            stored, answers = _contents(archive, manifest)
            policy = cast(Trained, Builder(split_names(trust)).value(stored, Trained))
            describe_policy(policy)  # It reads the verdict, which the schema leaves to `evaluate`.
            unchanged = np.allclose(_answers(policy), as_floats(answers), atol=1e-6)
    except ReplayError, PermissionError:
        raise
    except Exception as error:
        raise ReplayError(
            f"{path} is damaged, or is not a policy file ({type(error).__name__}: {error}). Restore it from a copy, or"
            f" train it again.{_upgrades(manifest)}"
        ) from error
    if not unchanged:
        raise ReplayError(
            f"{path} no longer gives the answers that it was saved with. Train it again.{_upgrades(manifest)}"
        )
    return policy


def _contents(archive: ZipFile, manifest: Json) -> list[object]:
    """The policy as a part of today's format, and its answers to the probe rows."""
    if manifest["format"] == 1:
        old, answers = unpacked(archive, [*map(tagged, manifest["objects"])], manifest["policy"], manifest["answers"])
        return [upgraded(old), answers]
    root = {"type": "trained", "fields": {name: manifest[name] for name, _, _ in fields_of("trained")}}
    return unpacked(archive, [*manifest["objects"], root], {"object": -1}, manifest["answers"])


def _answers(policy: Trained) -> Floats:
    if not policy.needs.choices or any(kind is Kind.PROBABILITY for _, kind in policy.needs.columns):
        return np.zeros(0)  # Such a policy holds no model that a library could change.
    return np.array(in_full(policy.frozen).probabilities(probe_of(policy)))


def probe_of(policy: Trained) -> Contexts:
    """Its made-up rows. Each is taken for a part of a real row's candidates, so listed chances need not add up to 1."""
    rows = Contexts(policy.probe, policy.actions)
    return replace(rows, allowed=rows.choices.ids) if policy.candidates else rows


def _versions() -> dict[str, str]:
    return {library: version(library) for library in LIBRARIES}


def _upgrades(manifest: object) -> str:
    saved = manifest.get("libraries", {}) if isinstance(manifest, dict) else {}
    changed = [f"{name}=={saved[name]}" for name, now in _versions().items() if saved.get(name, now) != now]
    return f" Or install what it was saved with: {' '.join(changed)}." if changed else ""
