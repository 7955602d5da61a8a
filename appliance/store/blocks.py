"""Blocks, what the service says that a block of each case would cover, and the state of the zone."""

import time
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import database, keyvalue
from exfilwatch.appliance.store.schema import block_targets, blocks

_ZONE = "zone"


class Target(NamedTuple):
    """For one domain of a case."""

    domain: str
    name: str  # to be blocked, with everything under it
    refusal: str  # why it may not be, or ""


class Judgement(NamedTuple):
    targets: list[Target]
    judged: float  # 0 if the service never has
    asked: bool  # someone is waiting for it to judge again


class Block(NamedTuple):
    name: str
    case_id: str
    who: str
    comment: str
    ts: float
    expires: float
    published: bool  # it has been in a zone that was written, and loaded if there is a command for that
    traffic_time: float = 0.0  # when it was published; later queries go on after it


class Progress(StrEnum):
    """How far a block, or the lifting of one, has come."""

    DONE = "done"  # the resolver is known to have it
    UNCONFIRMED = "unconfirmed"  # it is in the zone file, and no command tells the resolver
    PENDING = "pending"
    FAILED = "failed"  # the service goes on trying

    @property
    def word(self) -> str:
        """What people are told of a block."""
        return {Progress.DONE: "blocked", Progress.FAILED: "failed"}.get(self, "pending")


class Zone(NamedTuple):
    path: str
    reloads: bool  # whether a command tells the resolver
    names: list[str]  # as last published
    error: str  # why a later change isn't, or ""
    tried: Sequence[str] = ()  # the names of the last attempt, which `error` is about

    def has(self, block: Block) -> bool:
        return block.published and block.name in self.names


def progress(block: Block, zone: Zone | None) -> Progress:
    if zone and zone.has(block):
        return Progress.DONE if zone.reloads else Progress.UNCONFIRMED
    if zone and zone.error and block.name in zone.tried:
        return Progress.FAILED
    return Progress.PENDING


def save_targets(connection: Connection, case_id: str, targets: Sequence[Target]) -> None:
    """The case must be stored already."""
    row = {"targets": [list(target) for target in targets], "judged": time.time(), "asked": False}
    database.put(connection, block_targets, case_id=case_id, **row)


def judgement(connection: Connection, case_id: str) -> Judgement:
    row = connection.execute(select(block_targets).where(block_targets.c.case_id == case_id)).first()
    if not row:
        return Judgement([], 0, False)
    return Judgement([Target(*target) for target in row.targets], row.judged, row.asked)


def ask(connection: Connection, case_id: str) -> None:
    last = judgement(connection, case_id)._replace(asked=True)
    database.put(connection, block_targets, case_id=case_id, **last._asdict())


def asked(connection: Connection) -> list[str]:
    return list(connection.scalars(select(block_targets.c.case_id).where(block_targets.c.asked)))


def put(connection: Connection, block: Block) -> None:
    database.put(connection, blocks, **block._asdict())


def remove(connection: Connection, name: str) -> None:
    connection.execute(blocks.delete().where(blocks.c.name == name))


def move(connection: Connection, case_id: str, survivor: str) -> None:
    """Hand a merged case's blocks on."""
    connection.execute(blocks.update().where(blocks.c.case_id == case_id).values(case_id=survivor))


def listed(connection: Connection) -> list[Block]:
    """Newest first, with any that have expired while no service was running."""
    query = select(blocks).order_by(blocks.c.ts.desc(), blocks.c.name)
    return [Block(*row) for row in connection.execute(query)]


def save_zone(connection: Connection, zone: Zone) -> None:
    keyvalue.put(connection, _ZONE, zone._asdict())


def zone(connection: Connection) -> Zone | None:
    """None before a service has run."""
    fields = keyvalue.get(connection, _ZONE)
    return Zone(**fields) if fields else None
