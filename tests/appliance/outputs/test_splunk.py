import pytest

from exfilwatch.appliance.outputs import ecs
from exfilwatch.appliance.outputs.base import RefusedError
from support.outputs import NOW, message, opened
from support.receivers import TOKEN, http_receiver, splunk


@pytest.mark.parametrize("path", ["", "/", "/services/collector/event"])
def test_the_collector_gets_the_whole_document_as_its_event(path):
    with http_receiver(splunk) as server:
        opened(kind="splunk", url=server.url + path, token=TOKEN).send([message()])
    [envelope] = server.taken
    assert envelope["event"] == ecs.to_dict(message())
    assert envelope["time"] == NOW


@pytest.mark.parametrize(
    ("status", "answer", "cause", "is_for_good"),
    [
        (200, "<html>Sign in</html>", "not the event collector's", False),
        (403, {"code": 4}, "HTTP 403", False),
        (400, {"code": 7}, "index", False),
        (400, {"code": 10}, "acknowledgement", False),
        (400, {"code": 6}, "HTTP 400", True),
    ],
)
def test_only_the_collectors_success_counts_and_a_wrong_setup_sets_nothing_aside(
    status, answer, cause, is_for_good
):
    with http_receiver(splunk) as server:
        server.status = status
        server.answer = answer
        with pytest.raises(OSError, match=cause) as failure:
            opened(kind="splunk", url=server.url, token=TOKEN).send([message()])
    assert isinstance(failure.value, RefusedError) == is_for_good
