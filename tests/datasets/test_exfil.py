from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.datasets.exfil.campaigns import (
    Campaign,
    Obfuscation,
    daily_campaigns,
    fresh_domain,
    random_campaign,
)
from exfilwatch.datasets.exfil.dialects import Dialect, loud, obfuscated
from exfilwatch.datasets.network.days import DAY, Network
from exfilwatch.datasets.patterns.words import SHORT
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import EXFIL
from exfilwatch.sensor.domains import domain_of

PLAIN = Campaign(
    Dialect("plain", "{#digit}.{hex:8@client}.{hex:20}"), ("a.com",), ("10.0.0.1",), 1000, 600, 10
)


@pytest.fixture(scope="module")
def network():
    return Network(50)


def labels(campaign):
    return [query.qname.split(".") for query in campaign.traffic().to_queries()]


@given(st.integers(0, 2**32))
def test_any_campaign_sends_what_it_says(network, seed):
    campaign = random_campaign(np.random.default_rng(seed), network, 2)
    assert campaign == random_campaign(np.random.default_rng(seed), network, 2)
    batch = campaign.traffic(seed)
    assert len(batch) == campaign.queries
    assert campaign.queries >= (1 if campaign.dialect.family == "one secret" else 5)
    assert np.all(batch.label == EXFIL)
    assert np.all(np.diff(batch.ts) >= 0)
    assert network.midnight(2) <= batch.ts[0] < network.midnight(3)
    assert np.array_equal(batch.names, campaign.traffic(seed).names)
    for query in batch.slice(0, 20).to_queries():
        assert query.client in network.clients
        assert names.from_text(query.qname)
        if campaign.domains:
            assert query.qname.endswith(tuple(f".{one}" for one in campaign.domains))


def test_random_campaigns_cover_every_family_and_placement(network):
    rng = np.random.default_rng(0)
    campaigns = [random_campaign(rng, network, 0) for _ in range(2000)]
    assert len({campaign.dialect.family for campaign in campaigns}) == 32
    placements = {"", "rotation", "no domain", "popular domain", "many clients", "shared suffix"}
    assert {campaign.placement for campaign in campaigns} == placements


def test_each_client_has_its_own_session_and_counter():
    sent = labels(replace(PLAIN, clients=("10.0.0.1", "10.0.0.2", "fd00::3")))
    sessions = {name[1] for name in sent}
    assert len(sessions) == 3
    for session in sessions:
        assert [int(name[0]) for name in sent if name[1] == session] == list(range(200))


def test_domains_rotate_in_turn_or_at_random():
    rotating = replace(PLAIN, domains=("a.com", "b.com", "c.com"))
    assert [name[-2] for name in labels(rotating)] == list("abc") * 200
    drawn = [name[-2] for name in labels(replace(rotating, in_turn=False))]
    assert set(drawn) == set("abc")
    assert drawn != list("abc") * 200


def test_without_a_domain_the_data_is_the_last_label():
    assert {len(name[-1]) for name in labels(replace(PLAIN, domains=()))} == {20}


@pytest.mark.parametrize(
    ("rhythm", "least", "most"), [("steady", 0.1, 0.2), ("poisson", 0.9, 1.2), ("bursty", 2, 5)]
)
def test_every_rhythm_keeps_the_mean_gap(rhythm, least, most):
    gaps = np.diff(replace(PLAIN, queries=20_000, jitter=0.3, rhythm=rhythm).traffic().ts)
    assert gaps.mean() == pytest.approx(10, rel=0.1)
    assert least < gaps.std() / gaps.mean() < most


def test_pairs_and_retries_repeat_names():
    paired = replace(PLAIN, dialect=replace(PLAIN.dialect, paired=True))
    assert paired.traffic().qtype.tolist() == [1, 28] * 300
    assert len(set(map(tuple, labels(paired)))) == 300
    retried = replace(PLAIN, dialect=replace(PLAIN.dialect, retry_share=0.2))
    assert len(set(map(tuple, labels(retried)))) == pytest.approx(480, rel=0.1)


def test_obfuscation_spells_short_names_in_words():
    rng = np.random.default_rng(0)
    assert min(len(".".join(name)) for name in labels(replace(PLAIN, dialect=loud(rng)))) > 90
    data = [name[0] for name in labels(replace(PLAIN, dialect=obfuscated(rng, length=30)))]
    assert (min(map(len, data)), max(map(len, data))) == (15, 30)
    words = {text[at : at + 3] for text in data for at in range(0, len(text), 3)}
    assert len(words) == 32
    assert words <= set(SHORT)


@pytest.mark.parametrize("kind", ["loud", "obfuscated", "mixed"])
@pytest.mark.parametrize("queries", [0, 20, 20_000])
def test_a_days_campaigns_send_the_queries_asked_for(network, kind, queries):
    campaigns = daily_campaigns(np.random.default_rng(0), network, 0, kind, queries)
    assert sum(campaign.queries for campaign in campaigns) == queries


def test_obfuscated_campaigns_take_their_settings_and_fit_the_day(network):
    hiding = Obfuscation(gap=600, domains=5)
    for campaign in daily_campaigns(np.random.default_rng(0), network, 0, "obfuscated", 1000, hiding):
        assert (campaign.gap, len(set(campaign.domains))) == (600, 5)
        assert campaign.traffic().ts[-1] < network.start + DAY


def test_a_fresh_domain_is_a_domain_and_is_new():
    rng = np.random.default_rng(0)
    drawn = {names.from_text(fresh_domain(rng)) for _ in range(3000)}
    assert len(drawn) == 3000
    assert all(domain_of(b"\x03www" + domain) == domain for domain in drawn)
