from collections import Counter

import pytest
from pydantic import ValidationError

from exfilwatch.appliance.fleet.settings import FleetSettings
from exfilwatch.appliance.fleet.transport import heartbeats


@pytest.mark.parametrize("count", [1, 2, 3, 7, 40])
def test_partitions_are_shared_evenly_in_any_order(count):
    workers = [f"w{number}" for number in range(count)]
    owners = heartbeats.share_out(workers, 32)
    held = [Counter(owners.values())[worker] for worker in workers]
    assert sorted(owners) == list(range(32))
    assert max(held) - min(held) <= 1
    assert owners == heartbeats.share_out(workers[::-1], 32)


def test_most_partitions_stay_when_a_worker_goes():
    workers = [f"w{number}" for number in range(16)]
    assert (
        len(heartbeats.share_out(workers, 64).items() & heartbeats.share_out(workers[1:], 64).items()) >= 48
    )


def test_a_lease_must_outlast_a_few_heartbeats():
    assert FleetSettings(heartbeat_seconds=2, lease_seconds=6).lease_seconds == 6
    with pytest.raises(ValidationError, match="at least 3 heartbeat_seconds"):
        FleetSettings(heartbeat_seconds=2, lease_seconds=5)


@pytest.mark.parametrize("name", ["\x1b[2J", "a\n", "é" * 600])
def test_a_heartbeat_holds_only_plain_text(name):
    with pytest.raises(ValidationError):
        heartbeats.Heartbeat(name=name)
    assert heartbeats.Heartbeat(name=heartbeats.plain(name)).name.isprintable()
