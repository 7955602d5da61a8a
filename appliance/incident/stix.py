"""A case's indicators as a STIX 2.1 bundle. It names no host, since it is meant to leave the site."""

import json
import re
import uuid
from datetime import UTC, datetime
from typing import Any

from exfilwatch.appliance.incident import wording
from exfilwatch.appliance.outputs.message import PRODUCT, SUBTECHNIQUE
from exfilwatch.detector.cases.case import Case
from exfilwatch.sensor.errors import InputError

_NAMESPACE = uuid.UUID("5b0f6c1e-7d43-4a5e-9c1b-2f8e6a3d4c70")  # any that is ours
_TYPES = {"exfil": "malicious-activity", "benign": "benign"}  # by verdict; otherwise anomalous


def bundle(case: Case, verdict: str | None, now: float) -> bytes:
    """An object keeps its id from one export to the next, so that a receiver updates it."""
    if not case.origin.has_tunnel or not case.domains:
        raise InputError(f"case {case.id} has no zone that could be an indicator")

    def made(kind: str, key: str, **properties: Any) -> dict[str, Any]:
        times = {"created": _time(case.opened), "modified": _time(max(now, case.opened))}
        return {
            "type": kind,
            "spec_version": "2.1",
            "id": _id(kind, f"{case.id} {key}"),
            **times,
            **properties,
        }

    technique = made(
        "attack-pattern",
        SUBTECHNIQUE.id,
        name=SUBTECHNIQUE.name,
        external_references=[{"source_name": "mitre-attack", "external_id": SUBTECHNIQUE.id}],
    )
    carried = f" It carried: {wording.left(case)}." if case.payloads else ""
    # A receiver may block what it is sent, without the check of who else uses the zone that is made here.
    shared = " Other hosts use the case's zones in ordinary ways, so take care." if case.visitors else ""
    objects = [technique]
    for zone in case.zones + case.domains[len(case.zones) :]:
        indicator = made(
            "indicator",
            zone,
            name=zone,
            description=f"A zone of a DNS tunnel, in case {case.id} of {PRODUCT}.{carried}{shared}",
            indicator_types=[_TYPES.get(verdict or "", "anomalous-activity")],
            pattern=_pattern(zone),
            pattern_type="stix",
            valid_from=_time(case.first),
        )
        ends = {"source_ref": indicator["id"], "target_ref": technique["id"]}
        objects += [indicator, made("relationship", zone, relationship_type="indicates", **ends)]
    return json.dumps(
        {"type": "bundle", "id": f"bundle--{uuid.uuid4()}", "objects": objects}, indent=1
    ).encode()


def _pattern(zone: str) -> str:
    """The zone and every name under it. LIKE would take an underscore for any character."""
    below = "(?i)\\." + re.escape(zone) + "$"
    return f"[domain-name:value = {_quoted(zone)} OR domain-name:value MATCHES {_quoted(below)}]"


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    return f"'{escaped}'"


def _id(kind: str, key: str) -> str:
    """STIX keeps version 5 for observables, so the digest is marked as version 4."""
    return f"{kind}--{uuid.UUID(bytes=uuid.uuid5(_NAMESPACE, f'{kind} {key}').bytes, version=4)}"


def _time(ts: float) -> str:
    return datetime.fromtimestamp(ts, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
