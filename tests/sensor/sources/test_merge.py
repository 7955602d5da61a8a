import os
import resource
from pathlib import Path

import numpy as np
import pytest

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.sources import merge
from exfilwatch.sensor.tally import Tally
from support.packets import START, pcap, query, udp_frame

QUERY, STRAY = udp_frame(query()), udp_frame(b"this is not DNS")


def write(folder, times_of_each, frame=QUERY):
    paths = [folder / f"{number}.pcap" for number in range(len(times_of_each))]
    for path, times in zip(paths, times_of_each, strict=True):
        path.write_bytes(pcap([frame] * len(times), [int(time) for time in times]))
    return paths


def merged(paths):
    tally = Tally()
    batches = list(merge.read_all(paths, tally))
    assert max(map(len, batches)) <= merge.MAX_BATCH
    assert tally.queries == sum(map(len, batches))
    assert tally.bytes_read == sum(path.stat().st_size for path in paths)
    return Batch.join(batches), tally


@pytest.fixture
def few_open_files():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/dev/fd")))  # noqa: PTH208 - numbers, not paths
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 30, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_files_of_different_rates_and_spans_come_out_in_time_order(tmp_path):
    times = [START + np.arange(*span) for span in [(0, 90_000), (500, 200_000, 7), (80_000, 80_002), (0, 0)]]
    batch, tally = merged(write(tmp_path, times))
    assert np.array_equal(batch.ts, np.sort(np.concatenate(times)))
    assert not tally.warnings


def test_a_thousand_rotated_captures_in_any_order(tmp_path, few_open_files):
    times = START + np.arange(50_000)
    paths = sorted(write(tmp_path, np.split(times, 1000)), key=str)
    assert np.array_equal(merged(paths)[0].ts, times)


def test_more_overlapping_files_than_can_be_open(tmp_path, few_open_files):
    times = START + np.arange(600_000)
    batch, tally = merged(write(tmp_path, times.reshape(-1, 60).T))
    assert np.array_equal(batch.ts, times)
    assert not tally.warnings


def test_overlapping_tables_are_sorted_one_at_a_time_and_merged(tmp_path):
    times = START + np.random.default_rng(0).permutation(120_000)
    paths = [tmp_path / f"{number}.csv" for number in range(3)]
    for path, own in zip(paths, np.split(times, 3), strict=True):
        path.write_text("ts,client,qname\n" + "".join(f"{ts},pc-{path.stem},a.com\n" for ts in own))
    batch, _ = merged(paths)
    assert np.array_equal(batch.ts, np.sort(times))
    assert set(batch.aliases.values()) == {
        "pc-0",
        "pc-1",
        "pc-2",
    }


def test_the_first_batch_comes_before_later_files_are_read(tmp_path):
    tally = Tally()
    next(merge.read_all(write(tmp_path, np.split(START + np.arange(200_000), 10)), tally))
    assert tally.queries <= 60_000


@pytest.mark.parametrize("wild", [1, 4_100_000_000])
@pytest.mark.parametrize("row", [0, 8191, -1])
def test_a_wild_timestamp_is_passed_on_and_moves_no_other(tmp_path, wild, row):
    times = (START + np.arange(80_000)).reshape(-1, 2).T.copy()
    times[0, row] = wild
    found = merged(write(tmp_path, times))[0].ts
    assert np.array_equal(found[found != wild], np.sort(times[times != wild]))
    assert len(found) == times.size


def test_past_its_limit_the_pool_is_emptied_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(merge, "MAX_POOL", 100)
    batch, tally = merged(write(tmp_path, [START + np.arange(40_000)] * 2))
    assert len(batch) == 80_000
    assert len(tally.warnings) == 1


@pytest.mark.parametrize(("name", "warnings"), [("a.test", 0), (f"{'a' * 60}." * 4 + "test", 1)])
def test_long_names_fill_the_pool_sooner(tmp_path, monkeypatch, name, warnings):
    monkeypatch.setattr(merge, "MAX_POOL", 20_000)
    _, tally = merged(write(tmp_path, [START + np.arange(40_000)] * 2, udp_frame(query(name))))
    assert len(tally.warnings) == warnings


def test_strays_and_aliases_are_kept(tmp_path):
    (tmp_path / "strays").mkdir()
    strays = write(tmp_path / "strays", [[START + 9, START + 50_000], [START + 20]], STRAY)
    table = tmp_path / "table.csv"
    table.write_text(
        "ts,client,qname\n" + "".join(f"{START + n},pc{n // 99},a.test\n" for n in range(40_000))
    )
    batch, _ = merged([table, *strays])
    assert list(batch.strays["ts"] - START) == [9, 20, 50_000]
    assert [batch.aliases[low] for low in batch.client[:, 1].tolist()] == [
        f"pc{n // 99}" for n in range(40_000)
    ]


def test_files_with_no_queries_give_no_batch(tmp_path):
    assert list(merge.read_all(write(tmp_path, [[], []]), Tally())) == []


def test_a_pipe_is_merged_with_files(tmp_path):
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(pcap([QUERY], [START + 1]))
    with os.fdopen(reading):
        paths = [*write(tmp_path, [[START, START + 2]]), Path(f"/dev/fd/{reading}")]
        assert list(Batch.join(list(merge.read_all(paths, Tally()))).ts - START) == [0, 1, 2]


def test_one_file_passes_through_in_its_own_order(tmp_path):
    times = [START + 2, START, START + 1]
    assert list(merged(write(tmp_path, [times]))[0].ts) == times


@pytest.mark.parametrize("content", [None, b"", pcap([QUERY], link=147)])
def test_a_bad_file_is_reported_before_any_work(tmp_path, content):
    tally, bad = Tally(), tmp_path / "bad"
    if content is not None:
        bad.write_bytes(content)
    with pytest.raises(InputError, match="bad: "):
        merge.read_all([*write(tmp_path, [[START]]), bad], tally)
    assert tally == Tally()
