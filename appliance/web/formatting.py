"""Values as pages write them."""

import re
import unicodedata
from datetime import UTC, datetime

from markupsafe import Markup

_ID = re.compile(r"(?:(?<=for )|(?<=case ))([r0-9a-f][0-9a-f]{11})\b")
_PERIODS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
_HIDDEN = ("Cc", "Cf", "Cs", "Zl", "Zp")  # Unicode's categories for control, format and separator characters


def visible(value: object) -> object:
    """Spells out characters that would hide or reorder text. Every value in a page passes here."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return "".join(map(_visible_character, value))


def _visible_character(character: str) -> str:
    if character != "\n" and unicodedata.category(character) in _HIDDEN:
        return ascii(character).strip("'")
    return character


def moment(ts: float) -> str:
    """In UTC, like the charts; with the year if it is long ago."""
    then = datetime.fromtimestamp(ts, UTC)
    is_recent = abs((datetime.now(UTC) - then).days) < 300
    return f"{then.day} {then:%b %H:%M}" if is_recent else f"{then.day} {then:%b %Y %H:%M}"


def period(seconds: int) -> str:
    """As in "each 5 minutes" and "each hour"."""
    unit, length = next(one for one in _PERIODS if seconds % one[1] == 0)
    return unit if seconds == length else f"{seconds // length} {unit}s"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def size(count: float) -> str:
    for unit, step in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= step:
            decimals = 1 if count < 10 * step else 0
            return f"{count / step:,.{decimals}f} {unit}"
    return f"{count:.0f} B"


def split_ids(text: str) -> list[str]:
    """Every second part is the id of a case or a review."""
    return _ID.split(text)


def split_name(name: str, domains: list[str]) -> tuple[str, str]:
    """The part that may carry data, and the domain after it."""
    lower = name.lower()
    ending = next((len(domain) + 1 for domain in domains if lower.endswith(f".{domain}")), 0)
    return name[: len(name) - ending], name[len(name) - ending :]
