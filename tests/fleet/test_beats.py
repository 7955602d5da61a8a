from collections import Counter

import pytest
from pydantic import ValidationError

from exfilwatch.appliance.fleet import beats


@pytest.mark.parametrize("count", [1, 2, 3, 7, 40])
def test_partitions_are_shared_evenly_in_any_order(count):
    workers = [f"w{number}" for number in range(count)]
    owners = beats.share_out(workers, 32)
    held = [Counter(owners.values())[worker] for worker in workers]
    assert sorted(owners) == list(range(32)) and max(held) - min(held) <= 1
    assert owners == beats.share_out(workers[::-1], 32)


def test_most_partitions_stay_when_a_worker_goes():
    workers = [f"w{number}" for number in range(16)]
    assert len(beats.share_out(workers, 64).items() & beats.share_out(workers[1:], 64).items()) >= 48


@pytest.mark.parametrize("name", ["\x1b[2J", "a\n", "é" * 600])
def test_a_beat_holds_only_plain_text(name):
    with pytest.raises(ValidationError):
        beats.Beat(name=name)
    assert beats.Beat(name=beats.plain(name)).name.isprintable()
