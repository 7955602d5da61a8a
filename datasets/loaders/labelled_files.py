"""Labelled queries from files: tables, captures and logs with their tunnels named, and Žiža's CSV."""

import csv
import gzip
import zlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from exfilwatch.datasets.loaders import ziza
from exfilwatch.datasets.loaders.zones import Zones
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import BENIGN, EXFIL, UNLABELLED, Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats import capture
from exfilwatch.sensor.formats.logs.lines import MAX_LINE
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.skips import SourceReport
from exfilwatch.sensor.sources import files, merge
from exfilwatch.sensor.tally import Tally

MANIFEST = "MANIFEST.tsv"
NO_TUNNEL = "none"  # in place of a tunnel domain, for a file that is all benign
ALL_TUNNEL = "all"  # likewise, for one that is all exfiltration
KINDS = ("exfil", "benign", "hard")  # hard is benign traffic that looks like a tunnel

_GZIP = b"\x1f\x8b"
_NO_LABELS = (
    "no query is labelled: name its tunnel domains with --tunnel DOMAIN "
    f"(--tunnel {NO_TUNNEL} if it is all benign), or give a table with a label column"
)


@dataclass(frozen=True)
class Source:
    """One file, which is a stream of its own."""

    path: Path
    family: str
    tunnels: tuple[str, ...] = ()


def sources(paths: Iterable[Path], tunnels: Sequence[str] = ()) -> list[Source]:
    """Each file, and the files that each folder's manifest lists. All are known to exist."""
    found = []
    for path in paths:
        files.can_reread(path)
        name = files.source_name(Path(path.name))
        if path.is_dir():
            found += _read_manifest(path, tunnels)
        else:
            found.append(Source(path, name, tuple(tunnels)))
    return found


def read_labelled(
    path: Path, tally: Tally, options: TextOptions | None = None, tunnels: Sequence[str] = ()
) -> Iterator[Batch]:
    """A file's queries with their labels, in time order.

    A file's own labels stand. Given `tunnels`, its other queries are exfil if they lie under one
    of those, and benign if not. Raises InputError for a file that ends up with no label at all.

    `ziza.is_antivirus` tells which queries are that data set's anti-virus lookups.
    """
    zones = _zones(tunnels)
    ledger = SourceReport(files.source_name(path), tally)
    head = _head(path)
    separator = ziza.separator_of(head)
    if separator:
        return ziza.read(_chunks(path, ledger), separator, ledger, options or TextOptions())
    batches = merge.read_all([path], tally, options)
    if tunnels:
        return _label_by_zone(batches, zones, ledger)
    return _require_labels(batches, head, ledger)


def with_tunnels(
    batches: Iterable[Batch], tunnels: Sequence[str], name: str, tally: Tally
) -> Iterator[Batch]:
    """As `read_labelled`, for a stream that is no file."""
    return _label_by_zone(batches, _zones(tunnels), SourceReport(name, tally))


def _zones(tunnels: Sequence[str]) -> list[bytes]:
    return [b"" if text == ALL_TUNNEL else _zone(text) for text in tunnels if text != NO_TUNNEL]


def _zone(text: str) -> bytes:
    domain = text.strip().removeprefix("*").removeprefix(".")
    try:
        if not domain or set(domain) & set(",;/:* "):
            raise ValueError
        return names.from_text(domain.encode("idna").decode())
    except ValueError:
        raise InputError(f"tunnel {text!r} is not one domain name") from None


def _label_by_zone(batches: Iterable[Batch], zones: list[bytes], ledger: SourceReport) -> Iterator[Batch]:
    tunnels = Zones(zones)
    is_found = False
    for batch in batches:
        under = tunnels.hold(batch)
        is_found = is_found or bool(under.any())
        named = np.where(under, EXFIL, BENIGN).astype(np.int8)
        if all(zones) and np.any(under & (batch.label == BENIGN)):
            ledger.warn("tunnel", "it labels queries under a tunnel domain benign, and its labels are kept")
        yield replace(batch, label=np.where(batch.label == UNLABELLED, named, batch.label))
    if zones and not is_found:
        ledger.warn("unused", f"no query lies under {' or '.join(map(names.to_text, zones))}")


def _require_labels(batches: Iterable[Batch], head: bytes, ledger: SourceReport) -> Iterator[Batch]:
    """A file that can have no label column is refused at its first batch, and any other at its end."""
    is_unknown = not head or head.startswith(_GZIP)
    may_have = is_unknown or (b"label" in head.lower() and not capture.recognises(head))
    has_labels = False
    for batch in batches:
        has_labels = has_labels or bool(np.any(batch.label != UNLABELLED))
        if not has_labels and not may_have:
            break
        yield batch
    if not has_labels:
        raise ledger.error(_NO_LABELS)


def _head(path: Path) -> bytes:
    """The first bytes, unpacked. A pipe has none to spare."""
    if not files.can_reread(path):
        return b""
    with closing(_chunks(path, SourceReport(files.source_name(path), Tally()))) as chunks:
        return next(chunks, b"")


def _chunks(path: Path, ledger: SourceReport) -> Generator[bytes, None, None]:
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file
            before = ledger.tally.bytes_read
            while chunk := stream.read(MAX_LINE):
                ledger.tally.bytes_read = before + file.tell()
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile):
        ledger.warn("gzip", "the gzip data is cut off or corrupt; it was read to within 1 MiB of the damage")
    except OSError as error:
        raise ledger.error(str(error.strerror).lower()) from None


def _read_manifest(folder: Path, tunnels: Sequence[str]) -> list[Source]:
    manifest = folder / MANIFEST
    name = files.source_name(manifest)
    try:
        lines = manifest.read_text("utf-8-sig").splitlines()
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter="\t")]
    except OSError as error:
        raise InputError(
            f"{name}: {str(error.strerror).lower()}; a folder needs this list of its files"
        ) from None
    except (UnicodeDecodeError, csv.Error):
        raise InputError(f"{name}: not a table in UTF-8") from None
    headings = [[cell.lower().replace(" ", "_") for cell in row] for row in rows]
    start = next((at for at, row in enumerate(headings) if {"file", "kind"} <= set(row)), None)
    if start is None:
        raise InputError(f"{name}: it needs the columns file and kind, with tabs between them")
    found = [
        _source_of_row(
            dict(zip(headings[start], row, strict=False)), folder, tunnels, f"{name}, line {number}"
        )
        for number, row in enumerate(rows[start + 1 :], start + 2)
        if any(row)
    ]
    if not found:
        raise InputError(f"{name}: it lists no files")
    return found


def _source_of_row(row: dict[str, str], folder: Path, tunnels: Sequence[str], place: str) -> Source:
    kind = row.get("kind", "").lower()
    file = row.get("file", "")
    if kind not in KINDS:
        raise InputError(f"{place}: kind {kind!r} is none of {', '.join(KINDS)}")
    if "\0" in file or not (folder / file).is_file():
        raise InputError(f"{place}: there is no file {file!r}")
    own = row.get("tunnel_domains", "").replace(",", " ").split()
    if kind == "exfil":
        family = row.get("family") or Path(file).name
        named = own or tunnels
    else:
        family = row.get("family") or kind
        named = [NO_TUNNEL]
    if not family.isprintable():
        family = ascii(family)
    return Source(folder / file, family, tuple(named))
