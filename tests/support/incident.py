"""Thefts as names, and their investigation."""

import base64
import random

from exfilwatch.appliance.incident.investigator import Investigator
from exfilwatch.appliance.store import cases, events
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch, Query
from support import archive

SECRET = base64.b64encode(random.Random(1).randbytes(600)).decode()
_FRAME = "-----{} OPENSSH PRIVATE KEY-----\n"
OWN_DOMAINS = ("bigtarvick.com", "owatarvick.net", "anytarvick.com", "wintarvick.net", "kastarvick.org")
KEY = (_FRAME.format("BEGIN") + SECRET + "\n" + _FRAME.format("END")).encode()  # made up, and opens nothing


def carrying(data, zone):
    """Numbered names that spell the data in hex."""
    pieces = [data[at : at + 30] for at in range(0, len(data), 30)]
    return [f"{piece.hex()}.{number}.{zone}" for number, piece in enumerate(pieces)]


def queries_of(names, client, start):
    return [Query(start + at, client, name) for at, name in enumerate(names)]


class Desk:
    """A pipeline, an archive and an investigator on one store, with no service and no waiting."""

    def __init__(self, database, state):
        self.database = database
        self.state = state
        self.pipeline = Pipeline(Model.load())
        self.now = 0.0  # the investigator's
        self.restart()

    def restart(self):
        self.investigator = Investigator(self.database, self.state, lambda: self.now)

    def send(self, queries, is_archived=True):
        notices = [
            one for scored in self.pipeline.run([Batch.from_queries(queries)]) for one in scored.notices
        ]
        if is_archived:
            archive.fill(self.state, queries)
        with self.database.writing() as connection:
            for case in self.pipeline.cases.take_grown():
                cases.save(connection, case, self.pipeline.cases.evidence_of(case.id))
            for notice in notices:
                events.add_notice(connection, notice)
        self.turn()

    def turn(self, seconds=1):
        self.now += seconds
        self.investigator.take_turn(self.pipeline.now, self.pipeline.counts()["scored"])

    def call(self, function, *arguments, **named):
        with self.database.writing() as connection:
            return function(connection, *arguments, **named)

    def cases(self):
        return [stored.case for stored in self.call(cases.find, cases.Filter())]

    def events(self, kind):
        return [event for event in self.call(events.after, 0, 1000) if event.kind == kind]


def rotating(last_zone):
    """One session's names over `OWN_DOMAINS` and this zone in turn, as RogueRobin sends them."""
    rng = random.Random(0)
    zones = [*OWN_DOMAINS, last_zone]
    pieces = [base64.b64encode(rng.randbytes(27), b"ab").decode() for _ in range(80)]
    return [f"104-222204-{36 * at}-{piece}.{zones[at % len(zones)]}" for at, piece in enumerate(pieces)]
