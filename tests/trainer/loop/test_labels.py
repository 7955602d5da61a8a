import pytest

from exfilwatch.sensor.batch import BENIGN, EXFIL
from exfilwatch.trainer.loop.labels import rows_from
from support.sites import Site
from support.traffic import DAY, HOST, START, batch_of, feed, starter, tunnel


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


def test_a_later_label_takes_the_queries_that_both_cover(site):
    site.label(site.case.id, "exfil")
    site.label(site.case.id, "benign", clients=(HOST,))
    found = {label.id: rows for label, rows in rows_from(site.store.labels, starter().trigrams)}
    assert set(found[1].label) == {EXFIL} and set(found[2].label) == {BENIGN}
    assert [rows.weight.sum() for rows in found.values()] == pytest.approx([1, 1])
    assert set(found[1].group) != set(found[2].group)


def test_a_benign_label_on_names_with_no_domain_hides_no_tunnel_to_a_domain():
    site = Site(starter())
    feed(site.pipeline, tunnel(length=40))
    site.label(site.pipeline.cases.all()[0].id, "benign")
    assert not later(site, "")
    assert later(site, "fresh.com", day=2)
