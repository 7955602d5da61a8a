"""Pipes and Pi-hole's database, as `--follow` opens them."""

import os
import sqlite3
from contextlib import closing

import pytest

from exfilwatch.sensor.batch import NOT_SHOWN, Batch, Query
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.sources import files
from exfilwatch.sensor.sources.followed import open_path
from exfilwatch.sensor.tally import Tally
from support.logs import START, drain, made_up, written
from support.resolvers import free_port
from support.service import stepped, tunnel_names


def opened(path, position=None):
    return closing(open_path(path, TextOptions(), position))


def replayed(path):
    tally = Tally()
    return Batch.join(list(files.read(path, tally))), tally


@pytest.fixture
def pihole(tmp_path):
    """Open for writing, as a running Pi-hole has it."""
    with closing(sqlite3.connect(tmp_path / "ftl", isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(
            "CREATE TABLE queries (id INTEGER PRIMARY KEY, timestamp, type, domain, client, reply_type)"
        )
        yield connection


def add(pihole, name, qtype=1, reply=None):
    pihole.execute("INSERT INTO queries VALUES (NULL, ?, ?, ?, '::1', ?)", [START + 0.5, qtype, name, reply])


def test_piholes_numbers_become_types_and_codes(pihole, tmp_path):
    add(pihole, "a.example", 7, 2)
    add(pihole, "b.example", 110)
    add(pihole, "hidden")
    batch, tally = replayed(tmp_path / "ftl")
    expected = [Query(START + 0.5, "::1", "a.example", 16), Query(START + 0.5, "::1", "b.example", 10)]
    assert list(batch.to_queries()) == expected
    assert batch.rcode.tolist() == [3, NOT_SHOWN]
    assert tally.skipped == {"hidden by Pi-hole's privacy level": 1}


def test_the_database_is_followed_through_a_restart_and_an_open_transaction(pihole, tmp_path):
    add(pihole, "a")
    pihole.execute("BEGIN IMMEDIATE")
    add(pihole, "b")
    with opened(tmp_path / "ftl") as source:
        assert [query.qname for query in drain(source, 1)] == ["a"]
    pihole.execute("COMMIT")
    with opened(tmp_path / "ftl", source.position) as source:
        assert [query.qname for query in drain(source, 1)] == ["b"]


def test_a_missing_database_is_a_problem_and_is_not_made(tmp_path):
    with opened(tmp_path / "pihole-FTL.db") as source:
        assert source.poll(0) is None
    assert "can't read the database" in source.tally.problem
    assert not list(tmp_path.iterdir())


def test_another_database_is_refused(pihole, tmp_path):
    pihole.execute("DROP TABLE queries")
    with pytest.raises(InputError, match="not Pi-hole's"):
        replayed(tmp_path / "ftl")


@pytest.mark.parametrize(
    ("schema", "table"), [("schema-v21", "query_storage"), ("testdb", "queries")], ids=["view", "table"]
)
def test_piholes_own_schemas_are_read(shared, tmp_path, schema, table):
    with closing(sqlite3.connect(tmp_path / "ftl")) as connection, connection:
        connection.executescript((shared / f"formats/vendors/pihole-ftl-{schema}.sql").read_text())
        columns = "timestamp, type, status, domain, client"
        connection.execute(f"INSERT INTO {table} ({columns}) VALUES (5, 2, 2, 'a.example', '::1')")
    assert list(replayed(tmp_path / "ftl")[0].to_queries()) == [Query(5, "::1", "a.example", 28)]


def test_a_named_pipe_outlasts_its_writer(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with opened(tmp_path / "pipe") as source:
        for number in range(2):
            (tmp_path / "pipe").write_bytes(written("eve", made_up([number])))
            assert [query.ts for query in drain(source, 1)] == [START + number]
        assert source.poll(0) is None
    assert not source.tally.problem


def test_the_service_opens_a_case_from_a_file_that_arrives_in_a_folder(tmp_path):
    (tmp_path / "in").mkdir()
    rows = [(START + at, "10.0.0.7", name) for at, name in enumerate(tunnel_names("evil.com", 60))]
    with stepped(tmp_path, follow=[tmp_path / "in"]) as service:
        (tmp_path / "in/one.log").write_bytes(written("route53", rows))
        assert service.await_case("evil.com").clients == ["10.0.0.7"]
        service.stop()


def test_the_service_stops_cleanly_with_a_pipe_and_a_syslog_listener(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with stepped(tmp_path, follow=[tmp_path / "pipe"], syslog=[str(free_port())]) as service:
        service.stop()
        assert "failed" not in service.log()


def test_a_pipe_may_be_polled_and_closed_once_it_is_closed(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with opened(tmp_path / "pipe") as source:
        source.close()
        assert source.poll(0) is None
