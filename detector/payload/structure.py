"""Payloads from names of no known tool, read by their structure."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from exfilwatch.detector.payload import headers, recipes
from exfilwatch.detector.payload.credibility import is_credible
from exfilwatch.detector.payload.encodings import Encoding, fitting
from exfilwatch.detector.payload.kinds import FORMAT_SCORE, flaw, identify, starts_file
from exfilwatch.detector.payload.layouts import Layout, layouts
from exfilwatch.detector.payload.nesting import unwrap
from exfilwatch.detector.payload.payload import Doubt, Payload
from exfilwatch.detector.payload.streams import Stream, streams
from exfilwatch.detector.payload.transfers import (
    Name,
    Piece,
    Transfer,
    by_arrival,
    by_number,
    distinct,
    usual_length,
)

MOST_LAYOUTS = 4  # that one client may use
LAYOUT_SAMPLE = 120  # names on which layouts are compared
HEADER_SAMPLE = 24  # of those, in which a counter without a field is looked for
MOST_ENCODINGS = 3  # inside which a counter is looked for
MOST_SEARCHES = 500  # for one case; after them, only what structure suggests is tried
TINY_PIECE = 16  # characters; among many pieces this short, only a repeat in a row is taken for a retry
MOST_THOROUGH = 8  # transfers of a stream, and streams of a layout, that get the whole search
LEAST_CHARACTERS = 14  # in a transfer, to spell anything that could be recognised


class Budget:
    """The searches that are left to a case. They cost milliseconds each, however few names they cover."""

    def __init__(self) -> None:
        self._left = MOST_SEARCHES

    def grants(self, searches: int = 1) -> bool:
        self._left -= searches
        return self._left >= 0


class _Arrangement(NamedTuple):
    transfers: list[Transfer]
    outer: Encoding | None  # if the pieces had to be decoded to find their counter


def _transfers(stream: Stream) -> list[Transfer]:
    return by_number(stream.pieces) if stream.numbered else by_arrival(stream.pieces)


def _size(transfer: Transfer) -> int:
    return sum(len(piece.data) for piece in transfer.pieces)


def _score(names: Sequence[Name], layout: Layout) -> int:
    """How well the start of the layout's largest stream reads. Below 0 if no encoding spells it."""
    found = streams(names, layout)
    if not found:
        return -1
    stream = found[0]
    if not stream.numbered:
        stream = Stream(distinct(stream.pieces)[:HEADER_SAMPLE], numbered=False)
    transfers, outer = _arranged(stream, thorough=True)
    return _reading_score(transfers, outer)


def _reading_score(transfers: Sequence[Transfer], outer: Encoding | None) -> int:
    if not transfers:
        return -1
    largest = max(transfers, key=_size)
    chosen = recipes.choose(largest, decoded=outer is not None, thorough=False)
    if not chosen:
        return -1
    score, recipe = chosen
    if score >= FORMAT_SCORE and not flaw(recipe.apply([piece.data for piece in largest.pieces], {})):
        return score + 1
    return score


def _in_bytes(stream: Stream) -> Iterator[_Arrangement]:
    texts = list(dict.fromkeys(piece.data for piece in stream.pieces))[: headers.SAMPLE]
    full = usual_length(texts)
    texts = [text for text in texts if 2 * len(text) > full]
    for encoding in fitting(texts)[:MOST_ENCODINGS]:
        if all(encoding.is_whole(text) for text in texts if encoding.fits(text)):
            spelt = [piece for piece in stream.pieces if encoding.fits(piece.data)]
            decoded = [Piece(piece.name, encoding.decode(piece.data)) for piece in spelt]
            transfers = headers.by_delimiter(decoded) or headers.by_header(decoded, headers.IN_BYTES)
            yield _Arrangement(transfers, encoding)


def _covers(transfers: Sequence[Transfer], stream: Stream) -> bool:
    """Whether a counter orders most of the stream. One that leaves scraps belongs to the data."""
    ordered = [transfer for transfer in transfers if len(transfer.pieces) >= headers.LEAST_PIECES]
    if not ordered:
        return False
    names = {piece.name.text.lower() for transfer in ordered for piece in transfer.pieces}
    weights = {piece.name.text.lower(): len(piece.data) ** 2 for piece in stream.pieces}  # polls weigh little
    return 2 * sum(weights[name] for name in names) > sum(weights.values())


def _may_hide_counter(stream: Stream) -> bool:
    if stream.numbered:
        return False
    texts = [piece.data for piece in distinct(stream.pieces)]
    return len(texts) >= headers.LEAST_PIECES and not recipes.are_lines(texts)


def _arranged(stream: Stream, thorough: bool) -> _Arrangement:
    if not thorough or not _may_hide_counter(stream):
        return _Arrangement(_transfers(stream), None)
    in_text = _Arrangement(headers.by_header(stream.pieces, headers.IN_TEXT), None)
    leading = _Arrangement(headers.by_leading_number(stream.pieces), None)
    counted = [each for each in (leading, in_text, *_in_bytes(stream)) if _covers(each.transfers, stream)]
    if not counted:
        return _Arrangement(_transfers(stream), None)
    if len(counted) == 1:
        return counted[0]
    return max(counted, key=lambda each: _reading_score(*each))


