"""Stand-ins on loopback for what outputs talk to. Each refuses what its real counterpart would."""

import email
import email.policy
import json
import re
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "s3cret"


def webhook(server, path, headers, document):
    return 200, ""


def splunk(server, path, headers, document):
    """After "Format events for HTTP Event Collector" and its table of codes."""
    if path != "/services/collector/event":
        return 404, {"text": "The requested URL was not found on this server.", "code": 404}
    if headers["Authorization"] != f"Splunk {TOKEN}":
        return 403, {"text": "Invalid token", "code": 4}
    if not document.get("event"):
        return 400, {"text": "Event field is required", "code": 12}
    is_known = document.keys() <= {"time", "host", "source", "sourcetype", "index", "fields", "event"}
    if not is_known or not isinstance(document.get("time", 0), int | float):
        return 400, {"text": "Invalid data format", "code": 6}
    return 200, {"text": "Success", "code": 0}


def elastic(server, path, headers, document):
    """A data stream, which takes only new documents that have a time."""
    found = re.fullmatch(r"/logs-\w+-\w+/_create/([^/]{1,512})", path)
    if headers["Authorization"] != f"ApiKey {TOKEN}":
        return 401, {"error": {"type": "security_exception"}}
    if not found or "@timestamp" not in document or any(key.startswith("_") for key in document):
        return 400, {"error": {"type": "illegal_argument_exception"}}
    if found[1] in server.ids:
        return 409, {"error": {"type": "version_conflict_engine_exception"}}
    server.ids.add(found[1])
    return 201, {"_id": found[1], "result": "created"}


def slack(server, path, headers, document):
    """An incoming webhook."""
    if path != f"/services/T1/B2/{TOKEN}":
        return 404, "no_service"
    if not any(document.get(key) for key in ("text", "blocks", "attachments")):
        return 400, "no_text"
    return 200, "ok"


def teams(server, path, headers, document):
    """A workflow that takes a message of Adaptive Cards."""
    url = urlsplit(path)
    if not url.path.endswith("/triggers/manual/paths/invoke") or parse_qs(url.query).get("sig") != [TOKEN]:
        return 401, ""
    cards = document.get("attachments", [])
    kinds = {(card.get("contentType"), card.get("content", {}).get("type")) for card in cards}
    if document.get("type") != "message" or kinds != {
        ("application/vnd.microsoft.card.adaptive", "AdaptiveCard")
    }:
        return 400, ""
    return 202, ""


class _Request(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        document = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append((self.path, self.headers))
        status = server.status(document) if callable(server.status) else server.status
        answer = server.answer
        if not self.headers["Content-Type"].startswith("application/json"):
            status = 415
        elif status is None:
            status, answer = server.judge(server, self.path, self.headers, document)
        if 200 <= status < 300:
            server.taken.append(document)
        self.send_response(status, f"about {self.path}")  # as servers do that echo the request
        for name, value in server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

    def log_message(self, *_):
        pass


@contextmanager
def _serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def http_receiver(judge=webhook, port=0, tls=None):
    """A server with `url`, `requests`, and the documents `taken`.

    A test may overrule the judge with `status`, a number or a function of the document, and `answer`.
    """
    server = HTTPServer(("127.0.0.1", port), _Request)
    server.judge = judge
    server.status = None
    server.answer = ""
    server.headers = {"Location": "/elsewhere"}
    server.requests = []
    server.taken = []
    server.ids = set()
    server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    return _serving(server)


class _Session(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            verb = line[:4].upper()
            code = self.server.codes.get(verb, 250)
            if verb == b"DATA":
                self._take_mail(code)
            self.wfile.write(b"%d done\r\n" % (221 if verb == b"QUIT" else code))

    def _take_mail(self, code):
        self.wfile.write(b"354 go on\r\n")
        text = b"".join(iter(self.rfile.readline, b".\r\n"))
        if code == 250:
            self.server.taken.append(email.message_from_bytes(text, policy=email.policy.default))


def mail_receiver():
    """An SMTP server with the mail `taken`. A test may set the reply to a verb in `codes`."""
    server = socketserver.TCPServer(("127.0.0.1", 0), _Session)
    server.codes = {}
    server.taken = []
    server.url = f"mailto://127.0.0.1:{server.server_address[1]}?from=dns@example.test&to=soc@example.test"
    return _serving(server)
