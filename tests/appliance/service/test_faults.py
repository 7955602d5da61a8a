"""Each fault gives a clear message, and neither stops detection nor loses what was stored."""

import contextlib
import os
import sqlite3
import time

import pytest

from exfilwatch.appliance.store import audit, database, labels, models, schema
from exfilwatch.detector.model.file import Model
from exfilwatch.trainer.loop.ports import Version
from support.disks import fill, small_disk_at
from support.service import append, running, stepped, tunnel_names

DAY = 86_400


@pytest.fixture
def small_disk(tmp_path):
    with small_disk_at(tmp_path / "disk") as disk:
        yield disk


def await_on_a_full_disk(service, text):
    """The disk is filled again at each look, since a checkpoint that fails gives its room back."""

    def is_logged():
        is_there = text in service.log()
        fill(service.state.parent / "filler")
        return is_there

    service.wait(is_logged, text)


@pytest.mark.system
def test_a_full_disk(tmp_path, small_disk):
    log = tmp_path / "dns.csv"
    state = small_disk / "state"
    with running(tmp_path, "--follow", log, settings="checkpoint_seconds = 2", state=state) as service:
        append(log, tunnel_names("before.com"))
        before = service.await_case("before.com")
        service.shell("label", before.id, "exfil")
        service.wait((state / "checkpoint.zip").exists)
        with service.database.reading() as connection:  # or SQLite would reuse the room that its log has
            connection.execute(schema.key_values.select()).all()
            await_on_a_full_disk(service, "disk is full; detection goes on")
            append(log, tunnel_names("during.com"))
            await_on_a_full_disk(service, "case opened, but is not stored yet: 10.0.0.7 to during.com")
            refused = service.command("allow", "x.com", "--reason", "x" * 100_000)
            assert refused.returncode == 1
            assert refused.stderr.endswith("disk is full\n")
        (small_disk / "filler").unlink()
        append(log, ["example.com"])  # if the archive has failed too, only its next write ends that problem
        service.wait(lambda: service.await_case("during.com").queries == 30 and not service.status().problems)
        assert len(service.events("opened")) == 2
        assert [entry.verdict for entry in service.read(labels.history, before.id)] == ["exfil"]
        assert service.stop() == 0


@pytest.mark.system
def test_restarts_on_a_full_disk_go_on_detecting(tmp_path, small_disk):
    log = tmp_path / "dns.csv"
    state = small_disk / "state"
    domains = ["first.com", "second.com"]
    with stepped(tmp_path, state=state, follow=[log]) as service:
        service.stop()
    for domain in domains:
        fill(small_disk / "filler")
        with stepped(tmp_path, "daily_reviews = 3", state=state, follow=[log]) as service:
            fill(small_disk / "filler")
            append(log, tunnel_names(domain))
            service.wait(lambda domain=domain: f"not stored yet: 10.0.0.7 to {domain}" in service.log())
            service.stop()
    fill(small_disk / "filler")
    with stepped(tmp_path, "daily_reviews = 3", state=state, follow=[log]) as service:
        (small_disk / "filler").unlink()
        for domain in domains:
            service.await_case(domain)
        service.wait(lambda: service.status().is_running and not service.status().problems, "health")
        assert len(service.events("opened")) == 2
        assert "daily_reviews: from 10 to 3" in [one.detail for one in service.read(audit.latest, 100)]


@contextlib.contextmanager
def locked_by_an_operator(service):
    """Only meanwhile do writes give up soon, or the service's own threads could fail one another."""
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.closing(sqlite3.connect(service.state / "exfilwatch.db", timeout=60)) as operator,
    ):
        operator.execute("BEGIN IMMEDIATE")
        patch.setattr(database, "BUSY_SECONDS", 0.2)
        service.database.close()  # since a connection keeps the patience that it was opened with
        yield
    service.database.close()


def test_a_locked_store(tmp_path):
    log = tmp_path / "dns.csv"
    with stepped(tmp_path, follow=[log]) as service:
        with locked_by_an_operator(service):
            for domain in ("before.com", "during.com"):  # the service finds out that it is locked
                append(log, tunnel_names(domain))
                service.wait(lambda domain=domain: f"not stored yet: 10.0.0.7 to {domain}" in service.log())
            assert service.log().count("database is locked; detection goes on") == 1
            assert not service.cases()
        service.wait(lambda: "no longer a problem" in service.log() and not service.status().problems)
        service.stop()
        assert service.status().stopped
        assert [case.queries for case in service.cases()] == [30, 30]
        assert len(service.events("opened")) == 2


def test_a_damaged_model_and_a_damaged_checkpoint(tmp_path):
    log = tmp_path / "dns.csv"
    append(log, tunnel_names("before.com"))
    with stepped(tmp_path, follow=[log]) as service:
        before = service.await_case("before.com")
        service.stop()
        with service.database.writing() as connection:
            models.add(connection, Version(2, 1, 0, "retrained"), Model.load())
            cut = Model.load().to_bytes()[:-500]
            connection.execute(
                schema.versions.update().where(schema.versions.c.number == 2).values(model=cut)
            )
    os.truncate(service.state / "checkpoint.zip", 1000)
    append(log, tunnel_names("after.com"))
    with stepped(tmp_path, follow=[log]) as service:
        service.await_case("after.com")
        message = "model version 2: not an exfilwatch model, or a damaged one; version 1 is used in its place"
        assert [event.message for event in service.events("model damaged")] == [message]
        assert message in service.shell("status")
        assert "checkpoint.zip: can't be used" in service.log()
        assert len(service.cases()) == 2
        assert service.await_case("before.com").id == before.id
        refused = service.command("models", "rollback", "--to", 2)
        assert refused.returncode == 2
        assert "damaged" in refused.stderr


def test_a_wild_timestamp_and_a_clock_that_jumps(tmp_path):
    log = tmp_path / "dns.csv"
    now = time.time()
    with stepped(tmp_path, follow=[log]) as service:
        append(log, tunnel_names("first.com"), start=now)
        first = service.await_case("first.com")
        append(log, ["example.com"], start=now + 200 * DAY)
        service.wait(lambda: service.status().sources[0].queries == 31)
        append(log, tunnel_names("second.com"), start=now + 1)
        service.await_case("second.com")
        service.wait(lambda: "wild timestamps: 1 so far" in service.log())
        assert not service.events("closed")
        assert "jumped" not in service.log()

        for way, domain, start in ("forward", "future.com", now + 3650 * DAY), ("back", "past.com", now + 2):
            append(log, tunnel_names(domain), start=start)
            service.await_case(domain)
            service.wait(lambda way=way: f"clock jumped {way}" in "".join(service.status().warnings))
        assert service.await_case("first.com").id == first.id
        assert len(service.cases()) == 4
