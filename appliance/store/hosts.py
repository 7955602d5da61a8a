"""The name and the owner of each host, from a table that the user supplies."""

import ipaddress
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from exfilwatch.appliance.store import audit
from exfilwatch.appliance.store.schema import hosts
from exfilwatch.sensor.hosts import address_of


class Host(NamedTuple):
    address: str  # a client or a network, perhaps with @site
    name: str
    owner: str

    @property
    def description(self) -> str:
        return ", ".join(filter(None, (self.name, self.owner)))


class Directory:
    """Looks clients up for as long as the connection is open."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._is_empty = connection.scalar(select(hosts.c.address).limit(1)) is None

    def get(self, client: str) -> Host | None:
        """The client's own row, or else that of the narrowest network that holds the client."""
        if self._is_empty:
            return None
        candidates = _candidates(client)
        rows = self._connection.execute(select(hosts).where(hosts.c.address.in_(candidates)))
        return min(
            (Host(*row) for row in rows), key=lambda host: candidates.index(host.address), default=None
        )

    def address_named(self, name: str) -> str | None:
        """Of the one row with this name, in any letter case."""
        query = select(hosts.c.address).where(func.lower(hosts.c.name) == func.lower(name.strip()))
        found = self._connection.scalars(query.limit(2)).all()
        return found[0] if len(found) == 1 else None

    def describe(self, client: str) -> str:
        """Such as "laptop-17, Ana Ruiz"; empty for a client that the table lacks."""
        host = self.get(client)
        return host.description if host else ""

    def named(self, client: str) -> str:
        description = self.describe(client)
        return f"{client} ({description})" if description else client


def replace_all(connection: Connection, table: Sequence[Host], who: str) -> None:
    connection.execute(hosts.delete())
    if table:
        connection.execute(hosts.insert(), [host._asdict() for host in table])
    audit.add(connection, who, "hosts replaced", f"rows: {len(table):,}")


def listed(connection: Connection) -> list[Host]:
    return [Host(*row) for row in connection.execute(select(hosts).order_by(hosts.c.address))]


def _candidates(client: str) -> list[str]:
    """The addresses of the rows that would cover the client, the narrowest first."""
    address = address_of(client)
    if address is None:
        return [client, client.rpartition("@")[0]]
    _, at, site = client.partition("@")
    whole = ipaddress.ip_network(ipaddress.ip_address(address.packed))  # without any scope
    networks = [whole.supernet(bits) for bits in range(1, whole.max_prefixlen + 1)]
    return [f"{place}{ending}" for place in (address, *networks) for ending in (at + site, "")]
