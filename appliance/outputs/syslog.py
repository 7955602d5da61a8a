"""CEF in syslog messages (RFC 5424), over UDP, TCP or TLS.

Syslog has no receipts, so a message is only ever known to be sent. Each run of messages has a connection
of its own, and counts as sent if the server keeps the connection until we end it, and then closes it
with nothing unread. Over UDP, only a host that says nobody listens is noticed.
"""

import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from exfilwatch.appliance.outputs import cef
from exfilwatch.appliance.outputs.base import TIMEOUT, Outcome
from exfilwatch.appliance.outputs.destination import TLS_SETTINGS, Destination, Kind, SettingError, is_url
from exfilwatch.appliance.outputs.message import PRODUCT, Message
from exfilwatch.detector.cases.case import iso_time

_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}
_FACILITY = 16  # local0
_LEVELS = {"low": 5, "medium": 4, "high": 3, "critical": 2}  # notice, warning, error, critical
_REFUSAL_SECONDS = 0.2  # for ICMP to say that nobody listens
# In TLS 1.3 a client ends its handshake before the server judges its certificate, and a rejection can
# look like an orderly close. What tells the two apart is that the server closes first.
_REJECTION_SECONDS = 0.5
_HUNG_UP = "the server hung up before it had read the messages"
_CERTIFICATE_HINT = "; it may want a client certificate, or another one"


class Syslog:
    at_once = 20  # few enough for a server's UDP buffer
    takes_digests = True
    outcome = Outcome.SENT

    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        parts = urlsplit(url)
        self._scheme = parts.scheme
        self._tls = tls
        self._address = parts.hostname or "", parts.port or _PORTS[parts.scheme]

    def send(self, messages: Sequence[Message]) -> None:
        lines = [_line(message) for message in messages]
        if self._scheme == "udp":
            self._send_datagrams(lines)
        elif self._scheme == "tcp":
            self._send_plain(lines)
        else:
            self._send_secured(lines)

    def _send_plain(self, lines: list[bytes]) -> None:
        with socket.create_connection(self._address, TIMEOUT) as stream, _hang_up_means(_HUNG_UP):
            stream.sendall(b"".join(line + b"\n" for line in lines))
            _await_rejection(stream)
            _close_in_order(stream)

    def _send_secured(self, lines: list[bytes]) -> None:
        with (
            socket.create_connection(self._address, TIMEOUT) as stream,
            self._tls.wrap_socket(stream, server_hostname=self._address[0]) as secured,
            _hang_up_means(_HUNG_UP + _CERTIFICATE_HINT),
        ):
            secured.sendall(b"".join(b"%d %b" % (len(line), line) for line in lines))  # RFC 5425
            _await_rejection(secured)
            with suppress(ssl.SSLEOFError):  # rsyslog's GnuTLS driver closes without saying so in TLS
                secured.unwrap()
            _close_in_order(secured)

    def _send_datagrams(self, lines: list[bytes]) -> None:
        family, kind, _, _, address = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as sender:
            sender.settimeout(_REFUSAL_SECONDS)
            sender.connect(address)
            for line in lines:
                sender.send(line)
            with suppress(TimeoutError):
                sender.recv(1)


@contextmanager
def _hang_up_means(cause: str) -> Iterator[None]:
    """One hang-up shows as any of several errors, by the moment at which it comes."""
    try:
        yield
    except TimeoutError:
        raise OSError("the server did not read the messages and close in time") from None
    except OSError:
        raise OSError(cause) from None


def _await_rejection(stream: socket.socket) -> None:
    """A syslog server never speaks, so a close or any word is a rejection."""
    stream.settimeout(_REJECTION_SECONDS)
    try:
        stream.recv(1)
    except TimeoutError:
        stream.settimeout(TIMEOUT)
    else:
        raise ConnectionAbortedError


def _close_in_order(stream: socket.socket) -> None:
    """A server closes when it has read it all, and resets if it hasn't."""
    stream.shutdown(socket.SHUT_WR)
    stream.recv(1)
    if stream.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise ConnectionResetError


def _line(message: Message) -> bytes:
    priority = _FACILITY * 8 + _LEVELS[message.severity]
    sent = iso_time(message.last.recorded)
    line = f"<{priority}>1 {sent} {socket.gethostname()} {PRODUCT} - - - {cef.to_text(message)}"
    return line.encode(errors="replace")


def _open(destination: Destination, tls: ssl.SSLContext) -> Syslog:
    return Syslog(destination.revealed("url"), tls)


def _check(destination: Destination) -> None:
    if not is_url(destination.revealed("url"), list(_PORTS)):
        raise SettingError("url", "give udp://, tcp:// or tls://HOST:PORT")


KIND = Kind(["url"], ["notices_per_minute", *TLS_SETTINGS], _open, _check)
