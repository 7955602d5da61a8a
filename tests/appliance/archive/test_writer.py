"""What is written, what is not, and what happens to the files afterwards."""

import random
import shutil
import stat
import time
from contextlib import closing

import pandas as pd
import pytest

from exfilwatch.appliance.archive import files, parquet, writer
from exfilwatch.appliance.archive.keeping import case_queries, compaction
from exfilwatch.appliance.archive.keeping.upkeep import Upkeep
from exfilwatch.appliance.archive.mark import Mark
from exfilwatch.appliance.archive.searching import engine
from exfilwatch.appliance.archive.searching.search import Search
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.sensor.batch import Query
from support.archive import add, archived, fill, hunted, writing

NOW = time.time() // 3600 * 3600
DAY = 86_400


def named(name, ts=NOW, client="10.0.0.1"):
    return Query(ts, client, f"{name}.example.com")


def names_in(state, **search):
    return [name.partition(".")[0] for name in archived(state, **search)]


def tidy(state, now=NOW, traffic_time=NOW, cases=None, **settings):
    upkeep = Upkeep(
        state / files.FOLDER, ArchiveSettings(**settings), lambda: cases or {}, lambda: traffic_time
    )
    with closing(upkeep):
        upkeep.tidy(now)
    assert upkeep.failure == ""
    return upkeep


def stored(state):
    return files.under(state / files.FOLDER)


def test_files_are_private_and_other_tools_read_them(tmp_path):
    fill(tmp_path, [named("a")])
    root = tmp_path / files.FOLDER
    assert {stat.S_IMODE(path.stat().st_mode) for path in [root, *root.rglob("*")]} == {0o600, 0o700}
    row = pd.read_parquet(stored(tmp_path)[0].path).iloc[0]
    assert (row["ts"].timestamp(), row["client"], row["domain"]) == (NOW, "10.0.0.1", "example.com")


