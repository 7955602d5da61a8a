"""A day from a week or two ago, to compare with when a day is like the one before it.

A change that is spread over a week moves no day far from the last, and one that came on Friday is
history by Monday.
"""

from collections.abc import Sequence

from exfilwatch.detector.drift.diagnosis.thresholds import THRESHOLDS
from exfilwatch.detector.drift.diagnosis.window import Window


def kept(earlier: Sequence[Window], ended: Window) -> list[Window]:
    """The days to keep, now that this one has ended: one of each of the last two weeks.

    The first day of all is passed over, since it is seldom whole and no channel has a history in it.
    """
    is_due = not earlier or ended.end - earlier[-1].end >= THRESHOLDS.slow_reference_seconds
    if is_due and ended.history and ended.queries:
        return [*earlier[-1:], ended]
    return list(earlier)


def chosen(earlier: Sequence[Window], reference: Window) -> Window | None:
    """The oldest that was kept, if it is older than the usual reference."""
    return earlier[0] if earlier and earlier[0].end < reference.start else None
