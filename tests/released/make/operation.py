"""The release's service, run on the story while people label and block."""

import queue
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from story import HIDDEN, at, loud, story

from exfilwatch.appliance.blocking import actions
from exfilwatch.appliance.console import passwords
from exfilwatch.appliance.service.service import Service
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import allowed, cases, drift, labels, models, reviews, status, users
from exfilwatch.sensor.batch import UNLABELLED
from exfilwatch.sensor.tally import Tally

STATE = Path("/var/lib/exfilwatch-fixture")
LOG = Path("/var/log/exfilwatch-fixture/dns.log")
PASSWORD = "correct horse battery"
PATIENCE = 60  # seconds, for each step of the service
ALL = 10_000  # rows: more than any table of the fixture has


class Scripted:
    """A source that gives these batches without their labels. Unlike a log, it can carry strays."""

    name = "eth0"

    def __init__(self, batches):
        self.tally = Tally()
        self._batches = queue.SimpleQueue()
        for batch in batches:
            self._batches.put(replace(batch, label=np.full_like(batch.label, UNLABELLED)))

    def poll(self, timeout):
        try:
            batch = self._batches.get(timeout=timeout)
        except queue.Empty:
            return None
        self.tally.queries += len(batch)
        return batch

    def close(self):
        pass


@contextmanager
def running(settings, *arguments):
    """The service's store, while the service runs. The service then stops cleanly."""
    with Service(STATE, settings, *arguments) as service:
        thread = threading.Thread(target=service.run)
        thread.start()
        try:
            yield service.database
        finally:
            service.stop()
            thread.join()


def wait(database, what, condition):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with database.reading() as connection:
            if found := condition(connection):
                return found
        time.sleep(0.1)
    raise TimeoutError(what)


def wait_scored(database, count):
    wait(database, "scoring", lambda connection: status.read(connection).counts.get("scored") == count)


def case_of(connection, domain):
    return cases.find(connection, cases.Filter(domain=domain))[0].case.id


def give_labels(connection):
    leak = case_of(connection, "leak.com")
    mistake = labels.add(connection, leak, "benign", "ana")
    labels.add(connection, leak, "exfil", "root", replaces=mistake, comment="the names decode to a key")
    labels.add(connection, case_of(connection, "telemetry.com"), "benign", "ana", comment="our own agent")
    labels.add(connection, case_of(connection, "doubtful.com"), "unsure", "ana")
    withdrawn = case_of(connection, "withdrawn.com")
    hasty = labels.add(connection, withdrawn, "exfil", "ana")
    labels.add(connection, withdrawn, "withdrawn", "ana", replaces=hasty)
    shared = case_of(connection, "shared.com")
    labels.add(connection, shared, "exfil", "ana", clients=["10.0.5.4"])
    labels.add(connection, shared, "benign", "ana", zone="stats.shared.com")
    waiting = reviews.waiting(connection)
    missed = [review for review in waiting if review.evidence.domain in HIDDEN]
    ordinary = [review for review in waiting if review.evidence.domain not in HIDDEN]
    labels.add(connection, missed[0].id, "exfil", "ana")
    labels.add(connection, ordinary[0].id, "benign", "ana")
    labels.add(connection, ordinary[1].id, "unsure", "ana")
    labels.add_comment(connection, leak, "ana", "The host is off the network. Zoë has the disk.")
    labels.add_comment(connection, ordinary[1].id, "root", "Asked the owner.")


def add_accounts(connection):
    """Returns the token's secret."""
    for name, role in (("root", "admin"), ("ana", "analyst")):
        users.add(connection, name, role, "root")
        users.set_password(connection, name, passwords.to_hash(PASSWORD))
    return users.new_token(connection, "siem", "admin", "root")


def make_state(model, base):
    """Runs the service twice: on the story, and then on a followed log. Returns the token's secret."""
    batches = list(story())
    scored = sum(map(len, batches))
    with running(Settings(listen="127.0.0.1:0"), [Scripted(batches)], model, base) as database:
        wait_scored(database, scored)
        wait(database, "diagnoses", lambda connection: len(drift.diagnoses(connection, ALL)) >= 2)
        with database.writing() as connection:
            token = add_accounts(connection)
            allowed.add(connection, "backup.example.net", "the backup agent", "ana")
            give_labels(connection)
        versions = wait(database, "retraining", lambda connection: models.versions(connection)[1:])
        assert not versions[0].objections, versions[0]
    queries = loud("ongoing.com", "10.0.5.9", at(10, 20), 20)
    rows = [f"{query.ts:.6f},{query.client},{query.qname},{query.qtype}\n" for query in queries]
    LOG.write_text("ts,client,qname,qtype\n" + "".join(rows))
    with running(Settings(listen="127.0.0.1:0", follow=[LOG])) as database:
        wait_scored(database, scored + len(queries))
        with database.reading() as connection:
            leak = case_of(connection, "leak.com")
        actions.block(database, leak, "ana", actions.LONGEST_DAYS, "confirmed")
        wait(database, "the zone", lambda _: all(block.published for block in actions.listed(database)))
    return token
