from dataclasses import replace

import pytest

from exfilwatch.appliance.store import cases, deliveries, drift, events, labels, models, retention, reviews
from exfilwatch.detector.drift.margin_monitor import Reading
from exfilwatch.detector.drift.review import Review, ReviewKind
from exfilwatch.detector.model.file import Model
from exfilwatch.trainer.loop.events import LoopEvent
from exfilwatch.trainer.loop.ports import Version
from support.stored import START, case_and_evidence

HOUR = 3600
DAY = 86_400


@pytest.fixture(autouse=True)
def old_records(database):
    case, evidence = case_and_evidence()
    with database.writing() as connection:
        for name in ("labelled", "forgotten"):
            cases.save(connection, replace(case, id=name), evidence)
            reviews.add(connection, [Review(f"r{name}", START, ReviewKind.RANDOM, evidence[0])])
        cases.save(connection, replace(case, id="merged", state="merged", merged_into="labelled"))
        labels.add(connection, "labelled", "exfil", "one")
        labels.add(connection, "rlabelled", "exfil", "one")
        models.add(connection, Version(1, None, START, "first"), Model.load())
        deliveries.enrol(connection, ["webhook"])
        events.add(connection, LoopEvent.ALARM, START, "delivered")
        deliveries.advance(connection, "webhook", events.last_id(connection))
        events.add(connection, LoopEvent.ALARM, START, "not delivered")


def left_after(database, times):
    with database.writing() as connection:
        for ts in times:
            drift.add_reading(connection, Reading(ts, 0, 0, None, None))
    retention.apply(database, times[-1], days=10)
    with database.reading() as connection:
        assert len(labels.after(connection, 0)) == 2
        assert models.load(connection, 1)
        return (
            {case.id: case.state for case, _ in cases.find(connection, cases.Filter())},
            {review.id for review in reviews.latest(connection, 10)},
            [event.message for event in events.after(connection, 0, 10) if not event.label],
            len(drift.readings(connection)),
        )


def test_what_is_old_goes_unless_it_is_labelled_unread_or_undelivered(database):
    left = left_after(database, [START + hour * HOUR for hour in range(12 * 24)])
    assert left == (
        {"labelled": "closed", "forgotten": "closed"},
        {"rlabelled"},
        ["not delivered"],
        10 * 24 + 1,
    )


def test_a_clock_that_jumps_ages_nothing(database):
    before = [START + hour * HOUR for hour in range(24)]
    states, kept, messages, _ = left_after(database, before + [ts + 3650 * DAY for ts in before])
    assert states == {"labelled": "open", "forgotten": "open", "merged": "merged"}
    assert len(kept) == len(messages) == 2
