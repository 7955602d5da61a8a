"""Cases and events made to order, and a webhook's server."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

from exfilwatch.appliance.outputs.message import Message
from exfilwatch.appliance.store import cases, events, status
from exfilwatch.appliance.store.events import Event
from exfilwatch.detector.cases.case import Case, Notice

NOW = 1_800_000_000.0
CASE = Case(
    "0123456789ab",
    "open",
    "high",
    ["tunnel.test"],
    ["10.0.0.7"],
    ["10.0.0.53"],
    NOW,
    NOW - 5,
    NOW + 5,
    0.97,
    40,
    40,
    1,
    1400,
    ["nbswy3dpeb3w64tmmq.t.tunnel.test"],
    ["its names are long"],
)


def event(number=1, kind="opened", recorded=NOW, **changes):
    case = replace(CASE, **changes)
    return Event(number, kind, NOW, recorded, f"case {case.id} {kind}: {case.domains}", case)


def message(**changes):
    return Message([event(**changes)])


def store_cases(database, *ids, **changes):
    """Each with its notice."""
    with database.writing() as connection:
        for case_id in ids:
            case = cases.save(connection, replace(CASE, id=case_id, **changes))
            events.add_notice(connection, Notice("opened", NOW, case))


def store_status(database, **changes):
    source = status.Source("eth1", 900, 10.0, 7, {"malformed": 2}, 1.5, 0, [])
    found = status.Status(time.time(), NOW, False, "", "alarm", "", 3, NOW, {"scored": 900}, [source], [], [])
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
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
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
        server.status, server.requests, server.taken = 200, [], []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
