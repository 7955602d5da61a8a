import pytest

from exfilwatch.appliance.fleet.sensor.spool import Spool
from exfilwatch.sensor.errors import InputError
from support.fleet_stages import asked


def test_it_outlives_its_process_with_its_senders_and_bookmarks(tmp_path):
    first = Spool(tmp_path, 10_000)
    for number in range(3):
        assert not first.is_full
        first.add(asked([f"{number}.example.com"] * 2), {"log": number})
    assert first.is_full
    first.remove_oldest()
    second = Spool(tmp_path, 10_000)
    entry, batch = second.oldest()
    assert (second.queries, second.bookmarks, second.is_full) == (4, {"log": 2}, False)
    assert entry == first.oldest()[0]
    assert next(batch.to_queries()).qname == "1.example.com"


def test_a_batch_that_a_crash_left_without_its_bookmark_is_dropped_to_be_read_again(tmp_path):
    spool = Spool(tmp_path, 10_000)
    spool.add(asked(["example.com"]), {"log": 1})
    index = (tmp_path / "spool.json").read_bytes()
    spool.add(asked(["example.com"] * 5), {"log": 6})
    (tmp_path / "spool.json").write_bytes(index)
    assert (Spool(tmp_path, 10_000).queries, Spool(tmp_path, 10_000).bookmarks) == (1, {"log": 1})


def test_damage_is_told(tmp_path):
    spool = Spool(tmp_path, 10_000)
    spool.add(asked(["example.com"] * 5), {})
    next(tmp_path.glob("*.batch")).write_bytes(b"x")
    entry, batch = spool.oldest()
    assert (entry.queries, batch) == (5, None)
    (tmp_path / "spool.json").write_text("[")
    with pytest.raises(InputError, match="the spool can't be read"):
        Spool(tmp_path, 10_000)
