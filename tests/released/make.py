"""Makes the fixtures of release 0.1.0 with that release's own code, from simulated traffic.

This script imports the modules of commit 4dad8ec, and so runs only against that commit:

    git worktree add ../exfilwatch-0.1.0 4dad8ec
    python3 -m venv ../exfilwatch-0.1.0/.venv
    ../exfilwatch-0.1.0/.venv/bin/pip install -c ../exfilwatch-0.1.0/constraints.txt ../exfilwatch-0.1.0 httpx
    sudo ../exfilwatch-0.1.0/.venv/bin/python -P tests/released/make.py tests/released/0.1.0

The store and the checkpoint record absolute paths. So the service runs in two folders under /var, which
the script makes and then removes. Seeds, secrets and the times of labels differ from run to run.

Never make a release's fixtures again to get a test to pass: users hold files just like these.
"""

import base64
import io
import json
import queue
import random
import shutil
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from unittest import mock

import httpx
import numpy as np

from exfilwatch.appliance.blocking import actions
from exfilwatch.appliance.console import passwords
from exfilwatch.appliance.fleet import splitting, streams
from exfilwatch.appliance.fleet.partition import Partition
from exfilwatch.appliance.fleet.settings import FleetSettings
from exfilwatch.appliance.fleet.spool import Spool
from exfilwatch.appliance.service import checkpoint, web
from exfilwatch.appliance.service.scoring import Scorer
from exfilwatch.appliance.service.service import Service
from exfilwatch.appliance.settings import Settings
from exfilwatch.appliance.store import allowed, cases, drift, events, labels, models, reviews, status, users
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.store.loop_store import LoopStore
from exfilwatch.datasets.network import Network
from exfilwatch.detector import familiar
from exfilwatch.detector import reviews as review_kinds
from exfilwatch.detector.cases import LABELLED, RESCORED
from exfilwatch.detector.entry import NOT_DNS, THROWAWAYS
from exfilwatch.detector.model import Model
from exfilwatch.detector.pipeline import Pipeline, Policy
from exfilwatch.sensor import hosts, trigrams
from exfilwatch.sensor.batch import BENIGN, EXFIL, STRAY, UNLABELLED, Batch, Query
from exfilwatch.sensor.columns import FEATURES, HISTORY_FEATURES
from exfilwatch.sensor.follow import Follower
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.fitting import Recipe, fit
from exfilwatch.trainer.labels import rows_from
from exfilwatch.trainer.rows import Rows, rows_of

STATE = Path("/var/lib/exfilwatch-fixture")
LOG = Path("/var/log/exfilwatch-fixture/dns.log")
PASSWORD = "correct horse battery"
RESOLVER = "10.0.0.53"
OUTSIDE = "203.0.113.53"
HOUR = 3600.0  # seconds
PATIENCE = 60  # seconds, for each step of the service
ALL = 10_000  # rows: more than any table of the fixture has
TXT = 16

ORIGINS = {RESCORED: "rescored", LABELLED: "label", NOT_DNS: "not-dns", THROWAWAYS: "random-domains"}
REVIEW_KINDS = {
    review_kinds.MARGINAL: "marginal",
    review_kinds.INFORMATIVE: "informative",
    review_kinds.RANDOM: "random",
    review_kinds.SAME_HOST: "same-host",
    review_kinds.NEWLY_FLAGGED: "newly-flagged",
}
HIDDEN = [f"hidden{number}.com" for number in range(6)]

network = Network(4, 0, 260)


def at(day, hour):
    return network.midnight(day) + hour * HOUR


def base32(rng, length):
    return base64.b32encode(rng.randbytes(length)).decode().lower()[:length]


def loud(zone, client, start, count=12):
    """A tunnel that the first model flags."""
    rng = random.Random(f"{zone} {client} {start}")
    names = [f"{base32(rng, 60)}.{base32(rng, 50)}.{zone}" for _ in range(count)]
    return [Query(start + 2 * turn, client, name, TXT, RESOLVER, EXFIL) for turn, name in enumerate(names)]


