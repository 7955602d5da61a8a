"""The service, started on the release's state folder."""

import logging

from exfilwatch.appliance.service.state import TrafficState
from exfilwatch.appliance.store import cases, events, models, status
from exfilwatch.detector.policy import Policy
from support.service import stepped


def test_the_service_goes_on_where_the_release_stopped(released, expected, assert_holds, caplog):
    state = released / "state"
    checkpoint = expected["checkpoint"]
    log = released / "further.csv"
    log.write_text("ts,client,qname,qtype\n{ts},{client},{qname},{qtype}\n".format(**checkpoint["further"]))
    with stepped(released, state=state, follow=[log]) as service:
        service.wait(lambda: service.status().sources[0].queries, "the further query")
        service.stop()
        with service.database.reading() as connection:
            latest = status.read(connection)
            found = {stored.case.id: stored.case for stored in cases.find(connection, cases.Filter())}
            new_events = events.after(connection, expected["store"]["events"][-1]["id"], 100)
            model = models.load(connection, latest.version)

    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING] == []
    assert latest.problems == []
    assert latest.warnings == []
    assert latest.version == 2
    assert latest.counts["scored"] == checkpoint["counts"]["scored"] + 1
    # The fixture's block ends a year after it was made, by the wall clock.
    assert [event.message for event in new_events if event.kind != "block expired"] == []

    recorded = [one["case"] for one in expected["store"]["cases"]]
    assert found.keys() == {case["id"] for case in recorded}
    for case in recorded:
        further = 1 if case["domains"] == ["ongoing.com"] else 0
        assert found[case["id"]].queries == case["queries"] + further
        assert found[case["id"]].origin == case["origin"]
        assert found[case["id"]].state == case["state"]

    bookmarks = TrafficState.restore(state, model, Policy()).bookmarks
    assert_holds(bookmarks[expected["log"]], checkpoint["bookmarks"][expected["log"]])
