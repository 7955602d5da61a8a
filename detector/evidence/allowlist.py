"""Allow-list entries, and their text form."""

import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from exfilwatch.sensor import names
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.hosts import Network

_LOOKS_LIKE_ADDRESS = re.compile(r"[\d.*-]+|.*[:/].*")
_DOMAIN = re.compile(r"(?:[\w-]|\\.)+(?:\.(?:[\w-]|\\.)+)*\.?")


@dataclass(frozen=True)
class Allow:
    """Covers a name and all under it, or a client network, or the one only for the other."""

    zone: bytes = b""
    network: Network | None = None
    reason: str = ""

    @classmethod
    def from_text(cls, line: str, strict: bool = False) -> "Allow":
        """From `example.com`, `10.1.0.0/16` or both, then optionally `# the reason`.

        If `strict`, 10.1.2.3/16 is refused, and not widened to its network.
        """
        entry, _, reason = line.partition("#")
        words = entry.replace(",", " ").replace(";", " ").split()
        addresses = [word for word in words if _LOOKS_LIKE_ADDRESS.fullmatch(word)]
        zones = [word.removeprefix("*").removeprefix(".") for word in words if word not in addresses]
        if not words or len(addresses) > 1 or len(zones) > 1 or not all(map(_DOMAIN.fullmatch, zones)):
            raise ValueError(f"{entry.strip()!r} is not a domain, a client network, or one of each")
        network = _network(addresses[0], strict) if addresses else None
        if not zones and network and network.prefixlen == 0:
            raise ValueError(f"{addresses[0]} would allow every query")
        zone = _zone(zones[0]) if zones else b""
        return cls(zone, network, reason.strip())

    def to_text(self) -> str:
        words = [names.to_text(self.zone) if self.zone else "", str(self.network or "")]
        return " ".join(filter(None, words))


def from_lines(lines: Iterable[str], source: str) -> list[Allow]:
    entries = []
    for number, line in enumerate(lines, 1):
        if line.partition("#")[0].strip():
            try:
                entries.append(Allow.from_text(line))
            except ValueError as error:
                raise InputError(f"{source}, entry {number}: {error}") from None
    return entries


def reputation_services() -> list[Allow]:
    path = Path(__file__).parent / "data" / "reputation.txt"
    return from_lines(path.read_text("utf-8").splitlines(), path.name)


def refuse_whole_forwarders(entries: Iterable[Allow], forwarders: Iterable[str]) -> None:
    addresses = [ipaddress.ip_address(forwarder) for forwarder in forwarders]
    for entry in entries:
        for address in addresses:
            if not entry.zone and entry.network and address in entry.network:
                raise InputError(
                    f"allow-list entry {entry.to_text()} covers the forwarder {address}, and so every "
                    "client behind it; add a domain to the entry"
                )


def _network(word: str, strict: bool) -> Network:
    if "://" in word:
        raise ValueError(f"{word!r} is a URL; give only its domain")
    try:
        address = ipaddress.ip_interface(word)
    except ValueError:
        raise ValueError(f"{word!r} is not a domain, or a client network such as 10.1.0.0/16") from None
    if strict and address.ip != address.network.network_address:
        raise ValueError(f"{word} is ambiguous: give {address.ip} for one host, or {address.network} for all")
    return address.network


def _zone(word: str) -> bytes:
    try:
        return names.from_text(word.lower().encode("idna").decode())
    except UnicodeError:
        raise ValueError(f"{word!r} has a label that is over 63 characters or can't be in a domain") from None
