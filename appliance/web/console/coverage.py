"""What an allow-list entry would cover, for an analyst to see before adding it."""

from typing import NamedTuple

from sqlalchemy import Connection

from exfilwatch.appliance.store import context, queue
from exfilwatch.appliance.store.cases import Filter
from exfilwatch.appliance.store.queue import Item
from exfilwatch.detector.evidence.allowlist import Allow
from exfilwatch.sensor import domains, hosts, names
from exfilwatch.sensor.errors import InputError

_LOOKED_AT = 200  # of the latest cases and reviews that may match


class Coverage(NamedTuple):
    entry: str  # as it would be listed
    zone: str  # empty for every name
    network: str  # empty for every client
    hosts: int | None  # that use the zone's domain, if that is known
    cases: list[Item]  # recent ones, and reviews, with traffic that it covers
    warnings: list[str]


def of_entry(connection: Connection, text: str) -> Coverage:
    try:
        allow = Allow.from_text(text)
    except ValueError as error:
        raise InputError(str(error)) from None
    zone = names.to_text(allow.zone) if allow.zone else ""
    registered = domains.domain_of(allow.zone) if zone else None
    domain = names.to_text(registered) if registered else ""
    if allow.network and allow.network.num_addresses == 1 and not domain:
        address = str(allow.network.network_address)
        wanted = [Filter(client=address), Filter(text=f"{address}@")]  # in a fleet, at any site
    else:
        wanted = [Filter(domain=domain) if domain else Filter(text=zone)]
    latest = [item for one in wanted for item in queue.find(connection, "all", one, _LOOKED_AT)]
    covered = [item for item in latest if _covers(allow, zone, item)]
    warnings = []
    if any(item.verdict == "exfil" for item in covered):
        warnings.append("traffic that it covers was labelled exfil")
    if not zone:
        warnings.append(
            "it covers every name that these clients ask for, so a tunnel from them opens no case"
        )
    elif not domain:
        warnings.append(f"{zone} is a public suffix, so anyone can register a name that it covers")
    history = context.histories(connection, [domain]).get(domain)

    users = history.hosts if history else None
    return Coverage(allow.to_text(), zone, str(allow.network or ""), users, covered, warnings)


def _covers(allow: Allow, zone: str, item: Item) -> bool:
    under = any(f".{name.lower()}".endswith(f".{zone}") for name in (*item.domains, *item.samples))
    if zone and not under:
        return False
    return not allow.network or any(_holds(allow, client) for client in item.clients)


def _holds(allow: Allow, client: str) -> bool:
    address = hosts.address_of(client)
    return bool(allow.network and address and address in allow.network)
