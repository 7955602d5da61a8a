"""Numbers as a diagnosis and a report write them."""

_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))


def figure(value: float) -> str:
    """Three digits, or the whole number from 100 up: 0.123, 12.3, 1,235."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"


def percent(share: float) -> str:
    """Two digits, but never a few as none or most as all."""
    if 0 < share < 1e-5:
        return "<0.001%"
    if 0.99 < share < 1:
        return ">99%"
    rounded = float(f"{100 * share:.2g}")
    return f"{rounded:g}%"


def counted(number: int, noun: str) -> str:
    """For a noun whose plural ends in s: 1 label, 1,200 labels."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def duration(seconds: float) -> str:
    """In the largest unit of which there are at least two: 90 minutes, 2.5 hours."""
    for unit, size in _UNITS:
        if seconds >= 2 * size:
            return f"{figure(round(seconds / size, 1))} {unit}"
    amount = figure(round(seconds, 1))
    return "1 second" if amount == "1" else f"{amount} seconds"
