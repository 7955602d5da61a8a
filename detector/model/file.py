"""A model and its file: arrays and JSON in a zip, with a format version and a checksum."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from exfilwatch.detector.model.forest import NODE, Forest
from exfilwatch.detector.model.known_shapes import KnownShapes
from exfilwatch.detector.model.suspicion import INPUTS, Sum, Weights
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.features.registry import FEATURES
from exfilwatch.sensor.features.trigrams import SYMBOLS, Trigrams

FORMAT = 2  # format 1 has no second stage and no members, and is given those that ship
STARTER = Path(__file__).parent / "data" / "starter.model"
LARGEST = 128 << 20  # bytes, packed or unpacked

_PACKINGS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ROOT = np.dtype("<u4")
_LARGEST_WEIGHT = 30.0  # beyond which a sum of the second stage could overflow
_MOST_TERMS = 16


@dataclass(frozen=True, eq=False)
class Model:
    forest: Forest
    trigrams: Trigrams
    known_shapes: KnownShapes
    suspicion: Weights  # the second stage
    members: dict[str, Forest]  # for the margin monitor: each sees one family of features
    about: dict[str, Any] = field(default_factory=dict)  # what it was fitted on

    @cached_property
    def checksum(self) -> str:
        """Names the model: it is that of all that decides a score."""
        return _checksum(self._scoring_arrays())

    def refitted(self, forest: Forest, **about: Any) -> "Model":
        """Another forest over the same tables, so that features keep their meaning."""
        return replace(self, forest=forest, about=about)

    def to_bytes(self) -> bytes:
        header = {
            "format": FORMAT,
            "features": FEATURES,
            "checksum": self.checksum,
            "suspicion": dict(zip(INPUTS, np.moveaxis(self.suspicion, -1, 0).tolist(), strict=True)),
            "members": list(self.members),
            "about": self.about,
        }
        parts = {"model.json": json.dumps(header).encode()} | self._scoring_arrays()
        for name, member in self.members.items():
            parts |= _forest_arrays(member, f"{name}.")
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in parts.items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, source: str) -> "Model":
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                return cls._unpack(archive)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            RuntimeError,
            LookupError,
            TypeError,
            AttributeError,
        ):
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

    def _scoring_arrays(self) -> dict[str, bytes]:
        tables = {"trigrams": self.trigrams.tobytes(), "familiar": self.known_shapes.tobytes()}
        return _forest_arrays(self.forest) | tables

    @classmethod
    def _unpack(cls, archive: zipfile.ZipFile) -> "Model":
        if sum(member.file_size for member in archive.infolist()) > LARGEST:
            raise ValueError(f"it unpacks to more than {LARGEST >> 20} MB")
        if any(member.compress_type not in _PACKINGS for member in archive.infolist()):
            raise zipfile.BadZipFile
        header = json.loads(archive.read("model.json"))
        if header["format"] not in (1, FORMAT):
            raise ValueError(f"it has format {header['format']!r}, and this release reads 1 and {FORMAT}")
        stored = {name: archive.read(name) for name in ("nodes", "roots", "trigrams", "familiar")}
        if _checksum(stored) != header["checksum"]:
            raise ValueError("its checksum is wrong")
        if unknown := set(header["features"]) - set(FEATURES):
            raise ValueError(f"it needs features that this release lacks: {sorted(unknown)}")
        trigrams = np.frombuffer(stored["trigrams"], np.uint8).copy()
        if len(trigrams) != SYMBOLS**3:
            raise ValueError("its trigram table has the wrong size")
        if header["format"] == 1:
            suspicion = shipped().suspicion
            members = shipped().members
        else:
            suspicion = _read_suspicion(header["suspicion"])
            members = {
                name: _read_forest(archive, header["features"], f"{name}.") for name in header["members"]
            }
        forest = _read_forest(archive, header["features"])
        known_shapes = np.frombuffer(stored["familiar"], "<i8").copy()
        return cls(forest, trigrams, known_shapes, suspicion, members, dict(header["about"]))


@cache
def shipped() -> Model:
    return Model.load()


def _forest_arrays(forest: Forest, prefix: str = "") -> dict[str, bytes]:
    return {f"{prefix}nodes": forest.nodes.tobytes(), f"{prefix}roots": forest.roots.tobytes()}


def _read_forest(archive: zipfile.ZipFile, features: list[str], prefix: str = "") -> Forest:
    """Features are stored by name, so that a model outlives a change in their number or order."""
    nodes = np.frombuffer(archive.read(f"{prefix}nodes"), NODE).copy()
    nodes["feature"] = np.array([FEATURES.index(name) for name in features])[nodes["feature"]]
    return Forest(nodes, np.frombuffer(archive.read(f"{prefix}roots"), _ROOT).copy())


def _read_suspicion(stored: dict[str, Any]) -> Weights:
    """An input that is newer than the model has no weight."""
    if unknown := stored.keys() - INPUTS.keys():
        raise ValueError(f"its second stage needs inputs that this release lacks: {sorted(unknown)}")
    none = np.zeros_like(stored["constant"], float)
    weights = np.stack([np.array(stored.get(name, none), float) for name in INPUTS], axis=-1)
    has_shape = weights.ndim == 3 and len(weights) == len(Sum) and weights.shape[1] <= _MOST_TERMS
    if not has_shape or not np.all(np.abs(weights) <= _LARGEST_WEIGHT):
        raise ValueError("its second stage is malformed")
    return weights


def _checksum(arrays: dict[str, bytes]) -> str:
    return hashlib.sha256(b"".join(arrays.values())).hexdigest()
