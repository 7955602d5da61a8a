"""What was learned from traffic, in one file that is replaced whole.

The tables are large and mostly empty, so a snapshot copies only the pages that hold something.
That is quick, and another thread can then compress and write it while scoring goes on.
"""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from exfilwatch.appliance.atomic_file import replacing

FILE_NAME = "checkpoint.zip"
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, RuntimeError, OSError)
_PAGE = 4096  # bytes
_PERIOD_BYTES = 10_000_000  # written in a period, at most; with the default period, about 1 TB a year

Arrays = Mapping[str, NDArray[Any]]


class Snapshot(NamedTuple):
    about: dict[str, Any]  # JSON
    arrays: Arrays


def take(about: dict[str, Any], arrays: Arrays) -> Snapshot:
    """Copy the arrays, leaving out the empty pages of the large ones."""
    copies = {}
    lengths = {}
    for name, array in arrays.items():
        if array.ndim != 1 or not array.nbytes or array.nbytes % _PAGE:
            copies[name] = array.copy()
            continue
        lengths[name] = len(array)
        pages = _pages(array)
        used = np.flatnonzero(np.bitwise_or.reduce(pages, axis=1))
        copies |= {name: array[:0].copy(), f"{name}.used": used, f"{name}.pages": pages[used]}
    return Snapshot({"about": about, "lengths": lengths}, copies)


def _pages(array: NDArray[Any]) -> NDArray[np.uint64]:
    """A view with a row for each page."""
    return array.view(np.uint64).reshape(-1, _PAGE // 8)


def write(folder: Path, snapshot: Snapshot) -> int:
    """Returns its size. Raises InputError, and then leaves the last one as it was."""
    with replacing(folder / FILE_NAME) as file:
        pack(file, snapshot)
        return file.tell()


class FileCheckpoints:
    """A `CheckpointStore` that spares the disk: it skips what is unchanged, and wants large ones seldom."""

    def __init__(self, folder: Path) -> None:
        self.periods = 1.0
        self._folder = folder
        self._written = b""  # the digest of the last checkpoint

    def fetch(self) -> None:
        """The latest checkpoint is in the folder already."""

    def write(self, snapshot: Snapshot) -> None:
        digest = hashlib.sha256(json.dumps(snapshot.about).encode())
        for array in snapshot.arrays.values():
            digest.update(array.reshape(-1).view(np.uint8).data)
        if digest.digest() != self._written or not (self._folder / FILE_NAME).exists():
            size = write(self._folder, snapshot)
            self._written = digest.digest()
            self.periods = max(size / _PERIOD_BYTES, 1)


def pack(file: BinaryIO, snapshot: Snapshot) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("about.json", json.dumps(snapshot.about))
        for name, array in snapshot.arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                npy.write_array(member, array, allow_pickle=False)


def is_whole(path: Path) -> bool:
    """Whether every part of the file matches its checksum."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except DAMAGE:
        return False


class Saved(Arrays):
    """The arrays of a checkpoint, each read when it is wanted. Any step may raise one of DAMAGE."""

    def __init__(self, archive: zipfile.ZipFile, prefix: str = "") -> None:
        self._archive = archive
        self._prefix = prefix
        header = json.loads(archive.read("about.json"))
        self.about = header["about"]
        self._lengths = header["lengths"]

    def under(self, prefix: str) -> "Saved":
        return Saved(self._archive, prefix)

    def __getitem__(self, name: str) -> NDArray[Any]:
        name = self._prefix + name
        if name not in self._lengths:
            return self._read(name)
        array = np.zeros(self._lengths[name], self._read(name).dtype)
        _pages(array)[self._read(f"{name}.used")] = self._read(f"{name}.pages")
        return array

    def __contains__(self, name: object) -> bool:
        return f"{self._prefix}{name}.npy" in self._archive.namelist()

    def __iter__(self) -> Iterator[str]:
        names = (name.removesuffix(".npy") for name in self._archive.namelist())
        return (
            name.removeprefix(self._prefix)
            for name in names
            if name.startswith(self._prefix) and "." not in name
        )

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _read(self, name: str) -> NDArray[Any]:
        with self._archive.open(f"{name}.npy") as member:
            return np.asarray(npy.read_array(member))
