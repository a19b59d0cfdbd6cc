"""The policy file: a zip archive of a JSON manifest, arrays, tables and estimators. It is no pickle."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from replay.arrays import Floats
from replay.errors import ReplayError
from replay.files import PathName, written_whole
from replay.logs.batch import Contexts
from replay.logs.needs import Kind
from replay.logs.roles import split_names
from replay.policies.learned import LearnedPolicy
from replay.policies.packing import Packer, Unpacker

FORMAT = 2
MANIFEST = "policy.json"
MAX_BYTES = 4 << 30  # Unpacked.
LIBRARIES = ("bandit-replay", "numpy", "polars", "scikit-learn")


def save(policy: LearnedPolicy, path: PathName) -> Path:
    with written_whole(path) as draft, ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        packer = Packer(archive.writestr)
        manifest = {"format": FORMAT, "libraries": _versions(), "policy": packer.pack(policy)}
        manifest |= {"answers": packer.pack(_answers(policy)), "objects": packer.objects}
        archive.writestr(MANIFEST, json.dumps(manifest))
    return Path(path)


def load(path: PathName, trust: str | Iterable[str] = ()) -> LearnedPolicy:
    """Open a saved policy. `trust` names the types and functions in it, beyond the known ones, that may be used."""
    if not Path(path).is_file():
        raise ReplayError(f"There is no policy file {path}. Write one with `replay train LOG -o {path}`.")
    manifest: dict[str, Any] = {}
    try:
        with ZipFile(path) as archive, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Trying to unpickle estimator")  # The probe rows are the better test.
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ReplayError(f"{path} unpacks to more than {MAX_BYTES >> 30} GB, which is the limit.")
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] > FORMAT:
                raise ReplayError(f"{path} has format {manifest['format']}, from a later bandit-replay. Upgrade it.")
            unpacker = Unpacker(archive.read, manifest["objects"], split_names(trust))
            policy, answers = unpacker.unpack(manifest["policy"]), unpacker.unpack(manifest["answers"])
            policy.document()  # It reads every field, so a damaged one shows here.
            unchanged = np.allclose(_answers(policy), answers, atol=1e-6)
    except (ReplayError, PermissionError):
        raise
    except Exception as error:
        raise ReplayError(
            f"{path} is damaged, or is no policy file ({type(error).__name__}: {error}). Restore it from a copy, or"
            f" train it again.{_upgrades(manifest)}"
        ) from error
    if not unchanged:
        raise ReplayError(
            f"{path} no longer gives the answers that it was saved with. Train it again.{_upgrades(manifest)}"
        )
    return policy


def _answers(policy: LearnedPolicy) -> Floats:
    if not policy.needs.choices or any(kind is Kind.PROBABILITY for _, kind in policy.needs.columns):
        return np.zeros(0)  # Such a policy holds no model that a library could change.
    return np.array(policy.probabilities(Contexts(policy.probe, policy.actions)))


def _versions() -> dict[str, str]:
    return {library: version(library) for library in LIBRARIES}


def _upgrades(manifest: Any) -> str:
    saved = manifest.get("libraries", {}) if isinstance(manifest, dict) else {}
    changed = [f"{name}=={saved[name]}" for name, now in _versions().items() if saved.get(name, now) != now]
    return f" Or install what it was saved with: {' '.join(changed)}." if changed else ""
