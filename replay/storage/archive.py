"""Parts as JSON and files, and back. It knows nothing of what they mean, so it serves every format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import polars as pl
from scipy import sparse

from replay.arrays import Json


@dataclass(frozen=True, eq=False)
class Part:
    """Its fields hold plain values, arrays, tables, bytes and other parts, which several may share."""

    kind: str
    fields: Json


@dataclass
class Writer:
    archive: ZipFile
    objects: list[Json] = field(default_factory=list)
    _written: dict[int, Json] = field(default_factory=dict)

    def pack(self, value: object) -> object:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return [self.pack(each) for each in value]
        if isinstance(value, dict):
            return {"dict": {name: self.pack(each) for name, each in value.items()}}
        if id(value) not in self._written:
            self._written[id(value)] = self._reference(value)
        return self._written[id(value)]

    def _reference(self, value: object) -> Json:
        match value:
            case Part():
                fields = {name: self.pack(each) for name, each in value.fields.items()}
                self.objects.append({"type": value.kind, "fields": fields})
                return {"object": len(self.objects) - 1}
            case np.ndarray():
                return {"array": self._file("npy", lambda file: np.save(file, value, allow_pickle=False))}
            case pl.Series():
                return {"series": self._file("parquet", value.to_frame().write_parquet)}
            case pl.DataFrame():
                return {"frame": self._file("parquet", value.write_parquet)}
            case bytes():
                return {"bytes": self._file("skops", lambda file: file.write(value))}
        return {"sparse": self._file("npz", lambda file: sparse.save_npz(file, value))}

    def _file(self, suffix: str, dump: Callable[[BytesIO], object]) -> str:
        name, content = f"{len(self.archive.filelist) + 1}.{suffix}", BytesIO()
        dump(content)
        self.archive.writestr(name, content.getvalue())
        return name


def unpacked(archive: ZipFile, objects: list[Json], *values: object) -> list[object]:
    """Those values, with their references followed. An object refers only to those before it."""
    parts: list[Part] = []

    def unpack(packed: object) -> object:
        match packed:
            case [*items] | {"tuple": [*items]}:
                return [unpack(each) for each in items]
            case {"dict": dict(named)}:
                return {name: unpack(each) for name, each in named.items()}
            case {"object": int(number)}:
                return parts[number]
            case {"array": str(name)}:
                return np.load(BytesIO(archive.read(name)), allow_pickle=False)
            case {"sparse": str(name)}:
                return sparse.load_npz(BytesIO(archive.read(name)))
            case {"series": str(name)}:
                return pl.read_parquet(archive.read(name)).to_series()
            case {"frame": str(name)}:
                return pl.read_parquet(archive.read(name))
            case {"bytes": str(name)}:
                return archive.read(name)
        return packed

    for each in objects:
        parts.append(Part(each["type"], {name: unpack(value) for name, value in each["fields"].items()}))
    return [unpack(value) for value in values]
