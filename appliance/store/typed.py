"""What a person typed into a search, as conditions on the columns that hold clients and domains."""

import ipaddress
from contextlib import suppress

from sqlalchemy import ColumnElement, Connection, bindparam, select

from exfilwatch.sensor import hosts


def plain(typed: str) -> str:
    """A name as it is stored, from the ways in which reports and logs write one.

    >>> plain(" *.Example[.]COM. "), plain("https://a.example.com:8443/x")
    ('example.com', 'a.example.com')
    """
    text = typed.strip().lower().replace("[.]", ".")
    scheme, _, rest = text.partition("://")
    if scheme in ("http", "https", "hxxp", "hxxps"):
        text = rest.partition("/")[0].partition(":")[0]
    return text.removeprefix("*.").strip(".") or text


def name_and_parents(typed: str) -> list[str]:
    """Any of these may be the name's domain."""
    name = plain(typed)
    if not name.isascii():
        with suppress(UnicodeError):
            name = name.encode("idna").decode()
    labels = name.split(".")
    return [".".join(labels[at:]) for at in range(len(labels))]


def client_text(typed: str) -> str:
    """A client as cases spell it."""
    aliases: dict[int, str] = {}
    return hosts.to_text(hosts.from_text(typed.strip(), aliases), aliases)


def network(typed: str) -> hosts.Network | None:
    """Perhaps with @site, which is left off."""
    address = typed.strip().partition("@")[0]
    try:
        return ipaddress.ip_network(address, strict=False) if "/" in address else None
    except ValueError:
        return None


def is_client(connection: Connection, column: ColumnElement[str], typed: str) -> ColumnElement[bool]:
    """The host, or any in the network. Without @site, at any site."""
    wanted = network(typed)
    if wanted is None:
        client = client_text(typed)
        return (column == client) | column.startswith(f"{client}@", autoescape=True)
    site = typed.strip().lower().partition("@")[2]
    inside = []
    for client in connection.scalars(select(column).distinct().where(column.is_not(None))):
        address = hosts.address_of(client)
        if address and address in wanted and site in ("", client.partition("@")[2]):
            inside.append(client)
    # Written into the statement, since a large network has more hosts than a statement has parameters.
    return column.in_(bindparam(None, inside, column.type, expanding=True, literal_execute=True))


def has_text(connection: Connection, column: ColumnElement[str], typed: str) -> ColumnElement[bool]:
    """The column holds part of the text, or the client or a domain that the text names."""
    if network(typed):
        return is_client(connection, column, typed)
    named = [*name_and_parents(typed), client_text(typed)]
    return column.contains(client_text(plain(typed)), autoescape=True) | column.in_(named)
