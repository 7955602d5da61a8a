"""Which queries are wanted, and what is asked about them."""

import ipaddress
import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

import dns.exception
import dns.name
import msgspec

from exfilwatch.appliance.archive.files import HOUR
from exfilwatch.appliance.archive.schema import PLAIN
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.errors import InputError

if TYPE_CHECKING:
    from exfilwatch.detector.cases.case import Case

MOST_DOMAINS = 256  # of a case, that are searched for
LAST_TIME = 1e10  # seconds since the epoch; later than any query
_AROUND_CASE = HOUR  # seconds before and after a case, in which a handshake or a goodbye may lie


class Search(msgspec.Struct, frozen=True):
    """What is left empty matches every query. Make one with `of`, `of_channel` or `of_case`."""

    zones: tuple[str, ...] = ()  # as `spelled`; each covers all under it
    clients: tuple[str, ...] = ()  # hosts and networks, each perhaps with @site
    since: float | None = None
    until: float | None = None  # both ends count
    has_no_domain: bool = False

    @classmethod
    def of(
        cls, domain: str = "", client: str = "", since: float | None = None, until: float | None = None
    ) -> "Search":
        """From what a person typed. Raises InputError.

        >>> print(Search.of("Example.COM.", "10.0.0.0/8"))
        domain example.com, client 10.0.0.0/8
        """
        for time in (since, until):
            if time is not None and not (math.isfinite(time) and 0 <= time <= LAST_TIME):
                raise InputError("give a time between the years 1970 and 2286")
        if since is not None and until is not None and since > until:
            raise InputError(f"the search would end at {when(until)}, before it begins at {when(since)}")
        zones = (spelled(domain),) if domain.strip() else ()
        clients = (_client(client),) if client.strip() else ()
        return cls(zones, clients, since, until)

    @classmethod
    def of_channel(
        cls, client: str, domain: str, since: float | None = None, until: float | None = None
    ) -> "Search":
        """With an empty domain, the client's names that have none."""
        return cls((spelled(domain),) if domain else (), (client,), since, until, has_no_domain=not domain)

    @classmethod
    def of_case(cls, case: "Case") -> "Search":
        """All that its clients asked under its domains, flagged or not, from an hour before to one after."""
        zones = tuple(spelled(domain) for domain in case.domains[:MOST_DOMAINS] if domain)
        since = max(case.first - _AROUND_CASE, 0)
        return cls(zones, tuple(case.clients), since, case.last + _AROUND_CASE, has_no_domain=not zones)

    def at(self, site: str) -> "Search | None":
        """As a site's sensor is asked, which knows its clients without the site. None if it needn't be."""
        parts = map(_without_site, self.clients)
        clients = tuple(client for client, its_site in parts if its_site in ("", site))
        if self.clients and not clients:
            return None
        return msgspec.structs.replace(self, clients=clients)

    def __str__(self) -> str:
        parts = []
        if self.zones:
            parts.append(f"domain {some(self.zones)}")
        if self.has_no_domain:
            parts.append("names with no domain")
        if self.clients:
            parts.append(f"client {some(self.clients)}")
        if self.since is not None:
            parts.append(f"since {when(self.since)}")
        if self.until is not None:
            parts.append(f"until {when(self.until)}")
        return ", ".join(parts) or "all queries"


Kind = Literal["newest", "oldest", "timeline", "hosts", "domains", "zones", "overview", "uses"]


class Question(msgspec.Struct, frozen=True):
    kind: Kind
    search: Search
    limit: int  # rows; in an overview, of each of its lists
    step: int = HOUR  # seconds, of a timeline
    zones: tuple[str, ...] = ()  # as `spelled`, for the kinds "zones" and "uses"


def spelled(typed: str) -> str:
    r"""A name as the column `domain` spells it. Raises InputError.

    >>> spelled("*.Bücher[.]Example."), spelled(r"a\.b.com")
    ('xn--bcher-kva.example', 'a\\046b.com')
    """
    text = typed.strip().replace("[.]", ".").removeprefix("*.").removeprefix(".")
    try:
        name = dns.name.from_text(text.encode() if text.isascii() else text)
    except (dns.exception.DNSException, UnicodeError) as error:
        raise InputError(f"{typed!r} is not a domain name: {error}") from None
    labels = [label.lower() for label in name.labels if label]
    if not labels:
        raise InputError(f"{typed!r} is not a domain name: it has no label")
    return ".".join("".join(map(_spelled_byte, label)) for label in labels)


def displayed(domain: str) -> str:
    """A value of the column `domain`, as cases spell it."""
    return names.to_text(names.from_text(domain)) if "\\" in domain else domain


def network_of(client: str) -> hosts.Network | None:
    try:
        return ipaddress.ip_network(client) if "/" in client else None
    except ValueError:
        return None


def when(ts: float) -> str:
    return datetime.fromtimestamp(ts, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def some(items: Iterable[str], most: int = 5) -> str:
    listed = list(items)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return " ".join(listed[:most]) + more


def _spelled_byte(byte: int) -> str:
    return chr(byte) if byte in PLAIN else f"\\{byte:03d}"


def _client(typed: str) -> str:
    host, site = _without_site(typed.strip().lower())
    if "/" in host and hosts.address_of(host.partition("/")[0]):  # a log may name a host with a slash
        try:
            host = str(ipaddress.ip_network(host, strict=False))
        except ValueError:
            raise InputError(f"{typed!r} is not a network; give one such as 10.1.0.0/16") from None
    elif not (host.isascii() and host.isprintable()) or hosts.address_of(host):
        aliases: dict[int, str] = {}
        host = hosts.to_text(hosts.from_text(host, aliases), aliases)
    return f"{host}@{site}" if site else host


def _without_site(client: str) -> tuple[str, str]:
    host, at, site = client.rpartition("@")
    return (host, site) if at and hosts.SITE.fullmatch(site) else (client, "")
