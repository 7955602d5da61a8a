"""What left, and how it was answered, in the words that every view of a case uses."""

from typing import Any

from exfilwatch.detector.cases.case import Case

_TOLD = 3  # payloads in a sentence
_UNANSWERED = "unanswered"


def payload(summary: dict[str, Any]) -> str:
    """
    >>> payload({"kind": "image", "bytes": 2048, "tool": "dnscat2", "partial": True, "guess": False})
    'image, 2,048 bytes (dnscat2, partial)'
    """
    text = f"{summary['kind']}, {_bytes(summary['bytes'])}" if summary["bytes"] else "no data"
    remarks = [summary["tool"]] if summary["tool"] else []
    if summary["partial"]:
        remarks.append("partial")
    if summary["guess"]:
        remarks.append("a guess")
    return f"{text} ({', '.join(remarks)})" if remarks else text


def left(case: Case) -> str:
    """Empty if nothing was recovered."""
    told = "; ".join(map(payload, case.payloads[:_TOLD]))
    return f"{told}; and more" if len(case.payloads) > _TOLD else told


def nothing_left(case: Case, is_examined: bool) -> str:
    """Why a case has no payload."""
    if not case.origin.has_tunnel:
        return "The names of such a case are not put back together."
    if not is_examined:
        return "The names have not been put back together yet."
    return "Nothing was recovered. Names that can't be decoded may still carry data."


def answers(case: Case) -> str:
    """Empty for a case of packets that are not DNS."""
    if not case.names:
        return ""
    if not case.responses:
        return "the source doesn't show responses"
    codes = {code: count for code, count in case.responses.items() if code != _UNANSWERED}
    share = f"{sum(codes.values()):,} of {sum(case.responses.values()):,} answered"
    if not codes:
        return share
    listed = ", ".join(f"{code} {count:,}" for code, count in sorted(codes.items(), key=lambda one: -one[1]))
    if "NOERROR" in codes and not case.received:  # many logs give the code alone
        return f"{share} ({listed}); the answers were empty, or the source doesn't show their size"
    return f"{share} ({listed}); {_bytes(case.received)} came in"


def _bytes(count: int) -> str:
    return "1 byte" if count == 1 else f"{count:,} bytes"
