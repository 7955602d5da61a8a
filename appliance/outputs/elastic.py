"""Elasticsearch: each ECS document is created under the message's id, so that the server drops doubles."""

from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import urlsplit

from exfilwatch.appliance.outputs import ecs, endpoint, webhook
from exfilwatch.appliance.outputs.destination import Destination, SettingError
from exfilwatch.appliance.outputs.message import Message


class Elastic(webhook.Webhook):
    def send(self, messages: Sequence[Message]) -> None:
        for message in messages:
            answer = self._endpoint.post(ecs.to_json(message), f"/_create/{message.id}")
            if answer.status == HTTPStatus.CONFLICT:  # the index has this id already
                continue
            answer.check()
            if answer.fields().get("result") != "created":
                raise OSError("the answer is not Elasticsearch's; check the URL and its port")


def _check(destination: Destination) -> None:
    endpoint.check_settings(destination)
    index = urlsplit(destination.revealed("url")).path.rstrip("/").rpartition("/")[2]
    if not index or index.startswith("_"):
        raise SettingError("url", "end it with a data stream or index, such as /logs-exfilwatch-default")


KIND = webhook.KIND._replace(open=Elastic, check=_check)
