import threading
import time
from types import SimpleNamespace

import msgspec

from exfilwatch.appliance.archive.searching import engine
from exfilwatch.appliance.archive.searching.answers import Coverage, Reply
from exfilwatch.appliance.archive.searching.search import Question, Search
from exfilwatch.appliance.archive.settings import ArchiveSettings
from exfilwatch.appliance.fleet.sensor.site_archive import SiteArchive
from exfilwatch.appliance.fleet.transport.searches import Request


def test_closing_waits_for_the_search_under_way(tmp_path, monkeypatch):
    begun = threading.Event()
    listeners = []
    replies = []

    def slow_search(*_):
        begun.set()
        time.sleep(0.3)
        return Reply(None, Coverage())

    monkeypatch.setattr(engine, "ask", slow_search)
    link = SimpleNamespace(
        settings=SimpleNamespace(site="paris"),
        listen=lambda _, hear: listeners.append(hear),
        say=lambda _, data: replies.append(data),
    )
    archive = SiteArchive(tmp_path, ArchiveSettings(), link, "sensor", None)
    request = Request(token="one", question=Question("newest", Search(), 1))
    listeners[0]("", msgspec.msgpack.encode(request))
    assert begun.wait(60)
    archive.close()
    assert len(replies) == 1