def hidden(day):
    """Tunnels that the first model is unsure of. Each host has two, and the last is very short."""
    rng = random.Random(day)
    queries = []
    for number, domain in enumerate(HIDDEN):
        client = f"10.0.7.{number // 2 + 1}"
        for turn in range(4 if domain == HIDDEN[-1] else 30):
            name = f"{rng.randbytes(26 - 4 * number).hex()}.{rng.randbytes(12).hex()}.{domain}"
            ts = at(day, 12 + 2 * number) + 60 * turn + rng.random()
            queries.append(Query(ts, client, name, 1, RESOLVER, EXFIL))
    return queries


def strays(client, start, count):
    found = np.zeros(count, STRAY)
    found["ts"] = start + np.arange(count)
    found["client"] = hosts.from_text(client, {})
    found["server"] = hosts.from_text(OUTSIDE, {})
    found["size"] = 400
    return found


def day_with(day, queries):
    return Batch.join([network.day(day), Batch.from_queries(queries)]).in_time_order()


def first_model():
    """A small model, and the base set for its retraining. Hidden tunnels are taught as exfil once and as
    benign twice, which puts them in the margin."""
    ordinary = Batch.join([Network(30, 0, 8000).day(day) for day in range(2)]).in_time_order()
    costs = trigrams.fit(map(ordinary.name, range(len(ordinary))))
    tunnels = []
    for number in range(60):
        count = 30 if number % 2 else 2
        tunnels += loud(f"taught{number}.com", f"10.0.8.{number % 8}", at(0, number / 2), count)
    base = rows_of([Batch.join([ordinary, Batch.from_queries(tunnels)]).in_time_order()], costs, "loud")
    unsure = rows_of([Batch.from_queries(hidden(0))], costs, "hidden")
    unsure = unsure[np.repeat(np.arange(len(unsure)), 8)]
    doubted = replace(unsure, label=np.full_like(unsure.label, BENIGN), weight=unsure.weight * 2)
    forest = fit(Rows.join([base, unsure, doubted]), Recipe(trees=10, leaves=8))
    return Model(forest, costs, familiar.fit(ordinary, costs), {"name": "fixture"}), base


def story():
    """A day, a week's silence that closes that day's case, and three more days."""
    rng = random.Random(0)
    yield Batch.from_queries(loud("closed.com", "10.0.5.1", at(0, 9)))
    queries = loud("leak.com", "10.0.5.2", at(8, 9))
    queries += loud("telemetry.com", "10.0.5.3", at(8, 10))
    queries += loud("doubtful.com", "2001:db8::5", at(8, 11))
    queries += loud("withdrawn.com", "laptop-7", at(8, 12))
    queries += loud("up.shared.com", "10.0.5.4", at(8, 13))
    queries += loud("stats.shared.com", "10.0.5.5", at(8, 13.1))
    queries += loud("first.com", "10.0.5.6", at(8, 14))
    queries += loud("second.com", "10.0.5.6", at(8, 14.1))
    rotation = ["first.com", "second.com", "third.com", "fourth.com"]  # merges the host's two cases
    for turn in range(16):
        queries += loud(rotation[turn % len(rotation)], "10.0.5.6", at(8, 14.2) + turn, 1)
    for number in range(40):
        queries.append(Query(at(8, 15) + number, "10.0.5.7", f"{base32(rng, 30)}.com", 1, OUTSIDE))
    yield day_with(8, queries).with_strays(strays("10.0.5.8", at(8, 16), 60))
    yield day_with(9, hidden(9))
    yield network.day(10).slice(0, 20)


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


def described(evidence):
    """Each channel's totals, the number of its samples, and the last of them."""
    channels = [channel.to_dict() for channel in evidence]
    return [one | {"samples": len(one["samples"]), "last_sample": one["samples"][-1]} for one in channels]


