"""The count of what a source read, and of what it could not use."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    """Readers add to this as they go, so that nothing vanishes silently."""

    bytes_read: int = 0  # of the file as stored, for a progress bar
    packets: int = 0  # of captures
    records: int = 0  # rows, lines or frames of every other source
    queries: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by reason, in words that a user reads
    warnings: list[str] = field(default_factory=list)  # one line each, naming the source
    problem: str = ""  # why a live source is losing queries or can't be read; empty while all is well
