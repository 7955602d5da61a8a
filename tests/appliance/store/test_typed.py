"""Cases and reviews are found by whatever a person would type, and by the times of their queries."""

from contextlib import closing
from dataclasses import replace

import pytest

from exfilwatch.appliance.store import cases, labels, queue, reviews
from exfilwatch.appliance.store.cases import Filter
from exfilwatch.appliance.store.database import Database
from exfilwatch.detector.drift.review import Review, ReviewKind
from exfilwatch.sensor.batch import Batch, Query
from support.stored import START, case_and_evidence

DAY = 86_400
CAFE = r"caf\xe9-pc"


@pytest.fixture(scope="module")
def connection(tmp_path_factory):
    """Three cases and three reviews. Each was opened or asked five days after its queries."""
    case, (evidence, _) = case_and_evidence()
    channels = [("10.30.0.7", "leak.com"), (CAFE, "xn--bcher-kva.com"), ("10.31.0.7@paris", "far.com")]
    with closing(Database.create(tmp_path_factory.mktemp("store"))) as database, database.writing() as opened:
        for number, (client, domain) in enumerate(channels):
            own = replace(evidence, client=client, domain=domain)
            late = replace(case, id=f"c{number}", clients=[client], domains=[domain], opened=START + 5 * DAY)
            cases.save(opened, late, [own])
            reviews.add(opened, [Review(f"r{number}", START + 5 * DAY, ReviewKind.RANDOM, own)])
        yield opened


def found(connection, **wanted):
    return sorted(item.id for item in queue.find(connection, "all", Filter(**wanted), 10))


def test_a_day_finds_what_was_sent_on_it_and_not_what_was_opened_on_it(connection):
    assert len(found(connection, since=START - 1, until=START + DAY)) == 6
    assert found(connection, since=START + 4 * DAY, until=START + 6 * DAY) == []
    assert found(connection, until=START - 1) == []


@pytest.mark.parametrize(
    "text",
    ["abc.a.leak.com", "a.leak.com", "LEAK.com.", "*.leak[.]com", "https://a.leak.com/x", "10.30.0.0/24"],
)
def test_the_search_box_takes_any_spelling(connection, text):
    assert found(connection, text=text) == ["c0", "r0"]


@pytest.mark.parametrize("text", ["notleak.com", "10.30.1.0/24", "::/64", "%", "10.31.0.0/16@rome"])
def test_a_neighbour_is_no_match(connection, text):
    assert found(connection, text=text) == []


@pytest.mark.parametrize("client", ["10.31.0.7", "10.31.0.7@paris", "10.31.0.0/16", "10.31.0.0/16@paris"])
def test_a_fleets_client_is_found_with_or_without_its_site(connection, client):
    assert found(connection, client=client) == ["c2", "r2"]


@pytest.mark.parametrize(
    "wanted", [{"client": "Café-PC"}, {"client": CAFE}, {"text": "café"}, {"domain": "www.bücher.com"}]
)
def test_a_name_beyond_ascii_is_found_as_typed_or_as_shown(connection, wanted):
    assert found(connection, **wanted) == ["c1", "r1"]


def test_such_a_client_is_labelled_as_a_part(connection):
    labels.add(connection, "c1", "benign", "ana", clients=[CAFE])
    assert labels.history(connection, "c1")[0].clients == [CAFE]


@pytest.mark.parametrize("client", ["café-pc", r"corp\nancy", "pc\x1b[2J", "\U0001f600", "é" * 99])
def test_a_clients_text_names_the_same_client_again(client):
    batch = Batch.from_queries([Query(0, client, "a.com")])
    assert Batch.from_queries(batch.to_queries()).client.tolist() == batch.client.tolist()
