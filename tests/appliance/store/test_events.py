from exfilwatch.appliance.store import events
from exfilwatch.detector.cases.case import CaseEvent
from exfilwatch.trainer.loop.events import LoopEvent


def test_each_kind_is_read_back_as_the_member_that_was_stored(connection):
    kinds = [*CaseEvent, *LoopEvent]
    for kind in kinds:
        events.add(connection, kind, 0, "")
    for kind, event in zip(kinds, events.after(connection, 0, 100), strict=True):
        assert event.kind is kind
