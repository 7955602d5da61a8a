from contextlib import suppress

from exfilwatch.appliance.store import events, models
from exfilwatch.appliance.store.loop_store import LoopStore
from exfilwatch.detector.model.file import Model
from exfilwatch.trainer.loop.events import Event, LoopEvent
from exfilwatch.trainer.loop.ports import Version
from exfilwatch.trainer.loop.state import State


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
