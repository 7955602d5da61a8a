"""Allow-list entries added at run time, beside those that the settings give."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import audit, keyvalue
from exfilwatch.appliance.store.schema import allowed
from exfilwatch.detector.evidence.allowlist import Allow, refuse_whole_forwarders, reputation_services
from exfilwatch.detector.policy import Policy
from exfilwatch.sensor import names
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.tenants import icann_suffixes

SHIPPED = "shipped"
SETTINGS = "settings"
_POLICY = "policy"


class AllowEntry(NamedTuple):
    entry: str
    reason: str
    who: str  # or SHIPPED or SETTINGS
    ts: float | None  # None for those two, which only the settings can change


def parse(text: str, strict: bool = True) -> Allow:
    try:
        return Allow.from_text(text, strict)
    except ValueError as error:
        raise InputError(str(error)) from None


def check(connection: Connection, allow: Allow) -> None:
    """Raises InputError for an entry that can't be added."""
    entry = allow.to_text()
    if allow.zone and not allow.network and _is_open_to_all(names.to_text(allow.zone)):
        raise InputError(f"{entry} is a public suffix: anyone could register a tunnel's name under it")
    refuse_whole_forwarders([allow], (keyvalue.get(connection, _POLICY) or {}).get("forwarders", []))
    if entry in (known.entry for known in listed(connection)):
        raise InputError(f"{entry} is on the allow-list already")


def add(connection: Connection, text: str, reason: str, who: str) -> Allow:
    allow = parse(text)
    check(connection, allow)
    entry = allow.to_text()
    reason = reason.strip() or allow.reason
    connection.execute(allowed.insert(), {"entry": entry, "reason": reason, "who": who, "ts": time.time()})
    audit.add(connection, who, "allow-list entry added", f"{entry}: {reason}" if reason else entry)
    return allow


def remove(connection: Connection, text: str, who: str) -> Allow:
    allow = parse(text, strict=False)
    entry = allow.to_text()
    if not connection.execute(allowed.delete().where(allowed.c.entry == entry)).rowcount:
        origin = next((known.who for known in listed(connection) if known.entry == entry), "")
        causes = {
            SHIPPED: "is a shipped reputation service; name it in the setting `watch` to watch it",
            SETTINGS: "comes from the settings; remove it there",
        }
        raise InputError(f"{entry} {causes.get(origin, 'is not on the allow-list')}")
    audit.add(connection, who, "allow-list entry removed", entry)
    return allow


def added(connection: Connection) -> list[AllowEntry]:
    return [AllowEntry(*row) for row in connection.execute(select(allowed).order_by(allowed.c.entry))]


def listed(connection: Connection) -> list[AllowEntry]:
    """All that are in force, given the settings that the service last started with."""
    fixed = (keyvalue.get(connection, _POLICY) or {}).get("allowed", [])
    return added(connection) + [AllowEntry(entry, reason, origin, None) for entry, reason, origin in fixed]


def note_policy(connection: Connection, policy: Policy) -> None:
    """For the shell and the console, which don't read the service's settings."""
    shipped = set(reputation_services())
    fixed = [(one.to_text(), one.reason, SHIPPED if one in shipped else SETTINGS) for one in policy.allowed]
    keyvalue.put(connection, _POLICY, {"allowed": fixed, "forwarders": list(policy.forwarders)})


def _is_open_to_all(zone: str) -> bool:
    """A site's own top-level domain, such as corp, and the reverse zones are not."""
    is_suffix = icann_suffixes().publicsuffix(zone, accept_unknown=False) == zone
    return bool(is_suffix and zone.rpartition(".")[2] != "arpa")
