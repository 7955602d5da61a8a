"""A query's way from a sensor's partitioner to the hub's second stage, with no server."""

import io
import random
import time

import numpy as np
import pytest

from exfilwatch.appliance.fleet.hub import merge
from exfilwatch.appliance.fleet.transport import reports, wire
from exfilwatch.appliance.fleet.worker.partition import Partition
from exfilwatch.appliance.service import checkpoint
from exfilwatch.detector.drift.diagnosis.quality import WILD
from exfilwatch.detector.evidence.allowlist import Allow
from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.detector.evidence.suppression import Behaviour
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.batch import STRAY, Batch
from support.fleet_stages import NOW, Stages, asked
from support.fleet_traffic import by_site, essence, traffic
from support.service import tunnel_names
from support.traffic import starter

TUNNEL = tunnel_names("t.leak.com")


def found(pipeline):
    return essence(case.to_dict() for case in pipeline.cases.all())


@pytest.fixture(scope="module")
def alone():
    pipeline = Pipeline(starter())
    list(pipeline.run([traffic()]))
    assert len(found(pipeline)) >= 4
    return pipeline


def test_the_stages_apart_give_what_one_pipeline_gives_from_fewer_queries(alone):
    fleet = Stages()
    fleet.run(paris=traffic())
    assert found(fleet.pipeline) == found(alone)
    assert fleet.pipeline.counts() == alone.counts()
    assert fleet.rows < 0.7 * len(traffic())
    days = fleet.scorer.days
    assert (
        sum(day.queries for day in days)
        == sum(day.timeline.queries().sum() for day in days)
        == len(traffic())
    )
    busiest = max(days, key=lambda day: day.queries)
    assert busiest.by_channel.drawn().channels > 500
    assert len(busiest.by_query.drawn().batch)


@pytest.mark.parametrize("seed", range(4))
def test_takeovers_at_random_moments_lose_no_query_and_count_none_twice(alone, seed, monkeypatch):
    monkeypatch.setattr(wire, "LARGEST", 30_000)
    monkeypatch.setattr(merge, "MOST_TAKEN", 300)
    rng = random.Random(seed)
    fleet = Stages()
    saved = [packed(partition) for partition in fleet.partitions]
    for start in range(0, len(traffic()), 1500):
        for _ in range(rng.choice([1, 1, 2])):  # the sensor missed a receipt
            fleet.publish("paris", traffic().slice(start, start + 1500), number=start + 1)
        for at in rng.sample(range(3), 2):
            before = len(fleet.reports[at])
            fate = rng.random()
            fleet.work(at, rng.randint(1, 6))
            if fate < 0.3:  # the worker dies, perhaps halfway through a report
                del fleet.reports[at][rng.randint(before, len(fleet.reports[at])) :]
                fleet.partitions[at] = Partition.restore(saved[at], starter(), fleet.settings)
            elif fate < 0.5:
                saved[at] = packed(fleet.partitions[at])
        fleet.pool(once=True)
        if rng.random() < 0.5:
            fleet.resume([queue.place for queue in fleet.queues])
    fleet.run()
    assert found(fleet.pipeline) == found(alone)
    assert fleet.pipeline.counts() == alone.counts()


def packed(partition):
    checkpoint.pack(buffer := io.BytesIO(), partition.snapshot())
    return buffer.getvalue()


def test_a_partition_with_no_worker_holds_up_the_others_only_for_a_while():
    fleet = Stages()
    fleet.publish("paris", traffic())
    fleet.work(0)
    fleet.pool()
    assert fleet.rows == 0
    assert merge.take(fleet.queues, merge.PATIENCE) is not None


def test_messages_that_are_gone_are_counted():
    fleet = Stages(partitions=1)
    for _ in range(3):
        fleet.publish("paris", asked(["example.com"]))
    fleet.partitions[0].position = 2
    fleet.run()
    assert fleet.pipeline.counts() == {"scored": 1, reports.MISSING: 2}


@pytest.mark.parametrize("client", ["10.0.0.5", "2001:db8::5", "laptop"])
def test_one_address_at_two_sites_is_two_clients(client):
    (case,) = Stages().run(paris=asked(TUNNEL[:15], client), oslo=asked(TUNNEL[15:], client, NOW + 100))
    assert (case.clients, case.channels) == ([f"{client}@paris", f"{client}@oslo"], 2)


def test_a_site_cannot_pose_as_another():
    (case,) = Stages().run(paris=asked(TUNNEL, "10.0.0.5@oslo"))
    assert case.clients == ["10.0.0.5@oslo@paris"]


@pytest.mark.parametrize("site", ["a", "-" * 15, "new-york-2"])
def test_a_client_with_its_site_is_read_back_from_its_text(site):
    text = f"192.168.255.1@{site}"
    assert hosts.to_text(hosts.from_text(text.upper(), {}), {}) == text
    assert str(hosts.address_of(text)) == "192.168.255.1"


