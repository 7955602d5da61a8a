"""Suffixes under which anyone can get a name, such as duckdns.org, and whose name is whose there.

They are the private section of the Public Suffix List.
"""

from functools import cache

from publicsuffixlist import PublicSuffixList

from exfilwatch.sensor import names


def is_shared_suffix(zone: bytes) -> bool:
    text = names.to_text(zone.lower())
    if "." not in text:  # a top-level domain is ICANN's, or nobody's
        return False
    return bool(public_suffixes().is_public(text) and not icann_suffixes().is_public(text))


def tenant_of(name: bytes) -> bytes | None:
    """The zone of the tenant whose name this is, in lower case; None unless it is under a shared suffix."""
    labels = names.to_labels(name.lower())
    for start in range(len(labels) - 1):
        if is_shared_suffix(names.from_labels(labels[start + 1 :])):
            return names.from_labels(labels[start:])
    return None


@cache
def public_suffixes() -> PublicSuffixList:
    """Both sections of the list. Reading it takes some 40 ms, so all who need it share this one."""
    return PublicSuffixList()


@cache
def icann_suffixes() -> PublicSuffixList:
    return PublicSuffixList(only_icann=True)
