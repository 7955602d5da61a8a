"""Cases and events made to order, and outputs to give them to."""

import time
from dataclasses import replace

from exfilwatch.appliance.outputs.base import Outcome
from exfilwatch.appliance.outputs.message import Message
from exfilwatch.appliance.outputs.settings import OutputSettings
from exfilwatch.appliance.store import cases, deliveries, events, status
from exfilwatch.appliance.store.events import StoredEvent
from exfilwatch.detector.cases.case import Case, CaseEvent, Notice
from exfilwatch.trainer.loop.events import Phase

NOW = 1_800_000_000.0
CASE = Case(
    id="0123456789ab",
    state="open",
    severity="high",
    domains=["tunnel.test"],
    clients=["10.0.0.7"],
    servers=["10.0.0.53"],
    opened=NOW,
    first=NOW - 5,
    last=NOW + 5,
    score=0.97,
    queries=40,
    names=40,
    channels=1,
    bytes=1400,
    samples=["nbswy3dpeb3w64tmmq.t.tunnel.test"],
    reasons=["its names are long"],
)


def event(number=1, kind=CaseEvent.OPENED, recorded=NOW, **changes):
    case = replace(CASE, **changes)
    return StoredEvent(
        number, kind, NOW, recorded, f"case {case.id} {kind}: {case.domains}", case, str(number)
    )


def message(**changes):
    return Message([event(**changes)])


def store_cases(database, *ids, **changes):
    """Each with its notice."""
    with database.writing() as connection:
        for case_id in ids:
            case = cases.save(connection, replace(CASE, id=case_id, **changes))
            events.add_notice(connection, Notice(CaseEvent.OPENED, NOW, case))


def store_status(database, **changes):
    source = status.Source("eth1", 900, 10.0, 7, {"malformed": 2}, 1.5, 0, [])
    found = status.Status(
        time.time(), NOW, False, "", Phase.ALARM, "", 3, NOW, {"scored": 900}, [source], [], []
    )
    with database.writing() as connection:
        status.write(connection, replace(found, **changes))


def wait(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def opened(**table):
    """The output that a table under [outputs.to] describes."""
    return OutputSettings(to={"tested": table}).open("tested")


def status_of(database, name):
    with database.reading() as connection:
        return next(output for output in deliveries.outputs(connection) if output.name == name)


def case_ids(documents):
    return [document["exfilwatch"]["case"]["id"] for document in documents]


class Collecting(list):
    """An output that keeps its messages."""

    at_once = 3
    outcome = Outcome.SENT
    send = list.extend

    def numbers(self):
        return [[event.id for event in message.events] for message in self]
