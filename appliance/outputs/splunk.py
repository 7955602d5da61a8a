"""Splunk's HTTP Event Collector (HEC): the ECS document, inside the collector's envelope."""

import json
import socket
import ssl
from collections.abc import Sequence
from urllib.parse import urlsplit

from exfilwatch.appliance.outputs import ecs, endpoint
from exfilwatch.appliance.outputs.base import Outcome
from exfilwatch.appliance.outputs.destination import TLS_SETTINGS, Destination, Kind
from exfilwatch.appliance.outputs.message import PRODUCT, Message

_PATH = "/services/collector/event"
_SUCCESS = 0  # the `code` of the collector's answer
# These codes come with HTTP 400, but would meet every message.
_WRONG_SETUPS = {
    7: "the token may not write to that index",
    10: "the token has indexer acknowledgement on; turn it off",
}


class Splunk:
    at_once = 1
    takes_digests = True
    outcome = Outcome.DELIVERED

    def __init__(self, destination: Destination, tls: ssl.SSLContext) -> None:
        url = destination.revealed("url")
        self._below = "" if urlsplit(url).path.strip("/") else _PATH
        self._endpoint = endpoint.Endpoint(url, f"Splunk {destination.revealed('token')}", tls)

    def send(self, messages: Sequence[Message]) -> None:
        for message in messages:
            answer = self._endpoint.post(_envelope(message), self._below)
            code = answer.fields().get("code")
            if isinstance(code, int) and code in _WRONG_SETUPS:
                raise OSError(f"Splunk says that {_WRONG_SETUPS[code]}")
            answer.check()
            if code != _SUCCESS:
                raise OSError("the answer is not the event collector's; check the URL and its port")


def _envelope(message: Message) -> bytes:
    """The token's settings choose the index."""
    fields = {
        "time": round(message.last.ts, 3),
        "host": socket.gethostname(),
        "source": PRODUCT,
        "sourcetype": "_json",
        "event": ecs.to_dict(message),
    }
    return json.dumps(fields).encode()


KIND = Kind(["url", "token"], ["notices_per_minute", *TLS_SETTINGS], Splunk, endpoint.check_settings)
