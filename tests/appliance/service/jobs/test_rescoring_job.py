"""After a swap, the archive gives the cases that the pipeline has no samples for."""

import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from exfilwatch.appliance.archive import files, rescoring
from exfilwatch.appliance.service.jobs.rescoring_job import RescoringJob
from exfilwatch.appliance.service.status.health import Health
from exfilwatch.appliance.store import cases, keyvalue, queue, reviews
from exfilwatch.appliance.store.database import Database
from exfilwatch.appliance.web.console.pages.queue import Search
from exfilwatch.detector.cases.case import CaseEvent, Origin
from exfilwatch.detector.drift.review import Review, ReviewKind
from exfilwatch.detector.evidence.allowlist import Allow
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy
from exfilwatch.detector.thresholds import DAY
from exfilwatch.sensor.batch import Query
from support.archive import fill
from support.incident import queries_of
from support.service import tunnel_names
from support.traffic import feed, starter

NOW = time.time() // 3600 * 3600


def tunnel(domain, client, days_ago):
    return queries_of(tunnel_names(domain), client, NOW - days_ago * DAY)


def missed(state, policy=None):
    found = rescoring.missed_tunnels(state / files.FOLDER, starter(), policy or Policy(), (), 0, NOW)
    return [[one.channel for one in channels] for channels in found]


def test_only_what_was_not_flagged_at_the_time_is_found(tmp_path):
    fill(tmp_path, tunnel("missed.com", "10.0.0.1", 3), score=0.0)
    fill(tmp_path, tunnel("caught.com", "10.0.0.2", 2), score=0.99)
    fill(tmp_path, tunnel("allowed.com", "10.0.0.3", 1), score=0.0)
    policy = replace(Policy(), allowed=[Allow.from_text("allowed.com")])
    assert missed(tmp_path, policy) == [[("10.0.0.1", "missed.com")]]


def test_the_week_is_read_after_a_warm_up_and_past_a_damaged_file(tmp_path):
    fill(tmp_path, tunnel("old.com", "10.0.0.1", 9), score=0.0)
    fill(tmp_path, tunnel("cold.com", "10.0.0.2", 7.5), score=0.0)
    fill(tmp_path, tunnel("lost.com", "10.0.0.3", 2), score=0.0)
    fill(tmp_path, tunnel("missed.com", "10.0.0.4", 1), score=0.0)
    files.under(tmp_path / files.FOLDER)[2].path.write_bytes(b"damage")
    assert missed(tmp_path) == [[("10.0.0.4", "missed.com")]]


@pytest.mark.process
def test_a_new_model_opens_each_missed_case_once(tmp_path):
    fill(tmp_path, tunnel("known.com", "10.0.0.2", 3) + tunnel("missed.com", "10.0.0.1", 2), score=0.0)
    earlier = Pipeline(starter())
    feed(earlier, tunnel("known.com", "10.0.0.2", 3))
    pipeline = Pipeline(starter())
    feed(pipeline, [Query(NOW, "10.0.0.9", "www.example.com")])
    with closing(Database.create(tmp_path, None)) as database:
        with database.writing() as connection:
            cases.save(connection, earlier.cases.all()[0])
            keyvalue.put(connection, "rescored with", "an earlier model")

        def rescored_with():
            with database.reading() as connection:
                return keyvalue.get(connection, "rescored with")

        def store_cases():
            assert rescored_with() == "an earlier model"  # or a crash now would lose the cases
            stored.extend(pipeline.cases.take_notices())

        stored = []
        health = Health(60, time.monotonic)
        job = RescoringJob(database, tmp_path / files.FOLDER, pipeline, health, store_cases)
        while rescored_with() != starter().checksum:
            job.work()
            time.sleep(0.05)
    assert pipeline.cases.take_notices() == []
    (notice,) = stored
    assert (notice.kind, notice.case.origin) == (CaseEvent.OPENED, Origin.RESCORED)
    assert (notice.case.domains, notice.case.clients) == (["missed.com"], ["10.0.0.1"])
    assert (notice.case.queries, notice.case.first) == (30, NOW - 2 * DAY)
    assert notice.case.score > 0.9


def test_a_rescored_case_and_its_review_are_listed_on_the_day_that_the_tunnel_ran(tmp_path):
    fill(tmp_path, tunnel("missed.com", "10.0.0.1", 3), score=0.0)
    (channels,) = rescoring.missed_tunnels(tmp_path / files.FOLDER, starter(), Policy(), (), 0, NOW)
    pipeline = Pipeline(starter())
    feed(pipeline, [Query(NOW, "10.0.0.9", "www.example.com")])
    pipeline.cases.add_rescored(channels, NOW)
    (case,) = pipeline.cases.all()
    assert (case.origin, case.opened) == (Origin.RESCORED, NOW)
    with closing(Database.create(tmp_path, None)) as database, database.writing() as connection:
        cases.save(connection, case, channels)
        reviews.add(connection, [Review("review", NOW, ReviewKind.MARGINAL, channels[0])])

        def listed(days_ago):
            day = datetime.fromtimestamp(NOW - days_ago * DAY, UTC).date()
            wanted = Search(since=day, until=day).to_filter()
            return {item.id for item in queue.find(connection, "all", wanted, 10)}

        assert listed(3) == {case.id, "review"}
        assert listed(4) == set()
        assert listed(0) == set()
