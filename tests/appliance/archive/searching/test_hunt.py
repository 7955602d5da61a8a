"""What searches find."""

import json
import random
import time
from contextlib import closing
from dataclasses import replace

import duckdb
import numpy as np
import pytest

from exfilwatch.appliance.archive import files, parquet, parts
from exfilwatch.appliance.archive.searching import engine
from exfilwatch.appliance.archive.searching.answers import Step, Totals
from exfilwatch.appliance.archive.searching.hunt import Archive, Hunt, sightings
from exfilwatch.appliance.archive.searching.search import Search, when
from exfilwatch.appliance.store import audit
from exfilwatch.appliance.store.database import Database
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.batch import COLUMNS, NOT_SHOWN, UNANSWERED, Batch, Query
from support import commands
from support.archive import archived, fill, hunted

START = (time.time() // 3600 - 5) * 3600
QUERIES = [
    Query(START, "10.0.0.1", "WWW.Example.com", 16, "10.0.0.53"),
    Query(START + 1, "10.0.0.2", "example.com"),
    Query(START + 2, "10.0.1.1", "notexample.com"),
    Query(START + 3, "2001:db8::1", r"x\003www.example.com"),
    Query(START + 4, "laptop", r"a\.example.com"),
    Query(START + 5, "10.0.0.1", "corp.lan"),
    Query(START + 3600, "10.0.0.1", "a.corp.lan"),
    Query(START + 3601, "10.0.0.1", "a.www.example.com"),
    Query(START + 7200, "10.0.0.2", "xn--bcher-kva.co.uk"),
]


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hunt") / "it's [a] state=*"
    folder.mkdir()
    Database.create(folder, None).close()
    fill(folder, QUERIES)
    return folder


@pytest.mark.parametrize(
    ("search", "rows"),
    [
        ({}, range(9)),
        ({"domain": "EXAMPLE.com."}, [0, 1, 3, 7]),
        ({"domain": "www.example[.]com"}, [0, 7]),
        ({"domain": "com"}, [0, 1, 2, 3, 4, 7]),
        ({"domain": "corp.lan"}, [5, 6]),
        ({"domain": r"a\.example.com"}, [4]),
        ({"domain": "Bücher.co.uk"}, [8]),
        ({"domain": "x'--%_.com"}, []),
        ({"client": "10.0.0.2"}, [1, 8]),
        ({"client": "10.0.0.9/24"}, [0, 1, 5, 6, 7, 8]),
        ({"client": "2001:DB8:0::1"}, [3]),
        ({"client": "2001:db8::/32"}, [3]),
        ({"client": "Laptop"}, [4]),
        ({"client": "' OR true --"}, []),
        ({"since": START + 5, "until": START + 3600}, [5, 6]),
        ({"domain": "example.com", "client": "10.0.0.1", "since": START + 1}, [7]),
    ],
)
def test_a_search_finds_just_its_queries(state, search, rows):
    assert archived(state, **search) == [QUERIES[row].qname for row in rows]


def test_zones_match_as_names_do_whatever_their_bytes(tmp_path):
    rng = random.Random(0)
    labels = [b"a", b"A", b"a.b", b"\x01a", b"\xff\\", b"co", b"uk", b"com", b"0" * 48, b"b0" + b"0" * 48]
    wires = [names.from_labels(rng.choices(labels, k=rng.randint(1, 4))) for _ in range(400)]
    fill(tmp_path, [Query(START, "::1", names.to_text(wire)) for wire in wires])
    expected = {names.to_text(zone): sum(names.is_under(one, zone) for one in wires) for zone in wires[:15]}
    assert {zone: len(archived(tmp_path, domain=zone)) for zone in expected} == expected
    with closing(Database.create(tmp_path, None)) as database:
        found = Archive(tmp_path, database).sightings("ann", expected).found
    assert {zone: totals.queries for zone, (totals,) in found.items()} == expected


def test_a_file_in_parts_hides_no_query_of_a_zone(tmp_path):
    domains = [
        "a.com",
        "b.com",
        "c.com",
        "d.com",
        "shop.co.uk",
        "t.duckdns.org",
        "lan",
        "corp.lan",
        r"\255.org",
    ]
    kinds = [Query(START, "::1", ".")] + [Query(START, "::1", f"x.y.{domain}") for domain in domains]
    kinds.append(Query(START, "::1", "lan"))
    repeats = parts.FEWEST_ROWS // len(kinds) + 1
    fill(tmp_path, Batch.from_queries(kinds).take(np.tile(np.arange(len(kinds)), repeats)))
    (file,) = files.under(tmp_path / files.FOLDER)
    assert [set(group["part"].to_pylist()) for group in parquet.row_groups(file.path)] == [{0}, {1}, {2}, {3}]
    expected = dict.fromkeys([*domains, "co.uk", "duckdns.org", "y.a.com"], 1) | {"com": 4, "lan": 3}
    for zone, count in expected.items():
        assert [one.queries for one in hunted(tmp_path, domain=zone).hosts().found] == [count * repeats], zone
    found = sightings(tmp_path, ["a.com", "duckdns.org"]).found
    assert [totals.queries for (totals,) in found.values()] == [repeats, repeats]


@pytest.mark.parametrize("limit", [1, 100])
def test_an_overview_is_the_hosts_the_domains_and_the_timeline(state, limit):
    hunt = hunted(state, since=START + 1)
    overview = hunt.overview(900, limit)
    assert overview.found.hosts == hunt.hosts(limit).found
    assert overview.found.domains == hunt.domains(limit).found
    assert overview.found.steps == hunt.timeline(900, limit).found
    assert overview.is_cut == (limit == 1)


def test_totals_and_timeline(state):
    hunt = hunted(state, domain="example.com")
    assert hunt.hosts(1).found == [Totals("10.0.0.1", 2, START, START + 3601, 0.25)]
    assert hunt.hosts(1).is_cut
    assert hunt.timeline().found == [Step(START, 3, 0.25), Step(START + 3600, 1, 0.25)]
    domains = hunted(state, client="10.0.0.1").domains().found
    assert [(one.name, one.queries) for one in domains] == [("example.com", 2), ("", 1), ("corp.lan", 1)]
    assert [query.ts for query in hunt.queries(2).found] == [START + 3601, START + 3]


def test_a_channel_with_no_domain(state):
    found = Hunt(state, Search.of_channel("10.0.0.1", "")).queries().found
    assert [query.qname for query in found] == ["corp.lan"]


def test_sightings_name_the_hosts_and_are_audited(state):
    with closing(Database.open(state)) as database:
        archive = Archive(state, database)
        assert archive.sightings("ann", []).found == {}
        found = archive.sightings("ann", ["WWW.example.com.", "co.uk", "never.org"]).found
        with database.reading() as connection:
            entry = audit.latest(connection, 1)[0]
    assert {zone: [one.name for one in totals] for zone, totals in found.items()} == {
        "WWW.example.com.": ["10.0.0.1"],
        "co.uk": ["10.0.0.2"],
    }
    assert (entry.who, entry.detail) == ("ann", "zones www.example.com co.uk never.org")


def test_a_batch_comes_back_as_it_went_in(tmp_path):
    batch = Batch.from_queries(QUERIES[:5])
    process = hosts.alias_number("C:\\\\curl.exe")
    batch = replace(
        batch,
        rcode=np.array([0, 3, NOT_SHOWN, UNANSWERED, 0], np.int8),
        answer_bytes=np.array([65535, 0, 0, 0, 4], np.uint16),
        process=np.array([process, 0, 0, 0, 0], np.uint64),
        aliases=batch.aliases | {process: "C:\\\\curl.exe"},
    )
    fill(tmp_path, batch, score=0.5)
    found, scores = hunted(tmp_path).batch().found
    for column in (*COLUMNS, "names", "offsets"):
        assert np.array_equal(getattr(found, column), getattr(batch, column)), column
    assert found.aliases == batch.aliases
    assert scores.tolist() == [0.5] * 5
    texts = [query.rcode_text for query in hunted(tmp_path).queries().found]
    assert texts == ["NOERROR", "unanswered", None, "NXDOMAIN", "NOERROR"]
    assert len(hunted(tmp_path, domain="never.org").batch().found.batch) == 0


def test_pages_neither_skip_nor_repeat_queries_of_one_time(tmp_path):
    queries = [Query(START + at // 5, "::1", f"n{at}.example.com") for at in range(17)]
    fill(tmp_path, queries)
    for size in (3, 7):
        found = [query.qname for page in hunted(tmp_path).pages(size) for query in page.found]
        assert found == [query.qname for query in queries]


def test_the_engine_reads_nothing_beyond_the_archive(state):
    (state / "other.csv").write_text("a\n1\n")
    with engine.connected(state / files.FOLDER) as connection:
        with pytest.raises(duckdb.PermissionException):
            connection.execute("FROM read_csv(?)", [str(state / "other.csv")])
        with pytest.raises(duckdb.InvalidInputException):
            connection.execute("SET threads = 64")


def test_the_command_prints_json_and_how_far_back_it_looked(state):
    done = commands.run("hunt", "--state", state, "--domain", "www.example.com", "--since", "1d", "--json")
    first = json.loads(done.stdout.splitlines()[0])
    assert (first["client"], first["qname"], first["qtype"]) == ("10.0.0.1", "WWW.Example.com", "TXT")
    assert done.stderr.startswith(f"2 queries. The archive goes back to {when(START)}")
    empty = commands.run("hunt", "--state", state, "--client", "10.9.9.9")
    assert empty.stdout == ""
    assert empty.stderr.startswith(f"No query matches. The archive goes back to {when(START)}")


@pytest.mark.parametrize(
    ("flag", "value", "last_line"),
    [
        ("--domain", "10.0.0.1", "use --client"),
        ("--domain", "https://www.example.com/a", "no URL"),
        ("--client", "example.com", "use --domain"),
        ("--client", "10.9.9.0/24", "No query matches"),
    ],
)
def test_an_empty_result_points_out_a_likely_mistake(state, flag, value, last_line):
    assert last_line in commands.run("hunt", "--state", state, flag, value).stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--since", "soon"], "--since: give a time"),
        (["--since", "1h", "--until", "2h"], "before it begins"),
        (["--client", "10.0.0.0/99"], "is not a network"),
        (["--domain", "a..b"], "is not a domain name"),
    ],
)
def test_the_command_refuses_what_is_no_search(state, flags, said):
    done = commands.run("hunt", "--state", state, *flags)
    assert done.returncode == 2
    assert said in done.stderr
