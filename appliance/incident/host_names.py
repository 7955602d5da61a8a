"""Searching by the name that the users' table of hosts gives an address, such as laptop-17.

A log may call its clients by the same names, so a name never stops finding the client that has it.
"""

from dataclasses import replace

import msgspec
from sqlalchemy import Connection

from exfilwatch.appliance.archive.searching.search import Search
from exfilwatch.appliance.store import hosts, queue
from exfilwatch.appliance.store.cases import Filter


def in_search(connection: Connection, search: Search) -> Search:
    """Of the archive, which is searched for both the name and its address."""
    addresses = filter(None, map(hosts.Directory(connection).address_named, search.clients))
    return msgspec.structs.replace(search, clients=tuple(dict.fromkeys([*search.clients, *addresses])))


def in_filter(connection: Connection, wanted: Filter) -> Filter:
    """Of cases and reviews."""
    wanted = replace(wanted, client=_address(connection, wanted.client) or wanted.client)
    address = _address(connection, wanted.text)
    if address and not wanted.client:
        return replace(wanted, text="", client=address)  # as text, 10.1.2.3 would find 10.1.2.30 too
    return replace(wanted, text=address or wanted.text)


def _address(connection: Connection, name: str) -> str | None:
    if not name.strip():  # which is the name of every row that has only an owner
        return None
    address = hosts.Directory(connection).address_named(name)
    if address and not queue.find(connection, "all", Filter(client=name), 1):
        return address
    return None
