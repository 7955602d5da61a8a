"""What opens a case, and what doesn't, with the shipped model."""

import ipaddress
import random

import numpy as np
import pytest

from exfilwatch.detector.cases.case import Origin
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy, Sensitivity
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import STRAY, UNANSWERED, Batch, Query
from support.traffic import (
    DAY,
    HOST,
    RESOLVER,
    START,
    UPSTREAM,
    batch_of,
    cases_of,
    data,
    feed,
    starter,
    tunnel,
)

UNKNOWN_DOMAIN = "plumtarvick.com"
DOMAINS = [f"site{letter}.com" for letter in "abcdefghijkl"]


def asked(names, gap=1.0, client=HOST, server=RESOLVER):
    return [Query(START + at * gap, client, name, 1, server) for at, name in enumerate(names)]


def with_relays(queries):
    return queries + [
        query._replace(ts=query.ts + 0.002, client=RESOLVER, server=UPSTREAM) for query in queries
    ]


def test_a_tunnel_is_one_case_that_accounts_for_all_of_it():
    queries = tunnel("leak.com")
    [case] = cases_of(queries)
    assert (case.domains, case.clients, case.servers) == (["leak.com"], [HOST], [RESOLVER])
    assert (case.first, case.opened, case.last) == (START, START, START + 29)
    assert case.queries == case.names == 30 and case.severity == "high"
    assert case.bytes == pytest.approx(30 * 110 * 5 / 8, rel=0.15)
    assert case.reasons and case.samples and set(case.samples) <= {query.qname for query in queries}


def test_a_page_that_names_three_hashes_is_no_case_but_a_stream_of_them_is():
    pages = [
        tunnel(domain, count=3, gap=0.1, length=52, client=f"10.0.1.{at}")
        for at, domain in enumerate(DOMAINS)
    ]
    assert cases_of([query._replace(qtype=1) for page in pages for query in page]) == []
    assert len(cases_of([query._replace(qtype=1) for query in tunnel("leak.com", count=10, length=52)])) == 1


@pytest.mark.parametrize(("length", "gap"), [(110, 1), (30, 300)])
def test_rotation_over_domains_is_one_case(length, gap):
    [case] = cases_of(tunnel(*DOMAINS, count=96, length=length, gap=gap))
    assert (sorted(case.domains), case.queries) == (DOMAINS, 96)


def test_a_tunnel_with_no_domain_is_one_case():
    [case] = cases_of(tunnel(length=100))
    assert (case.domains, case.clients, case.queries) == ([], [HOST], 30)


def test_one_domain_fed_by_many_clients_is_one_case():
    clients = [f"10.0.1.{number}" for number in range(40)]
    sent = [
        tunnel("leak.com", count=2, client=one, start=START + at, gap=60) for at, one in enumerate(clients)
    ]
    [case] = cases_of([query for queries in sent for query in queries])
    assert case.domains == ["leak.com"] and len(case.clients) >= 36


def test_unrelated_tunnels_stay_apart():
    cases = cases_of(tunnel("a.com") + tunnel("b.com", client="10.0.0.6"))
    assert sorted((case.domains, case.clients) for case in cases) == [
        (["a.com"], [HOST]),
        (["b.com"], ["10.0.0.6"]),
    ]


@pytest.mark.parametrize("knows_servers", [True, False])
def test_a_query_on_both_legs_counts_once_for_the_real_client(knows_servers):
    queries = with_relays(tunnel("leak.com"))
    [case] = cases_of(queries if knows_servers else [query._replace(server="") for query in queries])
    assert (case.clients, case.queries) == ([HOST], 30)


@pytest.mark.parametrize("known", ["from settings", "by its breadth"])
def test_domains_behind_a_forwarder_never_merge(known):
    earlier = {
        "from settings": [],
        "by its breadth": asked((f"www.shop{number}.org" for number in range(2500)), 0.1, RESOLVER),
    }[known]
    queries = tunnel(*DOMAINS[:4], client=RESOLVER, server=UPSTREAM, start=START + 300, count=60)
    policy = Policy(forwarders=[RESOLVER] if known == "from settings" else [])
    assert sorted(case.domains for case in cases_of(earlier + queries, policy=policy)) == [
        [one] for one in DOMAINS[:4]
    ]


def test_a_cdns_own_names_are_quiet_and_a_tunnel_under_it_is_not():
    rng = random.Random(0)
    hosts_of_pages = [f"d{data(rng, 13)}.cloudfront.net" for _ in range(40)]
    pages = [START + rng.uniform(0, 7200) for _ in range(40)]
    usual = [Query(ts + rng.random(), HOST, name) for ts in pages for name in rng.sample(hosts_of_pages, 2)]
    assert cases_of(usual) == []
    [case] = cases_of(usual + tunnel("d2k7x.cloudfront.net", client="10.0.0.6", start=START + 600))
    assert (case.domains, case.clients) == (["d2k7x.cloudfront.net"], ["10.0.0.6"])


