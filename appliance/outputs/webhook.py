"""A POST of one ECS document for each message."""

import ssl
from collections.abc import Sequence

from exfilwatch.appliance.outputs import ecs, endpoint
from exfilwatch.appliance.outputs.base import Outcome
from exfilwatch.appliance.outputs.destination import TLS_SETTINGS, Destination, Kind
from exfilwatch.appliance.outputs.message import Message


class Webhook:
    """Also the set-up of each output that takes a URL and an Authorization header."""

    at_once = 1
    takes_digests = True
    outcome = Outcome.DELIVERED

    def __init__(self, destination: Destination, tls: ssl.SSLContext) -> None:
        authorization = destination.revealed("authorization")
        self._endpoint = endpoint.Endpoint(destination.revealed("url"), authorization, tls)

    def send(self, messages: Sequence[Message]) -> None:
        for message in messages:
            self._endpoint.post(ecs.to_json(message)).check()


KIND = Kind(["url"], ["authorization", "notices_per_minute", *TLS_SETTINGS], Webhook, endpoint.check_settings)
