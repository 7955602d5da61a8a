import re
from collections import Counter

import numpy as np
import pytest

from exfilwatch.datasets.network.days import DAY, REPUTATION_ZONES, START, Network
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import BENIGN
from exfilwatch.sensor.domains import domain_of
from exfilwatch.sensor.errors import InputError


@pytest.fixture(scope="module")
def network():
    return Network(300)


@pytest.fixture(scope="module")
def monday(network):
    return network.day(0)


def wires(batch):
    return [batch.name(row) for row in range(len(batch))]


def same(one, other):
    columns = ("ts", "client", "server", "qtype", "names", "offsets")
    return all(np.array_equal(getattr(one, column), getattr(other, column)) for column in columns)


def test_a_day_depends_only_on_the_seed_and_its_number(network, monday):
    assert same(Network(300).day(3), network.day(3))
    assert not same(Network(300, seed=1).day(0), monday)


def test_a_day_is_benign_ordered_and_from_the_networks_hosts(network, monday):
    assert np.all(np.diff(monday.ts) >= 0)
    assert START <= monday.ts[0] < monday.ts[-1] < START + DAY
    assert np.all(monday.label == BENIGN)
    assert monday.server.any(axis=1).all()
    assert len(set(network.clients)) == 300
    assert {query.client for query in monday.slice(0, 2000).to_queries()} <= set(network.clients)


def test_every_name_is_valid(monday):
    for wire in set(wires(monday)):
        labels = names.to_labels(wire)
        assert 0 < len(wire) <= names.MAX_NAME
        assert names.from_labels(labels) == wire
        assert max(map(len, labels)) <= names.MAX_LABEL


@pytest.mark.parametrize(("hosts", "queries"), [(300, None), (1, 10_000), (10, 100_000)])
def test_a_week_has_the_volume_asked_for(hosts, queries):
    network = Network(hosts, queries_per_day=queries)
    mean = np.mean([len(network.day(n)) for n in range(7)])
    assert mean == pytest.approx(queries or hosts * 330, rel=0.15)


def test_volume_scales_a_day(network, monday):
    assert len(network.day(0, volume=2)) == pytest.approx(2 * len(monday), rel=0.1)
    assert len(network.day(0, volume=0)) == 0


def test_nights_and_weekends_are_quiet(network, monday):
    by_hour = np.bincount(((monday.ts - START) // 3600).astype(int))
    assert by_hour[9:12].sum() > 3 * by_hour[1:4].sum() > 0
    assert len(network.day(6)) < 0.8 * len(monday)


def test_domains_have_a_long_tail_that_keeps_growing(network, monday):
    counts = Counter(map(domain_of, wires(monday)))
    assert sum(count for _, count in counts.most_common(len(counts) // 20)) > len(monday) / 2
    seen = set(counts) | set(map(domain_of, set(wires(network.day(1)))))
    assert len(set(map(domain_of, set(wires(network.day(2))))) - seen) > 200


@pytest.mark.parametrize(
    "shape",
    [
        r"^d[0-9a-z]{12,13}\.cloudfront\.net$",
        r"\.com\.edgekey\.net$",
        r"^[0-9a-f]{8}-[0-9a-f]{4}-4.*\._msdcs\.",
        r"^_ldap\._tcp\.",
        r"^(\d+\.){4}in-addr\.arpa$",
        r"^([0-9a-f]\.){32}ip6\.arpa$",
        r"\._domainkey\.",
        r"^[a-z]{15}$",
        r"xn--",
        r"\.(cOm|CoM)$",
        *(re.escape(zone) + "$" for zone in REPUTATION_ZONES),
    ],
)
def test_traffic_that_looks_like_a_tunnel_is_there(shape, text):
    assert re.search(shape, text, re.MULTILINE)


@pytest.fixture(scope="module")
def text():
    found = set(wires(Network(1000).day(0)))
    return b"\n".join(b".".join(names.to_labels(wire)) for wire in found).decode()


def test_popular_domains_have_many_clients(network, monday):
    asked = wires(monday)
    for zone in map(names.from_text, network.popular_domains):
        is_under = [wire.lower().endswith(zone) for wire in asked]
        assert len(np.unique(monday.client[is_under, 1])) >= 5


def test_an_added_service_starts_on_its_day_and_changes_nothing_else(network, monday):
    changed = Network(300)
    domain = names.from_text(changed.add_service(first_day=1, share=0.05))
    assert same(changed.day(0), monday)
    tuesday = changed.day(1)
    added = np.array([domain in wire.lower() for wire in wires(tuesday)])
    assert 0.03 < added.mean() < 0.08
    assert same(tuesday.take(~added), network.day(1))


@pytest.mark.parametrize(("hosts", "queries"), [(0, None), (10**7, 1), (1, -1), (1, 10**9)])
def test_a_size_out_of_range_is_refused(hosts, queries):
    with pytest.raises(InputError, match="a simulated"):
        Network(hosts, queries_per_day=queries)


@pytest.mark.parametrize(
    ("role", "shape"),
    [
        ("mail", r"^[0-9a-z]{20,}\._domainkey\."),
        ("cloud", r"\.amazonaws\.com$"),
        ("kubernetes", r"\.com\.svc\.cluster\.local$"),
        ("ci", r"\.(vercel|netlify)\.app$"),
        ("directory", r"\._msdcs\."),
    ],
)
def test_a_lone_server_asks_what_its_role_does(role, shape):
    network = Network(1, queries_per_day=10_000, role=role)
    network.add_service(first_day=0)
    assert network.roles == [role]
    assert any(re.search(shape, query.qname.lower()) for query in network.day(0).to_queries())


def test_an_unknown_role_is_refused():
    with pytest.raises(InputError, match="not 'toaster'"):
        Network(1, role="toaster")
