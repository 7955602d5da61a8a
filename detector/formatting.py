"""Numbers as a diagnosis and a report write them."""

_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"


def percent(share: float) -> str:
    """Two digits, but never a few as none or most as all."""
    if 0 < share < 1e-5 or 0.99 < share < 1:
        return "<0.001%" if share < 0.5 else ">99%"
    return f"{float(f'{100 * share:.2g}'):g}%"


def duration(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= 2 * size), ("seconds", 1))
    amount = figure(round(seconds / size, 1))
    return f"{amount} {unit.removesuffix('s') if amount == '1' else unit}"
