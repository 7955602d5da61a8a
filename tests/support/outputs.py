"""Cases and events made to order, and a webhook's server."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

from exfilwatch.appliance.outputs.message import Message
from exfilwatch.appliance.store import cases, events, status
from exfilwatch.appliance.store.events import StoredEvent
from exfilwatch.detector.cases.case import Case, CaseEvent, Notice
from exfilwatch.trainer.loop.events import Phase

NOW = 1_800_000_000.0
CASE = Case(
    id="0123456789ab",
    state="open",
    severity="high",
    domains=["tunnel.test"],
    clients=["10.0.0.7"],
    servers=["10.0.0.53"],
    opened=NOW,
    first=NOW - 5,
    last=NOW + 5,
    score=0.97,
    queries=40,
    names=40,
    channels=1,
    bytes=1400,
    samples=["nbswy3dpeb3w64tmmq.t.tunnel.test"],
    reasons=["its names are long"],
)


def event(number=1, kind=CaseEvent.OPENED, recorded=NOW, **changes):
    case = replace(CASE, **changes)
    return StoredEvent(
        number, kind, NOW, recorded, f"case {case.id} {kind}: {case.domains}", case, str(number)
    )


def message(**changes):
    return Message([event(**changes)])


def store_cases(database, *ids, **changes):
    """Each with its notice."""
    with database.writing() as connection:
        for case_id in ids:
            case = cases.save(connection, replace(CASE, id=case_id, **changes))
            events.add_notice(connection, Notice(CaseEvent.OPENED, NOW, case))


def store_status(database, **changes):
    source = status.Source("eth1", 900, 10.0, 7, {"malformed": 2}, 1.5, 0, [])
    found = status.Status(
        time.time(), NOW, False, "", Phase.ALARM, "", 3, NOW, {"scored": 900}, [source], [], []
    )
    with database.writing() as connection:
        status.write(connection, replace(found, **changes))


def wait(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.status
        self.server.requests.append((self.path, self.headers))
        if status == 200:
            self.server.taken.append(json.loads(body))
        self.send_response(status, f"about {self.path}")  # as servers do that echo the request
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook(port=0, tls=None):
    """A server with `url`, `requests`, the documents `taken`, and a `status` that a test may set."""
    with HTTPServer(("127.0.0.1", port), _Hook) as server:
        server.status = 200
        server.requests = []
        server.taken = []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
