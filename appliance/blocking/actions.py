"""What an analyst does about blocks, from the shell or the console. Refusals are InputErrors.

Call these outside any transaction, since they wait for the service.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection

from exfilwatch.appliance.blocking import never_block
from exfilwatch.appliance.store import audit, blocks, cases, events, misses, status
from exfilwatch.appliance.store.blocks import Block, Progress, Target, Zone
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.cases.case import Case, CaseEvent, Origin, iso_time
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.names import from_text

DEFAULT_DAYS = 7.0
LONGEST_DAYS = 365.0
ANSWER_SECONDS = 20.0  # the service answers within about a second
_POLL_SECONDS = 0.05
_DAY = 86_400  # seconds


class Blocking(NamedTuple):
    """What a request to block a case has stored."""

    targets: list[Target]  # the refused ones too
    kept: dict[str, Block]  # by name: earlier blocks that already last longer than was asked
    overridden: list[Target]  # each with the refusal that an admin set aside

    @property
    def names(self) -> list[str]:
        return [target.name for target in self.targets if not target.refusal]


@dataclass(frozen=True)
class Terms:
    case_id: str  # empty for a block by name
    who: str
    days: float
    comment: str
    override: bool

    def __post_init__(self) -> None:
        if not 0 < self.days <= LONGEST_DAYS:
            raise InputError(
                f"a block lasts more than 0 and at most {LONGEST_DAYS:g} days, not {self.days:g}"
            )


class Outcome(NamedTuple):
    """How far a stored change has come."""

    progress: Progress
    cause: str = ""  # why it is not done


_UNTOLD = "the zone file is written, but no resolver is told to load it: blocking.reload is not set"


def preview(database: Database, case_id: str) -> list[Target]:
    """What a block would cover, as the service last judged it. It never waits, so it suits a page."""
    with database.reading() as connection:
        _case(connection, case_id)
        return blocks.judgement(connection, case_id).targets


def judge(database: Database, case_id: str) -> list[Target]:
    """What a block would cover, given all the traffic up to now."""
    with database.writing() as connection:
        case = _case(connection, case_id)
        if case.origin == Origin.FLOOD:
            raise InputError(
                f"case {case_id} is a flood, whose domains may be anyone's; stop its clients instead"
            )
        if not case.domains:
            raise InputError(f"case {case_id} has no domain to block; stop its clients at the firewall")
        latest = status.read(connection)
        if not latest or not latest.is_running:
            raise InputError("the service is not running, and only it knows who else uses a name")
        if latest.fleet and latest.fleet.gap:
            raise InputError(f"who else uses the name is not known just now: {latest.fleet.gap}")
        blocks.ask(connection, case_id)
    deadline = time.monotonic() + ANSWER_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        with database.reading() as connection:
            judgement = blocks.judgement(connection, case_id)
        if not judgement.asked:
            return judgement.targets
    raise InputError("the service did not say who else uses the name; see `exfilwatch status`")


def block(
    database: Database,
    case_id: str,
    who: str,
    days: float = DEFAULT_DAYS,
    comment: str = "",
    shown: Collection[str] | None = None,
    override: bool = False,
    complete: Callable[[list[Target]], list[Target]] = list,
) -> Blocking:
    """Store a block of each of the case's targets that isn't refused; `await_block` says what comes of it.

    To do it again can lengthen a block, but never shortens one.
    `shown` are the names that the analyst agreed to; nothing is blocked if there is another now.
    Only an admin may `override` the refusals that are about other users of a name.
    `complete` gives their last label to names that lack it; see `by_name.completed`.
    """
    terms = Terms(case_id, who, days, comment, override)
    targets = complete(judge(database, case_id))
    return block_targets(database, targets, terms, shown)


def block_targets(
    database: Database, targets: list[Target], terms: Terms, shown: Collection[str] | None = None
) -> Blocking:
    overridden = [target for target in targets if terms.override and can_be_overridden(target)]
    accepted = [target._replace(refusal="") if target in overridden else target for target in targets]
    blocking = Blocking(accepted, {}, overridden)
    if not blocking.names:
        first, *others = blocking.targets
        more = f" (and {len(others)} more are refused)" if others else ""
        way_out = "; an admin can override that" if can_be_overridden(first) else ""
        raise InputError(f"{first.name} can't be blocked: {first.refusal}{more}{way_out}")
    unseen = set() if shown is None else set(blocking.names) - set(shown)
    if unseen:
        raise InputError(f"the block would now cover {min(unseen)}; look at it again")
    now = time.time()
    expires = now + terms.days * _DAY
    with database.writing() as connection:
        if terms.case_id:
            _case(connection, terms.case_id)  # which may have been merged meanwhile
        for target in overridden:
            audit.add(connection, terms.who, "refusal overridden", f"{target.name}: {target.refusal}")
        earlier = {one.name: one for one in blocks.listed(connection)}
        for name in blocking.names:
            old = earlier.get(name)
            case_id = terms.case_id or (old.case_id if old else "")
            wanted = Block(name, case_id, terms.who, terms.comment, now, expires, published=False)
            if old and old.expires >= wanted.expires:
                blocking.kept[name] = old
            _store(connection, wanted, old)
    return blocking


def can_be_overridden(target: Target) -> bool:
    """A public suffix or a local zone stays refused, whoever asks."""
    return bool(target.refusal) and not never_block.objection(from_text(target.name))


def unblock(database: Database, name_or_case: str, who: str) -> list[Block]:
    """Lift the block of a name, or all those of a case; `await_unblock` says what comes of it."""
    wanted = name_or_case.strip().lower().removesuffix(".")
    with database.writing() as connection:
        case_id = cases.survivor(connection, wanted)
        lifted = [one for one in blocks.listed(connection) if one.name == wanted or one.case_id == case_id]
        if not wanted or not lifted:
            raise InputError(f"{name_or_case!r} is neither a blocked name nor a case with a block")
        for one in lifted:
            lift(connection, one, who, CaseEvent.UNBLOCKED)
    return lifted


def await_block(database: Database, names: Collection[str], seconds: float) -> Outcome:
    wanted = set(names)

    def is_published(connection: Connection, zone: Zone) -> bool:
        return wanted <= {one.name for one in blocks.listed(connection) if zone.has(one)}

    return _await(database, is_published, wanted.issubset, seconds)


def await_unblock(database: Database, names: Collection[str], seconds: float) -> Outcome:
    lifted = set(names)

    def is_published(_: Connection, zone: Zone) -> bool:
        return not zone.error and lifted.isdisjoint(zone.names)

    return _await(database, is_published, lifted.isdisjoint, seconds)


def still_covered(database: Database, name: str) -> str:
    """A remark if a wider block goes on covering a name whose own block was lifted, or nothing."""
    wider = [one.name for one in listed(database) if name.endswith(f".{one.name}")]
    return f", but the block of {wider[0]} still covers it" if wider else ""


def until(block: Block) -> str:
    return f"until {iso_time(block.expires)[:19]}Z"


def listed(database: Database) -> list[Block]:
    """Newest first."""
    with database.reading() as connection:
        return blocks.listed(connection)


def lift(connection: Connection, one: Block, who: str, how: CaseEvent) -> None:
    blocks.remove(connection, one.name)
    audit.add(connection, who, how, _title(one))
    _add_event(connection, one, how, f"by {who}")


def announce(connection: Connection, one: Block, zone: Zone) -> None:
    """Tell the outputs of a block that has been published."""
    remark = "" if zone.reloads else " (in the zone file; no resolver is told)"
    _add_event(connection, one, CaseEvent.BLOCKED, f"by {one.who} {_terms(one)}{remark}")


def _title(one: Block) -> str:
    return f"{one.name} (case {one.case_id})" if one.case_id else one.name


def _store(connection: Connection, wanted: Block, old: Block | None) -> None:
    if old and old.expires >= wanted.expires:
        made = old._replace(case_id=wanted.case_id, comment=wanted.comment or old.comment)
    elif old:
        made = wanted._replace(comment=wanted.comment or old.comment)
    else:
        made = wanted
    if made != old:
        blocks.put(connection, made)
        audit.add(connection, wanted.who, CaseEvent.BLOCKED, f"{_title(made)} {_terms(made)}")


def _terms(one: Block) -> str:
    return f"{until(one)}: {one.comment}" if one.comment else until(one)


def _add_event(connection: Connection, one: Block, kind: CaseEvent, more: str) -> None:
    stored = cases.get(connection, one.case_id)
    subject = f"case {one.case_id}" if one.case_id else "zone"
    message = f"{subject} {kind}: {one.name}, {more}"
    events.add(connection, kind, time.time(), message, case=stored.case if stored else None)


def _await(
    database: Database,
    is_published: Callable[[Connection, Zone], bool],
    has_change: Callable[[Collection[str]], bool],
    seconds: float,
) -> Outcome:
    """`has_change` says whether a zone of the names given would have the change."""
    deadline = time.monotonic() + seconds
    while True:
        with database.reading() as connection:
            zone = blocks.zone(connection)
            latest = status.read(connection)
            if zone and is_published(connection, zone):
                return Outcome(Progress.DONE) if zone.reloads else Outcome(Progress.UNCONFIRMED, _UNTOLD)
        if not latest or not latest.is_running:
            return Outcome(Progress.PENDING, "the service is not running")
        if zone and zone.error and has_change(zone.tried):
            return Outcome(Progress.FAILED, zone.error)
        if time.monotonic() >= deadline:
            return Outcome(Progress.PENDING, "the resolver has not answered yet")
        time.sleep(_POLL_SECONDS)


def _case(connection: Connection, case_id: str) -> Case:
    stored = cases.get(connection, case_id)
    if not stored:
        holders = misses.cases_of(connection, case_id)
        if holders:
            raise InputError(f"{case_id} is a review, whose channel is in case {holders[0].id}; block that")
        raise InputError(f"there is no case {case_id!r}")
    if stored.case.merged_into:
        raise InputError(f"case {case_id} was merged into {stored.case.merged_into}; block that one")
    return stored.case
