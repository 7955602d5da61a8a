"""Whether a column of values, one from each name, counts or names a session."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from operator import sub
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


def _steps(numbers: Sequence[int], lengths: Iterable[int], different_lengths: int) -> Count | None:
    steps = list(map(sub, numbers[1:], numbers))
    least = max(1, COUNTING_SHARE * len(steps))
    # The steps that count are all alike, or one for each length. Most data that is no counter ends here.
    different_steps = len(set(steps))
    unusual = len(steps) - least
    if different_steps > unusual + different_lengths:
        return None
    ones = steps.count(1)
    if ones >= least:
        return Count(ones, 1)
    unexplained = list(map(sub, lengths, steps))
    if min(different_steps, len(set(unexplained))) > unusual + 1:
        return None
    step, count = commonest(steps)
    header, offsets = commonest(unexplained)
    if step > 0 and 0 <= header <= LARGEST_HEADER and offsets >= max(2, least, count):
        return Count(offsets, 0, header)
    if 0 < step <= LARGEST_STEP and count >= max(2, least):
        return Count(count, step)
    return None


def counting(numbers: Sequence[int], lengths: Sequence[int], modulus: int) -> Count | None:
    """Numbers count if they step evenly as they arrive, or, being few of those possible, once sorted."""
    length_of = dict(zip(numbers, lengths, strict=True))
    different_lengths = len(set(lengths))
    orders = []
    if LEAST_SHARED <= len(length_of) < len(numbers):  # sessions that run side by side count alike
        orders.append(list(length_of))
    if SPARSE * len(length_of) <= modulus and FEW_SESSIONS * len(length_of) >= len(numbers):
        orders.append(sorted(length_of))
    best = _steps(numbers, lengths, different_lengths)
    for order in orders:
        count = _steps(order, map(length_of.__getitem__, order), different_lengths)
        if count and (not best or count > best):
            best = count
    return best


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
