import random
from dataclasses import replace

import numpy as np
import pytest

from exfilwatch.appliance.fleet.sensor import partitioner
from exfilwatch.appliance.fleet.transport import reports, wire
from exfilwatch.sensor import names
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.domains import domain_of
from support.fleet_stages import NOW, Stages, asked
from support.fleet_traffic import traffic
from support.service import tunnel_names

BATCH = Batch.from_queries(
    [Query(NOW, "laptop", "a\\000b.Example.com", 16, "::1"), Query(NOW, "10.0.0.1", ".")]
)


def test_a_batch_is_read_back():
    about, batch, _ = wire.unpack(wire.pack({"a": 1}, BATCH))
    assert about["a"] == 1
    assert list(batch.to_queries()) == list(BATCH.to_queries())


def with_name(name):
    return replace(BATCH, names=np.frombuffer(name, np.uint8), offsets=np.array([0, len(name), len(name)]))


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        (with_name(b"\x05abc"), "name is malformed"),
        (with_name(b"\x00\x01a"), "name is malformed"),
        (with_name(b"\x40" + b"a" * 64), "name is malformed"),
        (with_name(b"\x02ab" * 85), "name is malformed"),
        (replace(BATCH, offsets=np.array([0, 4, 4])), "name is malformed"),
        (replace(BATCH, ts=np.array([NOW, np.nan])), "time is out of range"),
        (replace(BATCH, aliases=dict.fromkeys(BATCH.aliases, "\x1b[2J")), "not plain text"),
    ],
)
def test_what_a_kernel_would_trust_is_refused(batch, cause):
    with pytest.raises(ValueError, match=cause):
        wire.unpack(wire.pack({}, batch))


def test_damaged_messages_are_counted_and_the_rest_are_scored():
    rng = random.Random(1)
    fleet = Stages(partitions=1)
    for _ in range(500):
        (data,) = partitioner.messages(BATCH, 1, rng.randbytes(6).hex(), 0)[0]
        damaged = bytearray(data[: rng.choice([len(data), len(data), rng.randrange(1, len(data))])])
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        fleet.deliver("oslo", 0, bytes(damaged))
    (case,) = fleet.run(paris=asked(tunnel_names("leak.com")))
    counts = fleet.pipeline.counts()
    assert case.queries == 30
    assert counts[reports.DAMAGED] > 300
    assert counts["scored"] == 30 + 2 * (500 - counts[reports.DAMAGED])


def test_all_of_a_domain_is_in_one_partition_whatever_its_case():
    batch = Batch.join([traffic().slice(0, 3000), asked(["a.leak.co.uk", "B.LEAK.CO.UK", "leak.co.uk"])])
    places = {(domain_of(batch.name(row)), at) for row, at in enumerate(partitioner.partition_of(batch, 8))}
    assert len(places) == len({domain for domain, _ in places})
    assert len({at for _, at in places}) == 8


def test_a_large_batch_goes_in_small_messages_in_order():
    longest = names.to_text(names.from_labels([b"a" * 63] * 3 + [b"b" * 50, b"leak", b"com"]))
    batch = asked([longest] * 10_000)
    (messages,) = partitioner.messages(batch, 8, "sender", 3).values()
    read = [wire.unpack(data) for data in messages]
    serials = [about["serial"] for about, *_ in read]
    assert max(map(len, messages)) <= wire.LARGEST
    assert serials == sorted(set(serials))
    assert np.array_equal(Batch.join([part for _, part, _ in read]).ts, batch.ts)
