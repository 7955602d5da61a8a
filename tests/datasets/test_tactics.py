import base64
from dataclasses import replace

import numpy as np
import pytest

from exfilwatch.datasets.exfil import Campaign, Dialect, payloads
from exfilwatch.datasets.exfil.campaigns import random_campaign
from exfilwatch.datasets.network import Network
from exfilwatch.datasets.network.grammar import SHARED_SUFFIXES
from exfilwatch.sensor import names
from exfilwatch.sensor.tenants import is_shared_suffix

CHUNKS = Dialect("chunks", "{#data:1}", ("aa", "bb", "cc"))
UPLOAD = Campaign(CHUNKS, ("example.com",), ("10.0.0.1",), 1000, 9, 10)


def first_labels(batch):
    return [query.qname.split(".")[0] for query in batch.to_queries()]


def test_polls_take_no_chunk_and_are_not_data():
    dialect = replace(CHUNKS, idle_pattern="p{#digit}", data_run=(1, 1), idle_run=(2, 2))
    campaign = replace(UPLOAD, dialect=dialect)
    assert first_labels(campaign.traffic()) == ["aa", "p0", "p1", "bb", "p2", "p3", "cc", "p4", "p5"]
    assert first_labels(campaign.data_traffic()) == ["aa", "bb", "cc"]


def test_repeats_keep_the_campaigns_pace():
    batch = replace(UPLOAD, dialect=replace(CHUNKS, repeats=3)).traffic()
    assert first_labels(batch) == ["aa"] * 3 + ["bb"] * 3 + ["cc"] * 3
    assert np.diff(batch.ts).tolist() == [10] * 8


def test_every_campaign_has_data_and_a_secret_takes_three_names_at_most():
    rng = np.random.default_rng(0)
    network = Network(5)
    campaigns = [random_campaign(rng, network, 0) for _ in range(300)]
    assert all(len(one.data_traffic()) for one in campaigns if one.dialect.data_run)
    assert {one.queries for one in campaigns if one.dialect.family == "one secret"} == {1, 2, 3}


@pytest.mark.parametrize("seed", range(10))
def test_chunks_are_the_payload_encoded(seed):
    rng = np.random.default_rng(seed)
    data = payloads.text(rng, 300)
    sent = "".join(payloads.chunks(rng, data, 30)).replace(".", "").encode()
    cased = [base64.b16encode(data), base64.b32encode(data)]
    assert sent in [*cased, *(one.lower() for one in cased), base64.urlsafe_b64encode(data)]


@pytest.mark.parametrize("suffix", SHARED_SUFFIXES)
def test_the_sensor_knows_each_shared_suffix(suffix):
    assert is_shared_suffix(names.from_text(suffix))
