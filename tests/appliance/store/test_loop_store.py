from contextlib import suppress
from dataclasses import replace

from exfilwatch.appliance.store import events, models, reviews, schema
from exfilwatch.appliance.store.loop_store import LoopStore
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.trainer.loop.events import Event, LoopEvent
from exfilwatch.trainer.loop.ports import Version
from exfilwatch.trainer.loop.state import State
from support.sites import review_of, wordy
from support.traffic import feed, starter


def test_a_step_of_the_loop_is_stored_whole_or_not_at_all(database):
    with database.writing() as connection:
        models.add(connection, Version(1, None, 0, "first"), Model.load())
    store = LoopStore(database)
    failures = [OSError()]

    def fail_once(_):
        if failures:
            raise failures.pop()

    second = Version(2, 1, 5, "drift", [1], {"recall": (0.1, 0.9)})
    store.add_version(second, Model.load())
    store.add_event(Event(LoopEvent.MODEL_SWAPPED, 5, "swapped"))
    store.defer(fail_once)
    with suppress(OSError):
        store.commit(State(tried=7))
    restarted = LoopStore(database)
    assert (restarted.current_version().number, restarted.saved_state()) == (1, State())
    assert store.current_version() == second
    assert store.model(2)

    store.commit(State(tried=7))
    restarted = LoopStore(database)
    assert (restarted.current_version(), restarted.saved_state()) == (second, State(tried=7))
    with database.reading() as connection:
        assert len(events.after(connection, 0, 10)) == 1


def test_a_review_that_was_labelled_meanwhile_stays_as_the_analyst_saw_it(database):
    pipeline = Pipeline(starter())
    feed(pipeline, wordy("example.com", "10.0.0.9"))
    asked = [replace(review_of(pipeline, "example.com"), id=name) for name in ("labelled", "waiting")]
    early = asked[0].evidence
    later = replace(early, names=99, last=early.last + 60)
    with database.writing() as connection:
        reviews.add(connection, asked)
        labelled = schema.reviews.update().where(schema.reviews.c.id == "labelled")
        connection.execute(labelled.values(verdict="benign"))
        reviews.update(connection, [replace(review, evidence=later) for review in asked])
        assert [review.evidence.names for review in reviews.latest(connection, 9)] == [99, early.names]
        assert reviews.covering(connection, "10.0.0.9", "example.com", later.last) == "waiting"
