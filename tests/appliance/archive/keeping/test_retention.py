"""The archive stays bounded, and says what the bounds cost."""

import shutil
import time
from contextlib import closing

import pytest

from exfilwatch.appliance.archive import files, parquet
from exfilwatch.appliance.archive.keeping import case_queries
from exfilwatch.appliance.archive.keeping.keeper import Keeper
from exfilwatch.appliance.archive.mark import Mark
from exfilwatch.appliance.archive.searching.search import Search
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.sensor.batch import Query
from support.archive import add, archived, fill

HOUR = 3600
DAY = 86_400
NOW = time.time() // HOUR * HOUR
OLD = NOW - 100 * DAY


def queries_of(*domains, ts=OLD):
    return [Query(ts + at, "10.0.0.1", domain) for at, domain in enumerate(domains)]


def cases_of(*domains):
    return {domain: Search.of_channel("10.0.0.1", domain, OLD, OLD + DAY) for domain in domains}


def tidied(state, cases, **settings):
    """After one round in which all that is old goes. Gives the warnings."""
    with closing(Keeper(state, ArchiveSettings(**settings), Mark(), lambda: cases)) as keeper:
        keeper.writer.traffic_time = NOW
        keeper.upkeep.tidy(NOW)
    assert keeper.problem == ""
    return list(keeper.warnings.values())


@pytest.mark.parametrize("days_at_once", [1, 4])
def test_an_old_log_keeps_only_its_last_days_however_far_it_runs_ahead_of_retention(tmp_path, days_at_once):
    with closing(Keeper(tmp_path, ArchiveSettings(days=1), Mark(), dict)) as keeper:
        for hour in range(4 * 24):
            add(keeper.writer, queries_of(f"h{hour}.com", ts=OLD + hour * HOUR))
            if (hour + 1) % (days_at_once * 24) == 0:
                keeper.upkeep.tidy(NOW)
    assert archived(tmp_path) == [f"h{hour}.com" for hour in range(71, 96)]


def test_cases_share_a_file_and_each_takes_its_own_queries_with_it(tmp_path):
    fill(tmp_path, queries_of("a.com", "b.com", "c.com"))
    assert tidied(tmp_path, cases_of("a.com", "b.com")) == []
    assert archived(tmp_path) == ["a.com", "b.com"]
    assert archived(tmp_path, since=OLD + 1) == ["b.com"]
    assert len(list(tmp_path.rglob("*.parquet"))) == 1
    tidied(tmp_path, cases_of("b.com"))
    assert archived(tmp_path) == ["b.com"]
    tidied(tmp_path, {})
    assert list(tmp_path.rglob("*.parquet")) == []


def test_a_lost_ledger_is_made_again(tmp_path):
    fill(tmp_path, queries_of("a.com", "b.com"))
    tidied(tmp_path, cases_of("a.com", "b.com"))
    (tmp_path / files.FOLDER / files.CASES / "ledger.json").write_text("{")
    tidied(tmp_path, cases_of("b.com"))
    assert archived(tmp_path) == ["b.com"]
    tidied(tmp_path, {})
    assert archived(tmp_path) == []


def test_what_passes_a_cases_limit_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(case_queries, "MOST_QUERIES", 2)
    fill(tmp_path, queries_of("1.a.com", "2.a.com", "3.a.com", "b.com"))
    (warning,) = tidied(tmp_path, cases_of("a.com", "b.com"))
    assert warning == f"old queries of cases deleted: 1 so far ({case_queries.CASE_IS_FULL})"
    assert archived(tmp_path) == ["1.a.com", "2.a.com", "b.com"]


def test_what_passes_the_share_of_all_cases_is_counted(tmp_path):
    fill(tmp_path, queries_of("a.com") + queries_of("b.com", ts=OLD + HOUR))
    (warning,) = tidied(tmp_path, cases_of("a.com", "b.com"), gigabytes=1e-5)
    assert warning.endswith(f"1 so far ({case_queries.SHARE_IS_FULL})")
    assert archived(tmp_path) == ["a.com"]


def test_a_full_disk_is_still_tidied_and_the_cost_is_counted(tmp_path, monkeypatch):
    fill(tmp_path, queries_of("a.com"))
    full = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(parquet.shutil, "disk_usage", lambda _: full)
    (warning,) = tidied(tmp_path, cases_of("a.com"))
    assert warning.endswith(f"1 so far ({case_queries.DISK_IS_FULL})")
    assert archived(tmp_path) == []


def test_many_cases_of_each_shape_keep_their_own(tmp_path):
    fill(tmp_path, queries_of("a.t.deep.com", "www.deep.com", "bare", "two.com", "d69.com", "other.com"))
    cases = cases_of(*(f"d{number}.com" for number in range(70)), "t.deep.com", "")
    cases["two"] = Search(("two.com",), ("10.0.0.1", "10.0.0.2"))
    tidied(tmp_path, cases)
    assert archived(tmp_path) == ["a.t.deep.com", "bare", "two.com", "d69.com"]
