"""A user's list of bad zones, as text."""

import re
from collections.abc import Iterable

from exfilwatch.appliance.archive.searching.search import displayed, spelled
from exfilwatch.appliance.blocking import never_block
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.errors import InputError

_HOST_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)+")


def zone_from_text(typed: str) -> str:
    """As cases spell it. Raises InputError for what is no domain, or would name every tenant's users.

    >>> zone_from_text("*.Evil[.]Example.")
    'evil.example'
    """
    zone = displayed(spelled(typed))
    if not _HOST_NAME.fullmatch(zone) or hosts.address_of(zone):
        raise InputError(f"{typed.strip()!r} is not a domain such as evil.example")
    if objection := never_block.many_owners(names.from_text(zone)):
        raise InputError(f"{zone} is too wide: {objection}")
    return zone


def zones_from_lines(lines: Iterable[str], source: str) -> list[str]:
    """One on each line, and `#` starts a comment."""
    zones = []
    for number, line in enumerate(lines, 1):
        if typed := line.partition("#")[0].strip():
            try:
                zones.append(zone_from_text(typed))
            except InputError as error:
                raise InputError(f"{source}, line {number}: {error}") from None
    return zones
