"""How a transfer's pieces become bytes: the encoding, name by name or joined, and what to trim."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from exfilwatch.detector.payload.encodings import Encoding, fitting
from exfilwatch.detector.payload.kinds import (
    BREAK_COST,
    FORMAT_SCORE,
    LEAST_RUN,
    holds_format,
    holds_run,
    plausibility,
    text_share,
)
from exfilwatch.detector.payload.transfers import Transfer, common_start, usual_length

SAMPLE = 8  # pieces on which recipes are tried
LONGEST_NONCE = 18  # characters or bytes at the start of a piece that may be random
LONGEST_CHECKSUM = 8  # and at its end
LEAST_FOR_TAG = 4  # pieces that must start alike for the start to be a tag
LEAST_TRIMMED_SCORE = 24  # bytes of text; among so many trims, less turns up by chance


class Recipe(NamedTuple):
    encoding: Encoding | None  # None for pieces that are decoded already
    joined: bool = False
    head: int = 0
    tail: int = 0
    inside: bool = False  # whether the trim is of decoded bytes

    def _trim(self, data: bytes) -> bytes:
        return data[self.head : max(0, len(data) - self.tail)]

    def texts(self, pieces: Sequence[bytes]) -> list[bytes]:
        if self.inside or not (self.head or self.tail):
            return list(pieces)
        return [self._trim(piece) for piece in pieces]

    def apply(self, pieces: Sequence[bytes], gaps: dict[int, int]) -> bytes:
        encoding = self.encoding
        texts = self.texts(pieces)
        if encoding is None:
            return b"".join(texts)
        texts = [text if encoding.fits(text) else b"" for text in texts]
        if self.joined:
            return _decode_joined(encoding, texts, gaps)
        decoded = map(encoding.decode, texts)
        return b"".join(map(self._trim, decoded) if self.inside else decoded)


def _decode_joined(encoding: Encoding, texts: Sequence[bytes], gaps: dict[int, int]) -> bytes:
    """After a gap, reading starts at the next whole group, if the lost pieces were of the usual length."""
    full = usual_length(texts) if gaps else 0
    runs: list[list[bytes]] = [[]]
    position = skip = 0
    for index, text in enumerate(texts):
        if index in gaps:
            position += gaps[index] * full
            skip = -position % encoding.group
            runs.append([])
        bare = encoding.bare(text)
        runs[-1].append(bare[skip:])
        skip = max(0, skip - len(bare))
        position += len(bare)
        if text.endswith(b"="):  # another message follows
            position = 0
            runs.append([])
    return b"".join(encoding.decode_bare(b"".join(run)) for run in runs)


def _ways(encoding: Encoding | None, pieces: Sequence[bytes], head: int, tail: int) -> Iterator[Recipe]:
    each = Recipe(encoding, head=head, tail=tail)
    if encoding is None:
        yield each
        return
    texts = [text for text in each.texts(pieces) if encoding.fits(text)]
    if all(map(encoding.is_whole, texts)):
        yield each
        if all(len(text) % encoding.group == 0 for text in texts[:-1]):
            return
    yield each._replace(joined=True)


def are_lines(pieces: Sequence[bytes]) -> bool:
    """Whether each piece is a line of text. Lines may start alike, or with a number, and have no header."""
    sample = pieces[:SAMPLE]
    for encoding in fitting(sample):
        lines = [encoding.decode(piece) for piece in sample if encoding.fits(piece)]
        ended = 2 * sum(line.endswith(b"\n") for line in lines) > len(lines)
        uneven = len(set(map(len, lines[:-1]))) > 2
        if (ended or uneven) and text_share(b"".join(lines)) == 1:
            return True
    return False


def _tag(pieces: Sequence[bytes]) -> tuple[int, int]:
    """How much all pieces share at their start and at their end, if they are cut to one length."""
    if len(set(pieces)) < LEAST_FOR_TAG or len(set(map(len, pieces[:-1]))) > 1:
        return 0, 0
    head = len(common_start(pieces))
    tail = len(common_start([piece[::-1] for piece in pieces]))
    return (head, tail) if 2 * (head + tail) <= len(pieces[0]) else (0, 0)


def _odd_start(encoding: Encoding, sample: Sequence[bytes]) -> int:
    """The characters by which each piece is longer than whole groups, if they are a tag that all start with.

    Messages of any length are padded to whole groups, so this shows a tag where `_tag` can't.
    """
    odd = len(sample[0]) % encoding.group
    tag = sample[0][:odd]
    if not odd or any(len(piece) % encoding.group != odd or not piece.startswith(tag) for piece in sample):
        return 0
    if not all(encoding.fits(piece[odd:]) and encoding.is_whole(piece[odd:]) for piece in sample):
        return 0
    return 0 if all(encoding.fits(piece) and encoding.is_whole(piece) for piece in sample) else odd


def _plain(pieces: Sequence[bytes], sample: Sequence[bytes], decoded: bool) -> Iterator[tuple[Recipe, int]]:
    """The recipes that structure suggests, each with the bytes of tag that it trims from a piece."""
    head, tail = _tag(pieces)
    if (head or tail) and are_lines(pieces):
        head = tail = 0
    tagged = Recipe(None, head=head, tail=tail)
    encodings: Sequence[Encoding | None] = [None] if decoded else fitting(tagged.texts(pieces[: 8 * SAMPLE]))
    for encoding in encodings:
        if encoding and (odd := _odd_start(encoding, sample)):
            yield Recipe(encoding, head=odd), odd
        if encoding and head and all(encoding.fits(piece) and encoding.is_whole(piece) for piece in sample):
            inner, _ = _tag([encoding.decode(piece) for piece in pieces if encoding.fits(piece)])
            yield Recipe(encoding, head=inner, inside=True), inner
        if head or tail:
            yield from ((recipe, head + tail) for recipe in _ways(encoding, sample, head, tail))
        yield from ((recipe, 0) for recipe in _ways(encoding, sample, 0, 0))


def _trimmed(
    encoding: Encoding | None, sample: Sequence[bytes], trims: Iterable[tuple[int, int]]
) -> Iterator[Recipe]:
    whole = encoding and encoding.bits > 4 and all(encoding.fits(t) and encoding.is_whole(t) for t in sample)
    longest = max(map(len, sample))
    for start, end in trims:
        if start + end >= longest:  # nothing would be left
            continue
        yield from _ways(encoding, sample, start, end)
        if whole:
            yield Recipe(encoding, head=start, tail=end, inside=True)


def _may_be_trimmed(encoding: Encoding | None, sample: Sequence[bytes]) -> bool:
    """Whether any trim could read better. Most names that reach the search are encrypted, and none can.

    Each of the pieces is decoded once from each place in a group, which shows what every trim would.
    """
    if encoding is None:
        return True
    texts = [encoding.bare(piece) for piece in sample]
    if not all(map(encoding.fits, texts)):  # the trim may be what takes other characters away
        return True
    longest_trim = LONGEST_NONCE + LONGEST_CHECKSUM
    if encoding.bits == 4:  # `_trimmed` takes only characters from hex, and no decoded bytes
        longest_trim //= encoding.group
    if usual_length(texts) * encoding.bits // 8 < longest_trim + LEAST_RUN:
        return True
    for phase in range(encoding.group):
        decoded = [encoding.decode_bare(text[phase:]) for text in texts]
        if holds_format(b"".join(decoded[:2])) or any(map(holds_run, decoded)):
            return True
    return False


def choose(transfer: Transfer, *, decoded: bool = False, thorough: bool = True) -> tuple[int, Recipe] | None:
    """The recipe that reads best, and its score. Of equals, the one that structure suggests."""
    pieces = [piece.data for piece in transfer.pieces]
    sample = pieces[:SAMPLE]

    def score(recipe: Recipe, tag: int = 0) -> tuple[int, Recipe]:
        points = plausibility(recipe.apply(sample, transfer.gaps))
        # A tag that happens to be text must not win its place by adding to the text.
        return (points + 2 * tag * len(sample) if 0 < points < FORMAT_SCORE else points), recipe

    def better(best: tuple[int, Recipe], recipes: Iterator[Recipe]) -> tuple[int, Recipe]:
        found = max(map(score, recipes), key=lambda scored: scored[0], default=best)
        return found if found[0] > max(best[0], LEAST_TRIMMED_SCORE) else best

    plain = [score(recipe, tag) for recipe, tag in _plain(pieces, sample, decoded)]
    if not plain:
        return None
    best = max(plain, key=lambda scored: scored[0])
    if not thorough:
        return best
    is_clean = best[0] >= max(1, len(best[1].apply(sample, transfer.gaps)) - BREAK_COST)
    if is_clean:
        return best
    nonces = range(1, LONGEST_NONCE + 1)
    checksums = range(1, LONGEST_CHECKSUM + 1)
    for encoding in dict.fromkeys(recipe.encoding for _, recipe in plain):
        if not _may_be_trimmed(encoding, sample):
            continue
        best = better(best, _trimmed(encoding, sample, product(nonces, [0])))
        best = better(best, _trimmed(encoding, sample, product({0, best[1].head}, checksums)))
        if best[1].tail:
            best = better(best, _trimmed(encoding, sample, product(nonces, [best[1].tail])))
    return best
