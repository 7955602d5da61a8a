"""What left in a case's names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from exfilwatch.appliance.incident.findings import Findings
from exfilwatch.detector.cases.case import SEVERITIES, Case
from exfilwatch.detector.payload.payload import Doubt, Payload
from exfilwatch.detector.payload.recovery import CaseQuery, recover
from exfilwatch.detector.payload.severity import only_counters, severity
from exfilwatch.sensor import names

SUMMARISED = 10  # payloads that a case itself tells of, the most urgent


def examine(
    findings: Findings, case: Case, queries: Sequence[CaseQuery], is_whole: bool
) -> tuple[Findings, list[Payload]]:
    """The findings with what left. Unless the queries are all of the case's, no severity is lowered."""
    domains = [names.from_text(domain) for domain in case.domains]
    payloads = recover(queries, domains)
    if not is_whole:
        payloads = [replace(one, doubts=tuple(dict.fromkeys((*one.doubts, Doubt.LIMIT)))) for one in payloads]
    is_idle = is_whole and not payloads and only_counters(queries, domains)
    examined = replace(
        findings,
        payloads=[summary(payload) for payload in payloads[:SUMMARISED]],
        least=severity(payloads, SEVERITIES[0]),
        most=severity(payloads, SEVERITIES[-1], idle=is_idle),
        names_read=len(queries),
    )
    return examined, payloads


def summary(payload: Payload) -> dict[str, Any]:
    """All that events, logs and reports may say of a payload. Its words come from fixed lists."""
    return {
        "kind": payload.kind.value,
        "bytes": len(payload.data),
        "tool": payload.tool.value if payload.tool else None,
        "partial": payload.partial,
        "guess": payload.guess,
    }
