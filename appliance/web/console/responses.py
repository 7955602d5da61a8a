"""What has been done about cases apart from labels, for their rows and pages to show."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from exfilwatch.appliance.store import allowed, blocks, cases, doubts
from exfilwatch.appliance.store.allowed import AllowEntry
from exfilwatch.appliance.store.blocks import Block, Progress
from exfilwatch.appliance.store.label_history import LabelSummary
from exfilwatch.appliance.store.queue import Item
from exfilwatch.appliance.web.console import coverage
from exfilwatch.detector.cases.case import CaseEvent
from exfilwatch.detector.evidence.allowlist import Allow
from exfilwatch.sensor import names


class Responses(NamedTuple):
    """To one case or review."""

    blocks: list[tuple[Block, Progress]]
    allowed: list[AllowEntry]  # the entries that people added and that cover some of its traffic
    news: CaseEvent | None  # what has brought it back to To do
    doubted: LabelSummary | None  # its label that retraining set aside


def to_items(connection: Connection, items: Sequence[Item]) -> dict[str, Responses]:
    """By id."""
    zone = blocks.zone(connection)
    news = cases.returned(connection, [item.id for item in items])
    doubted = {label.subject: label for label in doubts.waiting(connection)}
    found = {item.id: Responses([], [], news.get(item.id), doubted.get(item.id)) for item in items}
    for block in blocks.listed(connection):
        if block.case_id in found:
            found[block.case_id].blocks.append((block, blocks.progress(block, zone)))
    zones = {item.id: coverage.zones_of(item) for item in items}
    for entry in allowed.added(connection):
        allow = Allow.from_text(entry.entry)
        text = names.to_text(allow.zone)
        for item in items:
            if (not allow.zone or text in zones[item.id]) and coverage.has_client(allow, item):
                found[item.id].allowed.append(entry)
    return found
