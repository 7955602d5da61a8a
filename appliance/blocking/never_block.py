"""Names that are never blocked, whatever the traffic shows."""

import re
from functools import cache
from importlib.resources import files

from publicsuffixlist import PublicSuffixList

from exfilwatch.sensor import names

ORIGIN = "exfilwatch.rpz"
LONGEST = names.MAX_NAME - len(names.from_text(f"*.{ORIGIN}"))

_PLAIN_LABEL = re.compile(rb"[a-z0-9_-]+")
_FOR_TRIALS = ("test", "example")  # RFC 2606: on no list, but no site's own zone either


def is_writable(wire: bytes) -> bool:
    """Whether the name means just itself in a zone file, and fits there with its wildcard."""
    return len(wire) <= LONGEST and all(map(_PLAIN_LABEL.fullmatch, names.to_labels(wire)))


def objection(wire: bytes) -> str:
    """Why the name can't be blocked, or nothing."""
    text = names.to_text(wire)
    last = text.rpartition(".")[2]
    suffixes, parents = _public_suffixes()
    if not wire or not is_writable(wire):
        return "it has characters or a length that no registered name has"
    if last == "arpa":
        return "it is a local zone" if f".{text}".endswith(".home.arpa") else "it is in a reverse zone"
    # This also keeps out rpz-ip, rpz-nsdname and the like, which are triggers only as the last label.
    if last not in _FOR_TRIALS and suffixes.publicsuffix(text, accept_unknown=False) is None:
        return f"it is a local zone: .{last} is no public top-level domain"
    if suffixes.is_public(text):
        return "it is a public suffix, under which many owners have names"
    if text in parents:
        return f"it holds the public suffix {parents[text]}, under which many owners have names"
    return ""


@cache
def _public_suffixes() -> tuple[PublicSuffixList, dict[str, str]]:
    """Both sections of the list, and a rule under each name that has one under it."""
    text = files("publicsuffixlist").joinpath("public_suffix_list.dat").read_text("utf-8")
    rules = [line.split(".") for line in text.splitlines() if line and not line.startswith(("//", "!"))]
    parents = {".".join(rule[at:]): ".".join(rule) for rule in rules for at in range(1, len(rule))}
    return PublicSuffixList(), parents
