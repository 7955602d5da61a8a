"""CEF in syslog messages (RFC 5424), over UDP, TCP or TLS.

Syslog has no acknowledgements. So each run of messages has a connection of its own, and counts as
taken unless the server, or its host, refuses or resets it.
"""

import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import model_validator

from exfilwatch.appliance.outputs import cef
from exfilwatch.appliance.outputs.base import TIMEOUT, Output, SharedSettings, is_url
from exfilwatch.appliance.outputs.message import PRODUCT, Message
from exfilwatch.detector.cases.case import iso_time
from exfilwatch.sensor.errors import InputError

_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}
_FACILITY = 16  # local0
_LEVELS = {"low": 5, "medium": 4, "high": 3, "critical": 2}  # notice, warning, error, critical
_REFUSAL_SECONDS = 0.2  # for ICMP to say that nobody listens


class SyslogSettings(SharedSettings):
    syslog: str | None = None

    @model_validator(mode="after")
    def _check_syslog(self) -> Self:
        if self.syslog and not is_url(self.syslog, list(_PORTS)):
            raise InputError(f"outputs.syslog: give udp://, tcp:// or tls://HOST:PORT, not {self.syslog!r}")
        return self

    def outputs(self, state_folder: Path, tls: ssl.SSLContext) -> dict[str, Output]:
        found = super().outputs(state_folder, tls)
        if self.syslog:
            found["syslog"] = Syslog(self.syslog, tls)
        return found


class Syslog:
    at_once = 20  # few enough for a server's UDP buffer
    takes_digests = True

    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        parts = urlsplit(url)
        self._scheme = parts.scheme
        self._tls = tls
        self._address = parts.hostname or "", parts.port or _PORTS[parts.scheme]

    def send(self, messages: Sequence[Message]) -> None:
        lines = [_line(message) for message in messages]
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
    priority = _FACILITY * 8 + _LEVELS[message.severity]
    sent = iso_time(message.last.recorded)
    line = f"<{priority}>1 {sent} {socket.gethostname()} {PRODUCT} - - - {cef.to_text(message)}"
    return line.encode(errors="replace")