@pytest.mark.parametrize("seed", range(4))
def test_a_log_read_again_after_any_crashes_is_archived_once(tmp_path, seed):
    rng = random.Random(seed)
    # Times are whole seconds, so the same query comes many times, also on both sides of a checkpoint.
    log = [named(rng.choice("ab"), NOW - 3 + at // 10) for at in range(60)]
    mark = Mark()
    position = 0
    for stop in (25, 15, 47, 60):
        with writing(tmp_path, mark) as one:
            at = position
            while at < stop:
                add(one, log[at : min(at + 4, stop)])
                at = min(at + 4, stop)
                if at in (12, 15):
                    mark = one.mark
                    position = at
        tidy(tmp_path, now=time.time() + 1000)
    found = [(query.ts, query.qname) for query in hunted(tmp_path).queries().found]
    assert sorted(found) == sorted((query.ts, query.qname) for query in log)


def test_small_files_are_joined_and_a_crash_halfway_doubles_nothing(tmp_path):
    with writing(tmp_path) as one:
        for at in range(13):
            add(one, [named(at)])
    small = {file.path: file.path.read_bytes() for file in stored(tmp_path)}
    tidy(tmp_path)
    (joined,) = stored(tmp_path)
    for path, data in small.items():
        path.write_bytes(data)
    assert names_in(tmp_path) == [str(at) for at in range(13)]
    compaction.compact(tmp_path / files.FOLDER, joined.path.parent, NOW)
    assert list(joined.path.parent.iterdir()) == [joined.path]


@pytest.mark.parametrize("checked_bytes", [0, 1 << 20])
def test_a_damaged_file_costs_only_its_own_queries(tmp_path, monkeypatch, checked_bytes):
    monkeypatch.setattr(engine, "_CHECKED_BYTES", checked_bytes)
    with writing(tmp_path) as one:
        for name in "abc":
            add(one, [named(name)])
    path = stored(tmp_path)[1].path
    path.write_bytes(path.read_bytes()[:-20])
    answer = hunted(tmp_path).queries()
    assert [query.qname[0] for query in answer.found] == ["c", "a"]
    assert "is damaged" in answer.coverage.warnings[0]
    assert tidy(tmp_path, now=time.time() + 1000).damaged == 1
    assert names_in(tmp_path) == ["a", "c"]


def test_a_full_disk_costs_only_what_came_meanwhile(tmp_path, monkeypatch):
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    with writing(tmp_path) as one:
        add(one, [named("a")])
        with monkeypatch.context() as patch:
            patch.setattr(parquet.shutil, "disk_usage", lambda _: full)
            add(one, [named("b", NOW + 1), named("c", NOW + 2)])
        assert one.failure == "the disk is full"
        add(one, [named("d", NOW + 3)])
        assert one.failure == ""
    assert names_in(tmp_path) == ["a", "d"]
    (warning,) = hunted(tmp_path).queries().coverage.warnings
    assert warning.startswith("The archive lacks 2 queries")
    assert hunted(tmp_path, since=NOW + 3).queries().coverage.warnings == []


def test_what_the_writer_has_no_room_for_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MOST_WAITING_BYTES", 0)
    fill(tmp_path, [named("a")])
    assert hunted(tmp_path).queries().coverage.warnings[0].endswith(f"{writer.BEHIND}.")


def test_wild_times_make_few_folders_and_delete_nothing(tmp_path):
    with writing(tmp_path, days=1) as one:
        add(one, [named("real")])
        add(one, [named("wild", NOW + 400 * DAY + at * 3600) for at in range(300)])
        add(one, [named("later", NOW - 3600)])
        add(one, [named("wild", 7e9)])
        tidy(tmp_path, traffic_time=one.traffic_time, days=1)
    assert len(files.hour_folders(tmp_path / files.FOLDER)) < 30
    assert names_in(tmp_path) == ["later", "real", *["wild"] * 301]
    tidy(tmp_path, now=NOW + 2 * DAY, days=1)
    assert names_in(tmp_path) == []


def test_the_oldest_go_by_days_and_by_size(tmp_path):
    with writing(tmp_path) as one:
        for days in (40, 20, 10, 0):
            add(one, [named(days, NOW - days * DAY)])
    tidy(tmp_path, traffic_time=NOW - 20 * DAY)
    assert names_in(tmp_path) == ["40", "20", "10", "0"]
    tidy(tmp_path)
    assert names_in(tmp_path) == ["20", "10", "0"]
    tidy(tmp_path, gigabytes=2.5 * stored(tmp_path)[0].size / 1e9)
    assert names_in(tmp_path) == ["10", "0"]


def test_a_case_keeps_its_earliest_queries_for_as_long_as_it_is_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(case_queries, "MOST_QUERIES", 1)
    old = NOW - 40 * DAY
    fill(
        tmp_path,
        [named("own", old), named("other", old, "10.0.0.2"), named("beyond", old + 3600), named("new")],
    )
    search = Search.of_channel("10.0.0.1", "example.com", old, old + DAY)
    tidy(
        tmp_path, cases={"one": search, "../two": Search.of_channel("10.0.0.1", "example.com", old, old + 1)}
    )
    assert names_in(tmp_path) == ["own", "new"]
    assert hunted(tmp_path).queries().coverage.oldest == NOW
    tidy(tmp_path)
    assert names_in(tmp_path) == ["new"]


def test_files_that_were_filled_in_a_rush_are_not_joined(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "_RUSH_QUERIES", 40)
    monkeypatch.setattr(compaction, "_RUSH_BYTES", 0)
    with writing(tmp_path) as written:
        for size in (50, 50, 3, 3):
            add(written, [named(at) for at in range(size)])
    root = tmp_path / files.FOLDER
    compaction.compact(root, files.hour_folders(root)[0], float("inf"))
    assert [(file.first, file.last) for file in files.under(root)] == [(0, 49), (50, 99), (100, 105)]
