"""A model and its file: arrays and JSON in a zip, with a format version and a checksum."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from exfilwatch.detector.model.forest import NODE, Forest
from exfilwatch.detector.model.known_shapes import KnownShapes
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.features.registry import FEATURES
from exfilwatch.sensor.features.trigrams import SYMBOLS, Trigrams

FORMAT = 1
STARTER = Path(__file__).parent / "data" / "starter.model"
LARGEST = 128 << 20  # bytes, packed or unpacked

_PACKINGS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ARRAYS = {"nodes": NODE, "roots": np.dtype("<u4"), "trigrams": np.dtype("u1"), "familiar": np.dtype("<i8")}


@dataclass(frozen=True, eq=False)
class Model:
    forest: Forest
    trigrams: Trigrams
    known_shapes: KnownShapes
    about: dict[str, Any] = field(default_factory=dict)  # what it was fitted on

    @cached_property
    def checksum(self) -> str:
        return _checksum(self._arrays())

    def refitted(self, forest: Forest, **about: Any) -> "Model":
        """Another forest over the same tables, so that features keep their meaning."""
        return Model(forest, self.trigrams, self.known_shapes, about)

    def to_bytes(self) -> bytes:
        header = {"format": FORMAT, "features": FEATURES, "checksum": self.checksum, "about": self.about}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in (
                {"model.json": json.dumps(header, indent=1).encode()} | self._arrays()
            ).items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, source: str) -> "Model":
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                return cls._unpack(archive)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, LookupError, TypeError):
            raise InputError(f"{source}: not an exfilwatch model, or a damaged one") from None
        except ValueError as error:
            raise InputError(f"{source}: unusable model: {error}") from None

    @classmethod
    def load(cls, path: Path | None = None) -> "Model":
        """The model in a file; by default, the one that ships."""
        path = path or STARTER
        try:
            with path.open("rb") as file:
                return cls.from_bytes(file.read(LARGEST), str(path))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    def _arrays(self) -> dict[str, bytes]:
        arrays = self.forest.nodes, self.forest.roots, self.trigrams, self.known_shapes
        return {name: np.asarray(array).tobytes() for name, array in zip(_ARRAYS, arrays, strict=True)}

    @classmethod
    def _unpack(cls, archive: zipfile.ZipFile) -> "Model":
        if sum(member.file_size for member in archive.infolist()) > LARGEST:
            raise ValueError(f"it unpacks to more than {LARGEST >> 20} MB")
        if any(member.compress_type not in _PACKINGS for member in archive.infolist()):
            raise zipfile.BadZipFile
        header = json.loads(archive.read("model.json"))
        if header["format"] != FORMAT:
            raise ValueError(f"it has format {header['format']!r}, and this release reads {FORMAT}")
        stored = {name: archive.read(name) for name in _ARRAYS}
        if _checksum(stored) != header["checksum"]:
            raise ValueError("its checksum is wrong")
        nodes, roots, trigrams, known_shapes = (
            np.frombuffer(stored[name], kind).copy() for name, kind in _ARRAYS.items()
        )
        if unknown := set(header["features"]) - set(FEATURES):
            raise ValueError(f"it needs features that this release lacks: {sorted(unknown)}")
        if len(trigrams) != SYMBOLS**3:
            raise ValueError("its trigram table has the wrong size")
        # Features are stored by name, so that a model outlives a change in their number or order.
        nodes["feature"] = np.array([FEATURES.index(name) for name in header["features"]])[nodes["feature"]]
        return cls(Forest(nodes, roots), trigrams, known_shapes, dict(header["about"]))


def _checksum(arrays: dict[str, bytes]) -> str:
    return hashlib.sha256(b"".join(arrays.values())).hexdigest()