@pytest.mark.parametrize(
    ("network", "inside"), [("10.0.0.0/24", "10.0.0.5"), ("2001:db8::/64", "2001:db8::5")]
)
def test_a_client_network_is_allowed_at_every_site(network, inside):
    fleet = Stages(Policy([Allow.from_text(network)]))
    other = asked(tunnel_names("other.com"), "10.0.1.5")
    cases = fleet.run(paris=Batch.join([asked(TUNNEL, inside), other]), oslo=strays_from(inside))
    assert [case.clients for case in cases] == [["10.0.1.5@paris"]]


def strays_from(client):
    strays = np.zeros(30, STRAY)
    strays["ts"] = NOW + np.arange(30)
    strays["size"] = 200
    strays["client"], strays["server"] = (np.array(hosts.from_text(one, {}), "u8") for one in (client, "::9"))
    return Batch.empty().with_strays(strays)


def test_traffic_that_is_not_dns_opens_a_case_at_its_site():
    (case,) = Stages().run(oslo=strays_from("10.0.0.5"))
    assert (case.clients, case.queries) == (["10.0.0.5@oslo"], 30)


def test_a_benign_label_for_one_client_leaves_its_namesake_watched():
    first = Stages()
    (evidence,) = first.pipeline.cases.evidence_of(first.run(paris=asked(TUNNEL))[0].id)
    fleet = Stages()
    sent = [*map(name_of, evidence.samples)]
    quiet = Behaviour.of(sent, evidence.features, names.from_text("leak.com"), evidence.client)
    fleet.pipeline.configure(quiet=[quiet])
    (case,) = fleet.run(paris=asked(TUNNEL[:15]), oslo=asked(TUNNEL[15:], start=NOW + 100))
    assert case.clients == ["10.0.0.7@oslo"]


def test_a_named_forwarder_is_one_at_every_site():
    fleet = Stages(Policy(forwarders=["10.0.0.7"]))
    (case,) = fleet.run(oslo=asked(TUNNEL))
    assert fleet.pipeline.evidence.is_of_forwarder(fleet.pipeline.cases.slots_of(case.id)[0])


def test_a_site_whose_clock_is_far_ahead_closes_no_case():
    fleet = Stages()
    now = time.time()
    fleet.run(paris=asked(TUNNEL, start=now - 100))
    (case,) = fleet.run(oslo=asked(["example.com"] * 9, start=now + 30 * 86_400))
    assert case.state == "open"
    assert fleet.pipeline.counts()[WILD] == 9


def browsing(name, clients, start=NOW - 3600):
    return Batch.join([asked([name], f"10.0.9.{at}", start + 10 * at) for at in range(clients)])


def test_a_block_is_refused_for_a_user_at_another_site():
    fleet = Stages()
    fleet.run(paris=Batch.join([browsing("example.com", 40), asked(TUNNEL)]))
    assert fleet.refusal("leak.com") == ""
    fleet.run(oslo=asked(["www.t.leak.com"], start=NOW + 200))
    assert fleet.refusal("leak.com").endswith("in the last week: 10.0.0.7@oslo")


def test_a_user_is_not_lost_behind_a_crowd_of_clients_in_the_case():
    fleet = Stages()
    names_sent = tunnel_names("t.leak.com", 300)
    infected = [[*names_sent[30 * at :][:30], "mail.leak.com", "www.t.leak.com"] for at in range(10)]
    fleet.run(
        paris=Batch.join([asked(sent, f"10.0.1.{at}", NOW + 200 * at) for at, sent in enumerate(infected)])
    )
    fleet.run(oslo=asked(["mail.leak.com", "www.t.leak.com"], start=NOW + 9000))
    assert "outside the case" in fleet.refusal("leak.com")


def test_the_client_that_makes_most_of_a_sites_queries_is_taken_for_a_forwarder():
    fleet = Stages()
    fleet.run(paris=by_site(traffic())["paris"])
    fleet.run(oslo=asked(["www.t.leak.com", *TUNNEL], start=traffic().ts[-1]))
    assert "10.0.0.7@oslo, which asks for other hosts" in fleet.refusal("leak.com")


@pytest.mark.parametrize("lean", [False, True])
def test_a_lean_worker_finds_a_tunnel_under_a_popular_domain_but_cannot_vouch_for_a_block(lean):
    fleet = Stages(lean=lean)
    (case,) = fleet.run(paris=Batch.join([browsing("www.leak.com", 200), asked(TUNNEL)]))
    assert case.queries == len(TUNNEL)
    assert ("overflowed" in fleet.refusal("leak.com")) == lean


def test_the_hub_takes_all_of_a_stream_that_was_made_anew_and_nothing_late_of_the_old_one():
    stages = Stages(partitions=1)
    for number in range(3):
        stages.run(paris=asked([f"old{number}.example.com"]))
    late = stages.reports[0][-1]
    stages.queries[0].clear()
    stages.publish("paris", asked(["new.example.com"] * 2, start=NOW + 60))
    remade = [message._replace(epoch=1) for message in stages.queries[0]]
    stages.reports[0] += [*stages.partitions[0].score(remade, starter()).to_pieces(), late]
    stages.pool()
    assert stages.pipeline.counts()["scored"] == 5
    assert stages.pipeline.counts()[reports.MISSING] == 0
