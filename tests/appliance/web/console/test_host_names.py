"""The names of the users' table of hosts work wherever a host is searched for, and show where it is found."""

import pytest

from exfilwatch.appliance.store import hosts
from exfilwatch.appliance.store.hosts import Host
from support.commands import run
from support.incident import Desk, queries_of
from support.traffic import START, tunnel

TABLE = [
    Host("10.1.2.3", "Laptop-17", "Ana Ruiz"),
    Host("10.1.2.4", "till.corp.example", ""),
    Host("10.1.0.0/16", "", "Finance"),
]


@pytest.fixture
def ana(console, tmp_path):
    desk = Desk(console.database, tmp_path)
    desk.send(queries_of(["www.one.com"], "10.1.9.9", START - 60))
    for at, (domain, client) in enumerate(
        [("one.com", "10.1.2.3"), ("two.com", "10.1.2.30"), ("three.com", "till.corp.example")]
    ):
        desk.send(tunnel(domain, client=client, start=START + 3600 * at))
    desk.call(hosts.replace_all, TABLE, "test")
    return console.user()


@pytest.mark.parametrize("field", ["q", "client"])
def test_a_name_finds_the_cases_of_its_address_and_no_others(ana, field):
    for path in ("/api/queue", "/api/cases"):
        assert [one["domains"] for one in ana.get(path, params={field: "laptop-17"}).json()] == [["one.com"]]
    page = ana.get("/", params={field: "laptop-17"}).text
    assert "one.com" in page
    assert "two.com" not in page


def test_a_name_works_in_the_shell_in_the_api_and_beside_a_domain(ana, tmp_path):
    assert "one.com" in run("cases", "--client", "laptop-17", "--state", tmp_path).stdout
    assert "one.com" in run("hunt", "--client", "laptop-17", "--state", tmp_path).stdout
    found = ana.get("/api/hunt/domains?client=laptop-17").json()["found"]
    assert [one["name"] for one in found] == ["one.com"]
    answer = ana.get("/hunt", params={"q": "laptop-17 one.com"}, follow_redirects=False)
    assert answer.headers["Location"] == "/hunt?client=10.1.2.3&domain=one.com"


def test_a_client_that_a_log_calls_by_the_same_name_is_still_found(ana, tmp_path):
    assert "three.com" in run("cases", "--client", "till.corp.example", "--state", tmp_path).stdout
    assert "three.com" in run("hunt", "--client", "till.corp.example", "--state", tmp_path).stdout


def test_a_row_with_no_name_narrows_no_search(ana):
    assert len(ana.get("/api/cases").json()) == 3


def test_who_looked_it_up_has_names_and_owners(ana):
    found = ana.get("/parts/lookups?domain=one.com").text
    assert "Laptop-17, Ana Ruiz" in found
    assert "Finance" in found
    assert "Finance" in ana.get("/parts/lookups?domain=two.com").text


@pytest.mark.parametrize("path", ["/hunt", "/parts/lookups"])
@pytest.mark.parametrize("typed", ["one.com two.com", "Ana Ruiz"])
def test_no_word_of_a_search_is_dropped_in_silence(ana, path, typed):
    assert "one domain, one host, or one of each" in ana.get(path, params={"q": typed}).text