def _with_repeats(transfer: Transfer, stream: Stream) -> list[bytes]:
    """A file may hold the same piece twice, which without numbers looks like a retry."""
    texts = {piece.name.text for piece in transfer.pieces}
    return [piece.data for piece in stream.pieces if piece.name.text in texts]


class _Part(NamedTuple):
    """A transfer, decoded."""

    transfer: Transfer
    data: bytes
    encoding: str


def _decode(transfer: Transfer, stream: Stream, outer: Encoding | None, thorough: bool) -> _Part | None:
    chosen = recipes.choose(transfer, decoded=outer is not None, thorough=thorough)
    if not chosen:
        return None
    recipe = chosen[1]
    pieces = [piece.data for piece in transfer.pieces]
    if thorough and not transfer.numbered and usual_length(pieces) <= TINY_PIECE <= len(pieces):
        pieces = [piece for piece, _ in groupby(_with_repeats(transfer, stream))]
    data = recipe.apply(pieces, transfer.gaps)
    if thorough and not transfer.numbered and flaw(data):
        repeated = recipe.apply(_with_repeats(transfer, stream), {})
        if not flaw(repeated):
            data = repeated
    name = "".join(encoding.name for encoding in (outer, recipe.encoding) if encoding)
    return _Part(transfer, data, name)


def _continues(run: Sequence[_Part], part: _Part) -> bool:
    if part.transfer.numbered or starts_file(part.data) or part.encoding != run[0].encoding:
        return False
    if run[0].data.startswith(b"-----BEGIN "):  # sent line by line
        return b"-----END " not in run[-1].data
    return not starts_file(run[0].data)


def _rejoined(parts: Sequence[_Part]) -> Iterator[_Part]:
    """Without numbers, a short piece may only have ended a message. A file is what a format begins."""
    runs: list[list[_Part]] = []
    for part in parts:
        if not runs or not _continues(runs[-1], part):
            runs.append([])
        runs[-1].append(part)
    for run in runs:
        pieces = [piece for part in run for piece in part.transfer.pieces]
        data = b"".join(part.data for part in run)
        yield _Part(run[0].transfer._replace(pieces=pieces), *unwrap(data, run[0].encoding))


def _stream_payloads(stream: Stream, budget: Budget, thorough: bool) -> Iterator[Payload]:
    transfers, outer = _arranged(stream, thorough)
    large = [transfer for transfer in transfers if _size(transfer) >= LEAST_CHARACTERS]
    searched = sorted(range(len(large)), key=lambda at: -_size(large[at]))[:MOST_THOROUGH] if thorough else []
    parts = [
        _decode(transfer, stream, outer, at in searched and budget.grants())
        for at, transfer in enumerate(large)
    ]
    for transfer, data, encoding in _rejoined([part for part in parts if part]):
        doubts = [Doubt.GAPS] if transfer.gaps else []
        if not transfer.numbered and len(transfer.pieces) > 1:
            doubts.append(Doubt.UNNUMBERED)
        payload = identify(data, encoding, min(piece.name.ts for piece in transfer.pieces), doubts)
        if is_credible(payload, [piece.data for piece in transfer.pieces], numbered=transfer.numbered):
            yield payload


def _from_start(payload: Payload, stream: Stream) -> Payload:
    """Counters start at 0 or 1, or far from both; a start just above means that the first names are lost."""
    lowest = min(piece.number for piece in stream.pieces)
    numbers = {piece.number for piece in stream.pieces}
    if 1 < lowest < len(numbers) and lowest + 1 in numbers and Doubt.GAPS not in payload.doubts:
        return replace(payload, doubts=(Doubt.GAPS, *payload.doubts))
    return payload


def payloads(names: Sequence[Name], budget: Budget) -> list[Payload]:
    """One client's payloads. Each round reads the commonest layout, and leaves the other names."""
    found: list[Payload] = []
    for _ in range(MOST_LAYOUTS):
        if not names:
            break
        texts = list(dict.fromkeys(name.text for name in names))
        candidates = layouts(texts) or [Layout(b"", b"")]
        layout = candidates[0]
        if len(candidates) > 1 and budget.grants(len(candidates)):
            half = usual_length(texts) // 2
            sample = [name for name in names if len(name.text) >= half][:LAYOUT_SAMPLE]
            layout = max(candidates, key=lambda each: _score(sample, each))
        read = set()
        for rank, stream in enumerate(streams(names, layout)):
            ones = list(_stream_payloads(stream, budget, thorough=rank < MOST_THOROUGH and budget.grants()))
            found += [_from_start(ones[0], stream)] if len(ones) == 1 else ones
            if ones or rank == 0:
                read |= {piece.name.text for piece in stream.pieces}
        if not read:
            break
        names = [name for name in names if name.text not in read]
    return found
