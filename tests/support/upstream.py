"""A stand-in for the rest of DNS, on loopback, which records every name that reaches it."""

import socketserver
import threading
from contextlib import contextmanager

import dns.message
import dns.rdatatype
import dns.rrset

from support.resolvers import ANSWER, HOST


class _Answering(socketserver.BaseRequestHandler):
    def handle(self):
        wire, sock = self.request
        query = dns.message.from_wire(wire)
        (question,) = query.question
        self.server.names.append(question.name)
        response = dns.message.make_response(query, recursion_available=True)
        if question.rdtype == dns.rdatatype.A:
            response.answer.append(dns.rrset.from_text(question.name, 60, "IN", "A", ANSWER))
        sock.sendto(response.to_wire(), self.client_address)


@contextmanager
def recording_upstream():
    """Has `port`, and `names`. It answers before a resolver does, so `names` is never behind."""
    with socketserver.UDPServer((HOST, 0), _Answering) as server:
        server.port = server.server_address[1]
        server.names = []
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
