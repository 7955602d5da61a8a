import pytest

from exfilwatch.appliance.store import deliveries
from support.console import in_process
from support.outputs import NOW, status_of, store_cases, store_status


@pytest.fixture
def console(tmp_path):
    with in_process(tmp_path) as console:
        store_status(console.database)
        console.write(deliveries.enrol, ["soar", "syslog"])
        store_cases(console.database, "a", domains=["<b>x</b>.test"])
        console.write(deliveries.put_aside, "soar", {1: "the server answered HTTP 400"})
        console.write(deliveries.advance, "syslog", 1)
        console.write(deliveries.succeed, "syslog", "sent", NOW)
        yield console


def test_health_and_metrics_show_what_is_set_aside_and_say_of_syslog_only_sent(console):
    page = console.user().get("/health").text
    assert "1 event set aside" in page
    assert "the server answered HTTP 400" in page
    assert "&lt;b&gt;x" in page
    assert "Last sent" in page
    assert 'exfilwatch_output_set_aside{output="soar"} 1.0' in console.token("admin").get("/metrics").text


def test_an_analyst_sends_again_and_only_an_admin_discards(console):
    analyst = console.user()
    assert analyst.post("/api/outputs/soar/resend").status_code == 202
    assert [one["is_due"] for one in analyst.get("/api/outputs/soar/set-aside").json()] == [True]
    assert analyst.post("/api/outputs/syslog/resend").status_code == 400
    assert analyst.post("/api/outputs/soar/discard").status_code == 403
    assert console.user("bo", "admin").post("/api/outputs/soar/discard").status_code == 200
    assert status_of(console.database, "soar").set_aside == 0