def test_a_tunnel_in_a_cdns_familiar_shape_takes_longer_but_is_not_exempt():
    rng = random.Random(0)
    labels = [f"d{data(rng, 13)}" for _ in range(1000)]
    [plain], [familiar] = (
        cases_of(asked(f"{one}.{zone}" for one in labels)) for zone in ("a.net", "cloudfront.net")
    )
    assert plain.opened < familiar.opened


def test_reverse_and_local_zones_are_quiet():
    rng = random.Random(0)
    sweep = [ipaddress.ip_address("10.1.0.0") + number for number in range(1500)]
    private = [ipaddress.ip_address("2001:db8::") + rng.getrandbits(64) for _ in range(12)]
    local = [
        f"{kind}-{number}.{zone}"
        for kind in ("pc", "printer")
        for number in (1, 2, 14)
        for zone in ("local", "corp.lan")
    ]
    assert cases_of(asked([address.reverse_pointer for address in sweep + private * 5] + local)) == []


@pytest.mark.parametrize(
    "zone", ["2.0.192.in-addr.arpa", "8.b.d.0.1.0.0.2.ip6.arpa", "local", "corp.lan", "home.arpa"]
)
def test_reverse_and_local_zones_are_no_blind_spot(zone):
    assert [case.queries for case in cases_of(tunnel(zone))] == [30]


def test_data_in_well_formed_ipv6_reverse_names_is_caught():
    rng, prefix = random.Random(0), ipaddress.ip_address("2001:db8::")
    assert len(cases_of(asked((prefix + rng.getrandbits(80)).reverse_pointer for _ in range(100)))) == 1


@pytest.mark.parametrize("form", ["{}.com", "www.{}.co.uk"])
@pytest.mark.parametrize("length", [12, 20, 31, 50])
def test_data_in_place_of_a_registered_name_is_one_case(form, length):
    rng = random.Random(0)
    sent = [form.format(data(rng, length)) for _ in range(100)]
    [case] = cases_of(asked(sent, gap=20, server=UPSTREAM))
    assert (case.domains, case.clients, case.servers) == ([], [HOST], [UPSTREAM])
    assert case.queries >= 75 and len(case.samples) == 8 and set(case.samples) <= set(sent)
    assert (case.origin == Origin.RANDOM_DOMAINS) == (length < 32)


def test_random_domains_are_no_case_among_ordinary_ones_or_from_a_forwarder():
    rng = random.Random(0)
    mixed = (f"{data(rng, 16) if at % 8 == 0 else f'shop{at}'}.com" for at in range(1000))
    assert cases_of(asked(mixed, server=UPSTREAM)) == []
    assert (
        cases_of(tunnel("com", length=16, count=100, server=UPSTREAM), policy=Policy(forwarders=[HOST])) == []
    )


@pytest.mark.parametrize("server", [RESOLVER, "fd00::53", "::1", "dns-1", ""])
def test_random_domains_asked_of_the_sites_own_resolver_reach_no_attacker(server):
    assert cases_of(tunnel("com", length=16, count=100, server=server)) == []


def strays(count, size=200, gap=1.0, servers=1):
    client, to = hosts.from_text(HOST, {}), [hosts.from_text(f"192.0.2.{n + 1}", {}) for n in range(servers)]
    rows = [(START + at * gap, client, to[at % servers], size) for at in range(count)]
    return Batch.empty().with_strays(np.array(rows, STRAY))


def test_sustained_traffic_that_is_not_dns_is_one_case():
    pipeline = Pipeline(starter())
    assert [notice.kind for notice in feed(pipeline, strays(300))] == ["opened", "grew tenfold"]
    [case] = pipeline.cases.all()
    assert (case.clients, case.servers, case.reasons) == ([HOST], ["192.0.2.1"], Origin.NOT_DNS.reasons)
    assert (case.queries, case.bytes, case.first) == (300, 60_000, START)


@pytest.mark.parametrize(
    "batch",
    [strays(10), strays(500, size=4), strays(500, servers=250), strays(500, gap=600)],
    ids=["a few", "tiny", "a scan", "a health check"],
)
def test_other_strays_are_no_case(batch):
    assert cases_of(batch) == []


def test_other_malware_on_a_host_with_a_rotation_is_a_case_of_its_own():
    other = tunnel("a.b.c.odd.com", count=20, start=START + 6 * DAY, length=24)
    assert [len(case.domains) for case in cases_of(tunnel(*DOMAINS[:6], count=60) + other)] == [6, 1]


def test_a_host_that_passes_on_a_few_queries_escapes_no_rule():
    relays = with_relays(asked(f"www.{domain}" for domain in DOMAINS))
    own = {"client": RESOLVER, "server": UPSTREAM, "start": START + 300}
    [rotation] = cases_of(relays + tunnel(*DOMAINS, count=48, length=30, **own))
    assert len(rotation.domains) == len(DOMAINS)
    [streak] = cases_of(relays + tunnel("com", length=20, count=60, **own))
    assert streak.origin == Origin.RANDOM_DOMAINS


