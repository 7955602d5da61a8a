"""What an analyst does about blocks, from the shell or the console. Refusals are InputErrors.

Call these outside any transaction: `block` and `judge` wait for the service to answer.
"""

import time
from collections.abc import Collection

from sqlalchemy import Connection

from exfilwatch.appliance.store import audit, blocks, cases, events, misses, status
from exfilwatch.appliance.store.blocks import Block, Target
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.cases.case import Case, CaseEvent, iso_time
from exfilwatch.sensor.errors import InputError

DEFAULT_DAYS, LONGEST_DAYS = 7.0, 365.0
ANSWER_SECONDS = 20.0  # the service answers within about a second
_POLL_SECONDS = 0.05


def preview(database: Database, case_id: str) -> list[Target]:
    """What a block would cover, as the service last judged it. It never waits, so it suits a page."""
    with database.reading() as connection:
        _case(connection, case_id)
        return blocks.judgement(connection, case_id).targets


def judge(database: Database, case_id: str) -> list[Target]:
    """What a block would cover, given all the traffic up to now."""
    with database.writing() as connection:
        if not _case(connection, case_id).domains:
            raise InputError(f"case {case_id} has no domain to block; stop its clients at the firewall")
        if not (latest := status.read(connection)) or not latest.is_running:
            raise InputError("the service is not running, and only it knows who else uses a name")
        if latest.fleet and latest.fleet.gap:
            raise InputError(f"who else uses the name is not known just now: {latest.fleet.gap}")
        blocks.ask(connection, case_id)
    deadline = time.monotonic() + ANSWER_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        with database.reading() as connection:
            if not (found := blocks.judgement(connection, case_id)).asked:
                return found.targets
    raise InputError("the service did not say who else uses the name; see `exfilwatch status`")


def block(
    database: Database,
    case_id: str,
    who: str,
    days: float = DEFAULT_DAYS,
    comment: str = "",
    shown: Collection[str] | None = None,
) -> list[Target]:
    """Block the case's targets that aren't refused, and return all of them. To do it again renews them.

    `shown` are the names that the analyst agreed to; nothing is blocked if there is another now.
    """
    if not 0 < days <= LONGEST_DAYS:
        raise InputError(f"a block lasts more than 0 and at most {LONGEST_DAYS:g} days, not {days:g}")
    targets = judge(database, case_id)
    names = [target.name for target in targets if not target.refusal]
    if not names:
        more = f" (and {len(targets) - 1} more are refused)" if targets[1:] else ""
        raise InputError(f"{targets[0].name} can't be blocked: {targets[0].refusal}{more}")
    if shown is not None and (unseen := set(names) - set(shown)):
        raise InputError(f"the block would now cover {min(unseen)}; look at it again")
    now = time.time()
    with database.writing() as connection:
        for name in names:
            made = Block(name, case_id, who, comment, now, now + days * 86_400, False)
            blocks.put(connection, made)
            until = f" until {iso_time(made.expires)[:19]}Z" + (f": {comment}" if comment else "")
            _record(connection, made, who, CaseEvent.BLOCKED, until)
    return targets


def unblock(database: Database, name_or_case: str, who: str) -> list[Block]:
    """Lift the block of a name, or all those of a case."""
    wanted = name_or_case.strip().lower().removesuffix(".")
    with database.writing() as connection:
        lifted = [one for one in blocks.listed(connection) if wanted in (one.name, one.case_id)]
        if not lifted:
            raise InputError(f"{name_or_case!r} is neither a blocked name nor a case with a block")
        for one in lifted:
            lift(connection, one, who, CaseEvent.UNBLOCKED)
    return lifted


def listed(database: Database) -> list[Block]:
    """Newest first."""
    with database.reading() as connection:
        return blocks.listed(connection)


def lift(connection: Connection, one: Block, who: str, how: CaseEvent) -> None:
    blocks.remove(connection, one.name)
    _record(connection, one, who, how)


def _record(connection: Connection, one: Block, who: str, action: CaseEvent, more: str = "") -> None:
    audit.add(connection, who, action, f"{one.name} (case {one.case_id}){more}")
    stored = cases.get(connection, one.case_id)
    message = f"case {one.case_id} {action}: {one.name}, by {who}{more}"
    events.add(connection, action, time.time(), message, case=stored.case if stored else None)


def _case(connection: Connection, case_id: str) -> Case:
    if not (stored := cases.get(connection, case_id)):
        for case in misses.cases_of(connection, case_id):
            raise InputError(f"{case_id} is a review, whose channel is in case {case.id}; block that")
        raise InputError(f"there is no case {case_id!r}")
    if stored.case.merged_into:
        raise InputError(f"case {case_id} was merged into {stored.case.merged_into}; block that one")
    return stored.case
