"""A message in Elastic Common Schema. What the schema has no field for is under `exfilwatch`."""

import json
import socket
from typing import Any

from exfilwatch.appliance.outputs.message import (
    PRODUCT,
    RELEASE,
    SUBTECHNIQUE,
    TACTIC,
    TECHNIQUE,
    Message,
    addresses,
    samples,
)
from exfilwatch.detector.cases.case import CaseEvent, iso_time

VERSION = "8.11.0"
LISTED = 100  # of each list, so that no receiver refuses a message for its size

# The numbers that Elastic's detection rules give to these words.
_SEVERITIES = {"low": 21, "medium": 47, "high": 73, "critical": 99}
_TECHNIQUE = {
    "framework": "MITRE ATT&CK",
    "tactic": {"id": [TACTIC.id], "name": [TACTIC.name]},
    "technique": {
        "id": [TECHNIQUE.id],
        "name": [TECHNIQUE.name],
        "subtechnique": {"id": [SUBTECHNIQUE.id], "name": [SUBTECHNIQUE.name]},
    },
}


def to_json(message: Message) -> bytes:
    """One line of ASCII."""
    return json.dumps(to_dict(message), separators=(",", ":")).encode()


def to_dict(message: Message) -> dict[str, Any]:
    is_of_case = message.cases or message.last.label or isinstance(message.last.kind, CaseEvent)
    event: dict[str, Any] = {
        "id": message.id,
        "created": iso_time(message.last.recorded),
        "kind": "alert" if message.is_alert else "event",
        "category": ["intrusion_detection"],
        "type": ["info"],
        "action": message.action,
        "severity": _SEVERITIES[message.severity],
        "module": PRODUCT,
        "dataset": f"{PRODUCT}.case" if is_of_case else f"{PRODUCT}.model",
    }
    if message.last.id:
        event["sequence"] = message.last.id
    if message.link:
        event["url"] = message.link
    observer = {"type": "ids", "product": PRODUCT, "version": RELEASE, "hostname": socket.gethostname()}
    document: dict[str, Any] = {
        "@timestamp": iso_time(message.last.ts),
        "ecs": {"version": VERSION},
        "message": message.text,
        "event": event,
        "observer": observer,
    }
    if message.is_digest:
        return document | _parties(message) | {PRODUCT: {"digest": _notices(message)}}
    case = message.last.case
    if case:
        event |= {"start": iso_time(case.first), "end": iso_time(case.last), "risk_score": case.score * 100}
        event["reason"] = "; ".join(case.reasons)
        fields = {name: _shortened(value) for name, value in case.to_dict().items()}
        fields["samples"] = samples(case)
        document |= _parties(message) | {PRODUCT: {"case": fields}}
        if case.process:
            document["process"] = {"name": case.process}
    if message.last.label:
        document.setdefault(PRODUCT, {})["label"] = message.last.label
    return document


def _parties(message: Message) -> dict[str, Any]:
    domains, clients, servers = (message.joined(name)[:LISTED] for name in ("domains", "clients", "servers"))
    names = next((samples(case) for case in message.cases if case.samples), [])
    return {
        "network": {"protocol": "dns"},
        "threat": _TECHNIQUE,
        "source": _first(address=clients, ip=addresses(clients)),
        "destination": _first(address=servers, ip=addresses(servers)),
        "dns": {"question": _first(registered_domain=domains, name=names)},
        "related": {
            "ip": addresses(dict.fromkeys(clients + servers)),
            "hosts": domains + [client for client in clients if addresses([client]) != [client]],
        },
    }


def _first(**lists: list[str]) -> dict[str, str]:
    """These fields hold one value each; `related` has the rest."""
    return {name: values[0] for name, values in lists.items() if values}


def _notices(message: Message) -> list[dict[str, Any]]:
    return [
        {
            "id": event.uid,
            "sequence": event.id or None,
            "kind": event.kind,
            "case": event.case.id,
            "severity": event.case.severity,
            "message": event.message,
        }
        for event in message.events
        if event.case
    ]


def _shortened(value: Any) -> Any:
    return value[:LISTED] if isinstance(value, list) else value
