"""What an allow-list entry would cover, for an analyst to see before adding it."""

from typing import NamedTuple

from sqlalchemy import Connection

from exfilwatch.appliance.blocking import never_block
from exfilwatch.appliance.store import allowed, context, queue
from exfilwatch.appliance.store.cases import Filter
from exfilwatch.appliance.store.queue import Item
from exfilwatch.detector.evidence.allowlist import Allow
from exfilwatch.sensor import domains, hosts, names, tenants
from exfilwatch.sensor.errors import InputError

_LOOKED_AT = 200  # of the latest cases and reviews that may match


class Coverage(NamedTuple):
    entry: str  # as it would be listed
    zone: str  # empty for every name
    network: str  # empty for every client
    hosts: int | None  # that use the zone's domain, if that is known
    cases: list[Item]  # recent ones, and reviews, with traffic that it covers
    warnings: list[str]
    needs_force: bool  # a warning is so grave that the analyst must say that the entry is meant
    refusal: str  # why it can't be added at all, or ""


def of_entry(connection: Connection, text: str) -> Coverage:
    allow = allowed.parse(text)
    zone = names.to_text(allow.zone) if allow.zone else ""
    covered = _covered(connection, allow, zone)
    many_owners = never_block.many_owners(allow.zone) if zone else ""
    is_exfil = any(item.verdict == "exfil" for item in covered)
    warnings = []
    if is_exfil:
        warnings.append("traffic that it covers was labelled exfil")
    if many_owners:
        warnings.append(f"{zone} is no one owner's: {many_owners}, and any of them could run a tunnel")
    if not zone:
        warnings.append(
            "it covers every name that these clients ask for, so a tunnel from them opens no case"
        )
    return Coverage(
        allow.to_text(),
        zone,
        str(allow.network or ""),
        _hosts(connection, allow),
        covered,
        warnings,
        needs_force=is_exfil or bool(many_owners and not allow.network),
        refusal=_refusal(connection, allow),
    )


def add(connection: Connection, text: str, reason: str, who: str, force: bool) -> Coverage:
    """Add the entry, unless it needs `force` and lacks it."""
    found = of_entry(connection, text)
    if found.needs_force and not (force or found.refusal):
        raise InputError(f'{"; ".join(found.warnings)}. To add it anyway, give --force, or "force": true')
    allowed.add(connection, text, reason, who)
    return found


def suggested_entry(item: Item) -> str:
    """The item's first domain; under a shared suffix, its tenant, or nothing if it has several."""
    if not item.domains:
        return ""
    domain = item.domains[0]
    under = [name for name in item.samples if name.lower().endswith(f".{domain}")]
    owners = {
        tenants.tenant_of(names.from_text(name)) or names.from_text(domain) for name in under or [domain]
    }
    owner, *others = owners
    return "" if others or tenants.is_shared_suffix(owner) else names.to_text(owner)


def zones_of(item: Item) -> set[str]:
    """The item's domains and sample names, and every name above them."""
    found = set()
    for name in (*item.domains, *item.samples):
        labels = name.lower().split(".")
        found |= {".".join(labels[start:]) for start in range(len(labels))}
    return found


def has_client(allow: Allow, item: Item) -> bool:
    """Whether the entry is for any of the item's clients."""
    if not allow.network:
        return True
    addresses = filter(None, map(hosts.address_of, item.clients))
    return any(address in allow.network for address in addresses)


def _covered(connection: Connection, allow: Allow, zone: str) -> list[Item]:
    if zone:
        filters = [Filter(domain=zone), Filter(text=zone)]  # cases of a domain above it, and of those below
    elif allow.network and allow.network.num_addresses == 1:
        address = str(allow.network.network_address)
        filters = [Filter(client=address), Filter(text=f"{address}@")]  # in a fleet, at any site
    else:
        filters = [Filter()]
    latest: dict[str, Item] = {}
    for wanted in filters:
        # Those labelled exfil come first, and are found however many newer ones match.
        found = queue.find(connection, "exfil", wanted, _LOOKED_AT)
        found += queue.find(connection, "all", wanted, _LOOKED_AT)
        latest |= {item.id: item for item in found}
    of_clients = [item for item in latest.values() if has_client(allow, item)]
    return [item for item in of_clients if not zone or zone in zones_of(item)]


def _hosts(connection: Connection, allow: Allow) -> int | None:
    registered = domains.domain_of(allow.zone) if allow.zone else None
    domain = names.to_text(registered) if registered else ""
    history = context.histories(connection, [domain]).get(domain)
    return history.hosts if history else None


def _refusal(connection: Connection, allow: Allow) -> str:
    try:
        allowed.check(connection, allow)
    except InputError as error:
        return str(error)
    return ""
