"""Which of the readers' reasons for skipping a record mean that the input is broken."""

from collections import Counter
from collections.abc import Mapping

from exfilwatch.sensor.tally import Tally

# A fleet's sensor loses queries for these two reasons.
NO_ROOM = "dropped: the spool had no room"
UNREADABLE = "dropped: a file of the spool was damaged"

# The reasons are spelled out, since importing every reader would slow the start. A test compares them.
FAULTS = {
    "undecodable": (
        "unknown link type",
        "malformed",
        "nested too deeply",
        "not DNS",
        "damaged dnstap message",
        "malformed DNS message",
        "dnstap framing lost",
        "not a domain name",
        "not a JSON object",
        "more cells than the header",
        "line longer than 1 MiB",
    ),
    "truncated": ("cut by the snap length", "never completed", "dnstap frame cut off"),
    "incomplete": ("no query name", "no client", "no time"),
    "dropped": ("dropped by the kernel", "dropped: scoring fell behind dnstap", NO_ROOM, UNREADABLE),
    "mistimed": ("unreadable time", "time rounded by a spreadsheet"),
}
WILD = "wild timestamps set aside"
# The window itself counts these two.
UNTYPED = "untyped"
BACKWARD = "backward"


def faults(tally: Tally, counts: Mapping[str, int]) -> Counter[str]:
    """Running totals, from the readers' tally and `Pipeline.counts`.

    Give `Window.add_faults` the difference of two of these.
    """
    lost = {fault: sum(tally.skipped[reason] for reason in reasons) for fault, reasons in FAULTS.items()}
    lost[WILD] = counts.get(WILD, 0)
    return Counter({fault: count for fault, count in lost.items() if count > 0})


def shares(counted: Counter[str], queries: int) -> dict[str, float]:
    """Each fault's share of the records that held a query, or may have."""
    records = max(queries + sum(counted[fault] for fault in FAULTS), 1)
    counts = {fault: counted[fault] for fault in (*FAULTS, UNTYPED)}
    counts["mistimed"] += counted[WILD] + counted[BACKWARD]
    return {fault: min(count / records, 1.0) for fault, count in counts.items()}