def test_a_resolvers_own_tunnel_is_not_taken_for_the_decoys_that_it_relays():
    decoys = asked(f"w{at}.t.{UNKNOWN_DOMAIN}" for at in range(30))
    own = tunnel(f"t.{UNKNOWN_DOMAIN}", client=RESOLVER, server=UPSTREAM, start=START + 0.1)
    [case] = cases_of(decoys + own)
    assert RESOLVER in case.clients
    assert case.queries >= 30


@pytest.mark.parametrize("probe", ["", "_."])
def test_a_name_that_a_resolver_sends_a_label_at_a_time_counts_for_its_client(probe):
    queries = tunnel("leak.com")
    parts = [
        Query(one.ts + 0.01, RESOLVER, probe + one.qname.partition(".")[2], 1, UPSTREAM) for one in queries
    ]
    [case] = cases_of(with_relays(queries) + parts)
    assert (case.clients, case.queries) == ([HOST], 30)


def test_a_shipped_allow_entry_covers_no_name_sent_straight_to_an_outside_server():
    assert cases_of(tunnel("e5.sk")) == []
    assert len(cases_of(tunnel("e5.sk", server=UPSTREAM))) == 1
    browsing = asked((f"www.{domain}" for domain in DOMAINS), server=UPSTREAM)
    assert cases_of(browsing + tunnel("e5.sk", server=UPSTREAM, start=START + 60)) == []


def test_each_tenant_of_a_shared_suffix_has_its_own_case():
    cases = cases_of(tunnel("evil.eu.org") + tunnel("other.eu.org", client="10.0.0.6"))
    assert sorted(case.domains for case in cases) == [["evil.eu.org"], ["other.eu.org"]]


def names_before_case(zone=UNKNOWN_DOMAIN, between=lambda at: [], policy=None):
    """Of a tunnel whose names could each be a hash."""
    rng = random.Random(0)
    sent = [f"{data(rng, 40)}.{zone}" for _ in range(300)]
    queries = asked([name for at, one in enumerate(sent) for name in (one, *between(at))], gap=5)
    [case] = cases_of(queries, policy=policy)
    return len({query.qname for query in queries if query.ts <= case.opened} & set(sent))


@pytest.mark.parametrize(
    "between",
    [
        lambda at: [f"{word}{at}.{UNKNOWN_DOMAIN}" for word in ("mail", "shop", "news")],
        lambda at: [f"poll.{UNKNOWN_DOMAIN}"] * 20,
    ],
    ids=["padding", "polling"],
)
def test_ordinary_names_between_those_with_data_hide_nothing(between):
    assert names_before_case(between=between) <= 2 * names_before_case()


def test_a_famous_domain_raises_the_evidence_needed_and_exempts_nothing():
    assert names_before_case() < names_before_case("x.microsoft.com") < 100


def test_sensitivity_goes_by_the_narrowest_network():
    def needed(level, networks=()):
        by_network = {ipaddress.ip_network(text): one for text, one in networks}
        return names_before_case(policy=Policy(sensitivity=level, sensitivity_by_network=by_network))

    low, normal, high = map(needed, Sensitivity)
    assert low > normal > high
    assert needed("normal", [("10.0.0.0/24", "high"), ("10.0.0.0/8", "low")]) == high
    assert needed("normal", [("10.0.1.0/24", "high")]) == normal


def test_one_name_that_spells_a_secret_is_a_case_that_says_so():
    secret = b"user=deploy password=correct horse battery staple".hex()
    [case] = cases_of(asked([f"{secret[:60]}.{secret[60:]}.{UNKNOWN_DOMAIN}"]))
    assert "decode to readable text" in case.reasons[0]


def test_the_same_odd_name_under_many_rare_domains_is_one_case():
    rare = [f"{letter}{UNKNOWN_DOMAIN}" for letter in "abcdefgh"]
    [case] = cases_of(asked(f"40712.{domain}" for domain in rare))
    assert sorted(case.domains) == rare
    for routine in ("www", "autodiscover", "s20230601._domainkey"):
        assert cases_of(asked(f"{routine}.{domain}" for domain in rare)) == []


def test_a_case_counts_its_responses_and_much_data_coming_in_is_evidence():
    words = ["mail", "shop", "news", "blog", "docs", "help"]
    batch = batch_of(
        [query._replace(qtype=16) for query in asked(f"{word}.{UNKNOWN_DOMAIN}" for word in words)]
    )
    assert cases_of(batch) == []
    batch.rcode[:] = [0, 0, 0, 0, 3, UNANSWERED]
    batch.answer_bytes[:4] = 6000
    [case] = cases_of(batch)
    assert (case.responses, case.received) == ({"unanswered": 1, "NOERROR": 4, "NXDOMAIN": 1}, 24_000)
    assert "24,000 bytes came in through the answers" in case.reasons


@pytest.mark.parametrize("qtype", [2, 10, 15, 16])
def test_one_short_random_name_opens_no_case_whatever_its_type(qtype):
    rng = random.Random(qtype)
    labels = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz0123456789", k=13)) for _ in range(40)]
    probes = [
        Query(START + at, f"10.1.0.{at}", f"{label}.plumtarvick{at}.com", qtype, RESOLVER)
        for at, label in enumerate(labels)
    ]
    assert cases_of(probes) == []
