"""Names that are never blocked, whatever the traffic shows."""

from functools import cache
from importlib.resources import files

from exfilwatch.appliance.blocking import cut_names, rpz
from exfilwatch.sensor import names, tenants

_FOR_TRIALS = ("test", "example")  # RFC 2606: on no list, but no site's own zone either
_IS_PUBLIC = "it is a public suffix, under which many owners have names"


def objection(wire: bytes) -> str:
    """Why the name can't be blocked, or nothing."""
    if cut_names.unknown_length(wire):
        return cut_names.REFUSAL
    if not wire or not rpz.is_writable(wire):
        return "it has characters or a length that no registered name has"
    text = names.to_text(wire)
    top = text.rpartition(".")[2]
    if top == "arpa":
        return "it is a local zone" if f".{text}".endswith(".home.arpa") else "it is in a reverse zone"
    # This also keeps out rpz-ip, rpz-nsdname and the like, which are triggers only as the last label.
    if top not in _FOR_TRIALS and _public_suffix(text) is None:
        return f"it is a local zone: .{top} is no public top-level domain"
    if text in _FOR_TRIALS:
        return _IS_PUBLIC
    return many_owners(wire)


def many_owners(wire: bytes) -> str:
    """Why the names under a zone have many owners, or nothing."""
    text = names.to_text(wire)
    if _public_suffix(text) == text or tenants.is_shared_suffix(wire):
        return _IS_PUBLIC
    suffix = _suffix_under().get(text)
    return f"it holds the public suffix {suffix}, under which many owners have names" if suffix else ""


def _public_suffix(text: str) -> str | None:
    suffix: str | None = tenants.public_suffixes().publicsuffix(text, accept_unknown=False)
    return suffix


@cache
def _suffix_under() -> dict[str, str]:
    """For each name that has rules of the list under it, one of those rules."""
    text = files("publicsuffixlist").joinpath("public_suffix_list.dat").read_text("utf-8")
    rules = [line.split(".") for line in text.splitlines() if line and not line.startswith(("//", "!"))]
    return {".".join(rule[at:]): ".".join(rule) for rule in rules for at in range(1, len(rule))}
