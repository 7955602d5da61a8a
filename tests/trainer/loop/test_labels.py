import numpy as np
import pytest

from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import BENIGN, EXFIL, STRAY, Batch
from exfilwatch.trainer.loop.labels import queries_of
from exfilwatch.trainer.loop.learning.lessons import lessons_from
from support.sites import Site
from support.traffic import DAY, HOST, START, batch_of, feed, ordinary, starter, tunnel


@pytest.fixture
def site():
    site = Site(starter())
    feed(site.pipeline, tunnel("lookup.vendor.com", length=40), tunnel("lookup.vendor.com", length=40,
         client="10.0.0.6", start=START + 100))  # fmt: skip
    (site.case,) = site.pipeline.cases.all()
    return site


def later(site, domain="lookup.vendor.com", day=1, **changes):
    """The cases that more traffic opens."""
    queries = tunnel(domain, **{"length": 40, "start": START + day * DAY} | changes)
    return [notice.case for notice in feed(site.pipeline, batch_of(queries)) if notice.kind == "opened"]


def test_after_benign_the_same_behaviour_stays_quiet_from_any_client(site):
    site.label(site.case.id, "benign")
    assert not later(site) and not later(site, client="10.0.0.77", day=2)
    assert not site.pipeline.cases.all()


@pytest.mark.parametrize("change", [{"length": 150}, {"domain": "other.vendor.com"}, {"count": 3000}])
def test_a_tunnel_under_a_domain_labelled_benign_opens_a_new_case(site, change):
    site.label(site.case.id, "benign")
    (case,) = later(site, **change)
    assert case.domains == ["vendor.com"] and case.id != site.case.id


def test_withdrawing_a_label_brings_the_case_back(site):
    site.label(site.case.id, "benign")
    site.label(site.case.id, "withdrawn")
    later(site)
    (case,) = site.pipeline.cases.all()
    assert (case.id, case.queries) == (site.case.id, site.case.queries + 30)


def test_a_label_narrowed_to_a_client_leaves_the_others_counted(site):
    site.label(site.case.id, "benign", clients=(HOST,))
    later(site)
    later(site, client="10.0.0.6", day=2)
    assert site.pipeline.cases.all()[0].queries == site.case.queries + 30


def test_exfil_takes_the_queries_that_both_labels_cover(site):
    site.label(site.case.id, "exfil", clients=(HOST,))
    site.label(site.case.id, "benign")
    assert queries_of(site.store.labels).label.tolist() == [EXFIL] * 16 + [BENIGN] * 16


def test_labelled_queries_that_share_a_second_are_all_learned():
    site = Site(starter())
    queries = tunnel(*(f"zone{at}.com" for at in range(8)), count=96, gap=1 / 8)
    feed(site.pipeline, [query._replace(ts=query.ts // 1) for query in queries])
    (case,) = site.pipeline.cases.all()
    site.label(case.id, "exfil")
    assert len(queries_of(site.store.labels)) == 96
    assert sum(len(one.evidence.samples) for one in lessons_from(site.store.labels, starter())) == 96


@pytest.mark.parametrize("order", [1, -1])
def test_a_client_labelled_exfil_is_still_detected_when_its_case_is_labelled_benign(site, order):
    for verdict, clients in [("exfil", (HOST,)), ("benign", ())][::order]:
        site.label(site.case.id, verdict, clients=clients)
    later(site, count=100)
    later(site, client="10.0.0.6", day=2)
    (case,) = site.pipeline.cases.all()
    assert (case.id, case.queries) == (site.case.id, site.case.queries + 100)


def crowd(hosts, day=1):
    starts = {f"10.0.7.{at}": START + day * DAY + 100 * at for at in range(hosts)}
    return [
        query
        for one, ts in starts.items()
        for query in tunnel("lookup.vendor.com", length=40, client=one, start=ts)
    ]


def test_what_a_benign_label_keeps_quiet_is_counted_on_its_case_and_is_there_after_an_undo(site):
    site.label(site.case.id, "benign")
    assert not feed(site.pipeline, crowd(3))
    (quiet,) = site.pipeline.cases.take_grown()
    assert quiet.queries == site.case.queries + 90
    assert len(quiet.clients) == 5
    site.label(site.case.id, "withdrawn")
    assert site.pipeline.cases.all() == [quiet]
    assert quiet.state == "open"


def test_a_benign_case_comes_back_when_many_hosts_together_grow_it_tenfold(site):
    site.label(site.case.id, "benign")
    notice = feed(site.pipeline, crowd(30))[0]
    assert (notice.kind, notice.case.id) == ("grew tenfold", site.case.id)
    site.restart()
    (case,) = site.pipeline.cases.all()
    assert (case.id, len(case.clients)) == (site.case.id, 32)
    site.label(site.case.id, "benign")
    assert not feed(site.pipeline, crowd(30, day=2))


def strays(count, start=START):
    client = hosts.from_text(HOST, {})
    server = hosts.from_text("192.0.2.1", {})
    return Batch.empty().with_strays(
        np.array([(start + at, client, server, 200) for at in range(count)], STRAY)
    )


def test_benign_packets_that_are_not_dns_come_back_when_they_grow():
    site = Site(starter())
    feed(site.pipeline, strays(30))
    (case,) = site.pipeline.cases.all()
    site.label(case.id, "benign")
    assert not feed(site.pipeline, strays(100, START + 100))
    notice = feed(site.pipeline, strays(400, START + 300))[0]
    assert (notice.kind, notice.case.id) == ("grew tenfold", case.id)
    assert [one.queries for one in site.pipeline.cases.all()] == [530]


def test_steady_traffic_never_outgrows_its_benign_label(site):
    site.label(site.case.id, "benign")
    assert not feed(site.pipeline, *(crowd(2, day) for day in range(1, 30)))


def test_a_benign_label_keeps_nothing_quiet_after_a_year(site):
    site.label(site.case.id, "benign")
    for day in (400, 401):
        feed(site.pipeline, ordinary(START + day * DAY, 4000))
        site.loop.tick()
    assert "reopened" in [one.kind for one in feed(site.pipeline, crowd(1, day=402))]


def test_a_benign_label_on_names_with_no_domain_hides_no_tunnel_to_a_domain():
    site = Site(starter())
    feed(site.pipeline, tunnel(length=40))
    site.label(site.pipeline.cases.all()[0].id, "benign")
    assert not later(site, "")
    assert later(site, "fresh.com", day=2)