def origin_of(case):
    return next((origin for reason, origin in ORIGINS.items() if reason in case.reasons), "scores")


def store_contents(database):
    with database.reading() as connection:
        given = labels.after(connection, 0)
        current = models.load(connection, models.current(connection).number)
        decided = {label.scope: label for label in given}.values()
        decided = [label for label in decided if label.verdict in ("exfil", "benign")]
        return {
            "cases": [
                {
                    "case": vars(case) | {"origin": origin_of(case)},
                    "printed": case.to_dict() | {"verdict": verdict},
                    "timeline": cases.timeline(connection, case.id),
                    "evidence": described(cases.evidence(connection, case.id)),
                }
                for case, verdict in cases.find(connection, cases.Filter())
            ],
            "reviews": [
                {
                    "id": review.id,
                    "asked": review.asked,
                    "kind": REVIEW_KINDS[review.why],
                    "verdict": reviews.get(connection, review.id).verdict,
                    "evidence": described([review.evidence]),
                }
                for review in reviews.latest(connection, ALL)
            ],
            "waiting_reviews": [review.id for review in reviews.waiting(connection)],
            "labels": [vars(label) | {"evidence": described(label.evidence)} for label in given],
            "training_rows": {label.id: len(rows) for label, rows in rows_from(decided, current.trigrams)},
            "events": [
                event._asdict()
                | {"case": event.case and {"id": event.case.id, "origin": origin_of(event.case)}}
                for event in events.after(connection, 0, ALL)
            ],
            "allowed": [entry._asdict() for entry in allowed.added(connection)],
            "loop": asdict(LoopStore(database).saved_state()),
        }


def api_answers(database, token, store):
    paths = ["cases", "blocks", "users", "tokens", "audit", "models", "drift", "diagnoses/2"]
    paths += [f"cases/{subject}" for subject in sorted({label["subject"] for label in store["labels"]})]
    with web.serving(database, Settings(listen="127.0.0.1:0")) as url:
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=f"{url}/api/", headers=headers, trust_env=False) as client:
            return {path: client.get(path).raise_for_status().json() for path in paths}


def model_scores(first, current):
    """Features by name, of ordinary queries and of both kinds of tunnel, and each model's scores."""
    batch = day_with(1, hidden(1) + loud("probe.com", "10.0.5.1", at(1, 9)))
    scored = Pipeline(first).process(batch)
    tunnels = np.flatnonzero(scored.batch.label == EXFIL)[::6]
    ordinary = np.flatnonzero(scored.batch.label == BENIGN)[::10]
    features = scored.features[np.concatenate([tunnels, ordinary])]
    return {
        "features": dict(zip(FEATURES, features.T.tolist(), strict=True)),
        "scores": {1: first.forest.score(features).tolist(), 2: current.forest.score(features).tolist()},
    }


def sample_contents(drawn):
    sums = drawn.rows["features"].sum(axis=0, dtype=float).tolist()
    return {
        "channels": drawn.channels,
        "rows": len(drawn.rows),
        "sums": dict(zip(FEATURES, sums, strict=True)),
    }


def checkpoint_contents(model):
    """What the checkpoint holds, and what the release makes of one more query of an open case."""
    scorer = Scorer.restore(STATE, model, Policy())
    contents = {
        "bookmarks": scorer.bookmarks,
        "now": scorer.pipeline.now,
        "counts": dict(scorer.pipeline.counts()),
        "cases": [
            {name: getattr(case, name) for name in ("id", "state", "domains", "clients", "queries", "bytes")}
            | {"origin": origin_of(case)}
            for case in scorer.pipeline.cases.all()
        ],
        "days": [{"queries": day.queries, "start": day.start, "end": day.end} for day in scorer.days],
        "samples": [sample_contents(day.by_channel.drawn()) for day in scorer.days],
    }
    [query] = loud("ongoing.com", "10.0.5.9", at(10, 20) + 45, 1)
    [features] = scorer.score(Batch.from_queries([query])).features.tolist()
    return contents | {"further": query._asdict(), "features": dict(zip(FEATURES, features, strict=True))}


