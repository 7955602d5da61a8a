"""Whether a column of values, one from each name, counts or names a session."""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

from exfilwatch.detector.payload.transfers import commonest, unwrapped

COUNTING_SHARE = 0.6  # of a counter's steps that are its usual step; the others are gaps
SPARSE = 8  # times as many values must be possible as are seen, or random ones would look counted too
FEW_SESSIONS = 8  # may be interleaved with no counter to tell them from a checksum
LEAST_SHARED = 3  # numbers that such sessions must have in common
LARGEST_STEP = 255  # an offset moves by at most one name's length
LARGEST_HEADER = 32  # bytes or characters


class Count(NamedTuple):
    """How well a column counts."""

    explained: int  # steps
    step: int  # 0 for an offset that moves by each piece's length
    header: int = 0  # for such an offset, how much of each piece it leaves out


def _steps(pairs: Sequence[tuple[int, int]]) -> Count | None:
    steps = [after[0] - before[0] for before, after in pairwise(pairs)]
    least = max(1, COUNTING_SHARE * len(steps))
    unexplained = [length - moved for (_, length), moved in zip(pairs, steps, strict=False)]
    most_distinct = len(steps) - least + 1  # with more, no value is common enough; random data ends here
    if len(set(steps)) > most_distinct and len(set(unexplained)) > most_distinct:
        return None
    step, count = commonest(steps)
    if step == 1 and count >= least:
        return Count(count, 1)
    header, offsets = commonest(unexplained)
    if step > 0 and 0 <= header <= LARGEST_HEADER and offsets >= max(2, least, count):
        return Count(offsets, 0, header)
    if 0 < step <= LARGEST_STEP and count >= max(2, least):
        return Count(count, step)
    return None


def counting(numbers: Sequence[int], lengths: Sequence[int], modulus: int) -> Count | None:
    """Numbers count if they step evenly as they arrive, or, being few of those possible, once sorted."""
    pairs = list(zip(numbers, lengths, strict=True))
    firsts = list(dict(pairs).items())  # sessions that run side by side count alike
    by_value = sorted(firsts)
    counts = [_steps(pairs)]
    if LEAST_SHARED <= len(firsts) < len(pairs):
        counts.append(_steps(firsts))
    if SPARSE * len(by_value) <= modulus and FEW_SESSIONS * len(by_value) >= len(pairs):
        counts.append(_steps(by_value))
    return max(filter(None, counts), default=None)


def continued(numbers: list[int], modulus: int) -> list[int]:
    """The numbers unwrapped, if the counter is seen to pass from its highest values to its lowest."""
    edge = max(1, modulus // 50)
    if any(before >= modulus - edge and after < edge for before, after in pairwise(numbers)):
        spread = set(numbers)
        if len(spread) < len(numbers) or SPARSE * len(spread) <= modulus:
            return unwrapped(numbers, modulus)
    return numbers


def names_sessions(values: Sequence[Hashable], numbers: Sequence[int] | None) -> bool:
    """A session's id stays for a run of names, or for a run of the counter. A checksum does neither."""
    different = len(set(values))
    if different == 1:
        return True
    if 2 * different > len(values) + 1:
        return False
    if 2 * sum(before == after for before, after in pairwise(values)) >= len(values) - 1:
        return True
    if numbers is None:
        return different <= FEW_SESSIONS and 3 * different <= len(values)
    following = dict(pairwise(sorted(set(numbers))))
    seen = set(zip(values, numbers, strict=True))
    return 2 * sum((value, following.get(number)) in seen for value, number in seen) >= len(seen)
