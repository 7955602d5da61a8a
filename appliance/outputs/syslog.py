"""CEF in syslog messages (RFC 5424), over UDP, TCP or TLS.

Syslog has no acknowledgements. So each run of messages has a connection of its own, and counts as
taken unless the server, or its host, refuses or resets it.
"""

import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from exfilwatch.appliance.outputs import cef
from exfilwatch.appliance.outputs.message import PRODUCT, TIMEOUT, Message
from exfilwatch.appliance.outputs.settings import SYSLOG_PORTS
from exfilwatch.detector.cases.case import iso_time

_FACILITY = 16  # local0
_LEVELS = {"low": 5, "medium": 4, "high": 3, "critical": 2}  # notice, warning, error, critical
_REFUSAL_SECONDS = 0.2  # for ICMP to say that nobody listens


class Syslog:
    at_once = 20  # few enough for a server's UDP buffer

    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        parts = urlsplit(url)
        self._scheme, self._tls = parts.scheme, tls
        self._address = parts.hostname or "", parts.port or SYSLOG_PORTS[parts.scheme]

    def send(self, messages: Sequence[Message]) -> None:
        lines = [*map(_line, messages)]
        if self._scheme == "udp":
            self._send_datagrams(lines)
            return
        with socket.create_connection(self._address, TIMEOUT) as stream:
            if self._scheme == "tcp":
                stream.sendall(b"".join(line + b"\n" for line in lines))
                stream.shutdown(socket.SHUT_WR)
                stream.recv(1)  # a server closes when it has read it all, and resets if it hasn't
                return
            with self._tls.wrap_socket(stream, server_hostname=self._address[0]) as secured:
                secured.sendall(b"".join(b"%d %b" % (len(line), line) for line in lines))  # RFC 5425
                with suppress(ssl.SSLEOFError):  # many servers close without saying so in TLS
                    secured.unwrap()

    def _send_datagrams(self, lines: list[bytes]) -> None:
        family, kind, _, _, address = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as sender:
            sender.settimeout(_REFUSAL_SECONDS)
            sender.connect(address)
            for line in lines:
                sender.send(line)
            with suppress(TimeoutError):
                sender.recv(1)


def _line(message: Message) -> bytes:
    priority, sent = _FACILITY * 8 + _LEVELS[message.severity], iso_time(message.last.recorded)
    line = f"<{priority}>1 {sent} {socket.gethostname()} {PRODUCT} - - - {cef.to_text(message)}"
    return line.encode(errors="replace")