def batch_contents(batch):
    queries = [
        [query.ts, query.client, query.qname, query.qtype, query.server] for query in batch.to_queries()
    ]
    packets = [
        [ts, hosts.to_text(client, batch.aliases), hosts.to_text(server, batch.aliases), size]
        for ts, client, server, size in batch.strays.tolist()
    ]
    return {"queries": queries, "strays": packets}


def report_contents(report):
    return batch_contents(report.batch) | {
        "last": report.last,
        "scored": report.messages["counts"][:, 0].tolist(),
        "scores": report.rows["score"].tolist(),
        "history": dict(zip(HISTORY_FEATURES, report.rows["history"].T.tolist(), strict=True)),
    }


def make_fleet(folder, model):
    """A sensor spools four batches. A worker scores three, and the fourth waits in the stream."""
    start = at(10, 21)
    odd = [Query(start + 30, "laptop-7", "caf\\195\\169.example.org", 28, "resolver-2")]
    odd.append(Query(start + 31, "2001:db8::5", "www.example.org", 0))
    batches = [
        Batch.from_queries(loud("branch.com", "10.1.0.5", start)),
        Batch.from_queries(odd).with_strays(strays("10.1.0.6", start + 32, 3)),
        Batch.join([]).with_strays(strays("10.1.0.6", start + 35, 2)),
        Batch.from_queries(loud("branch.com", "10.1.0.5", start + 40, 3)),
    ]
    follower = Follower(LOG)
    follower.poll(1)
    follower.close()
    bookmarks = {str(LOG): [follower.position, 0.0]}
    (folder / "spool").mkdir(parents=True)
    (folder / "messages").mkdir()
    spool = Spool(folder / "spool", 1 << 20)
    subject = streams.queries_subject("branch", 0, 1)
    arrived = start + 60
    messages = []
    for number, batch in enumerate(batches, 1):
        spool.add(batch, bookmarks)
        [data] = splitting.messages(batch, 1, "sender", number)[0]
        (folder / "messages" / f"{number}.message").write_bytes(data)
        messages.append(streams.Message(number, subject, arrived, data))
    partition = Partition(model, FleetSettings(partitions=1))
    report = partition.score(messages[:-1], model)
    [piece] = report.to_pieces()
    (folder / "worker.report").write_bytes(piece)
    buffer = io.BytesIO()
    checkpoint.pack(buffer, partition.snapshot())
    (folder / "partition.zip").write_bytes(buffer.getvalue())
    return {
        "batches": [batch_contents(batch) for batch in batches],
        "bookmarks": bookmarks,
        "subject": subject,
        "arrived": arrived,
        "report": report_contents(report),
        "next_report": report_contents(partition.score(messages[-1:], model)),
    }


def make(target):
    first, base = first_model()
    token = make_state(first, base)
    database = Database.open(STATE)
    store = store_contents(database)
    api = api_answers(database, token, store)
    with database.reading() as connection:
        current = models.load(connection, 2)
    database.close()
    shutil.copytree(STATE, target / "state", ignore=shutil.ignore_patterns("lock"))
    shutil.copy(LOG, target / LOG.name)
    (target / "first.model").write_bytes(first.to_bytes())
    expected = {
        "password": PASSWORD,
        "token": token,
        "log": str(LOG),
        "store": store,
        "api": api,
        "models": model_scores(first, current),
        "checkpoint": checkpoint_contents(current),
        "fleet": make_fleet(target / "fleet", first),
    }
    (target / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    with ExitStack() as cleanup:
        cleanup.enter_context(mock.patch("socket.gethostname", return_value="fixture"))  # events.jsonl has it
        for scratch in (STATE, LOG.parent):
            scratch.mkdir()
            cleanup.callback(shutil.rmtree, scratch)
        make(Path(sys.argv[1]))
