"""A case's zones cover all of its tunnel, in a replay and in the service alike."""

import pytest

from exfilwatch.sensor.batch import Query
from support.commands import replayed
from support.incident import OWN_DOMAINS, queries_of, rotating
from support.traffic import HOST, START, tunnel, write_table


@pytest.fixture(params=["replay", "service"])
def zones_of(request, desk, tmp_path):
    def zones(sent):
        if request.param == "replay":
            [case] = replayed(write_table(tmp_path / "in.tsv", sorted(sent)))
            return set(case["zones"])
        desk.send(sorted(sent))
        [stored] = desk.cases()
        return set(stored.zones)

    return zones


@pytest.mark.parametrize(
    ("zone", "visited", "expected"),
    [
        ("ac.fortarvick.org", "www.example.org", "fortarvick.org"),
        ("ac.fortarvick.org", "www.fortarvick.org", "ac.fortarvick.org"),
        ("tarvick.duckdns.org", "www.example.org", "tarvick.duckdns.org"),
    ],
)
def test_a_label_under_one_domain_of_a_rotation_is_a_zone_only_if_others_may_use_it(
    zones_of, zone, visited, expected
):
    visit = Query(START - 50, "10.9.0.3", visited)
    assert zones_of([visit, *queries_of(rotating(zone), HOST, START)]) == {*OWN_DOMAINS, expected}


def test_one_name_among_hundreds_is_covered_and_a_visit_to_the_domain_is_not(zones_of):
    sent = tunnel("up.t.leak.com", count=400)
    [rare] = tunnel("key.t.leak.com", count=1, start=START + 200.5, length=40)
    visit = rare._replace(ts=START + 300.5, qname="www.leak.com")
    assert zones_of([*sent, rare, visit]) == {"t.leak.com"}
