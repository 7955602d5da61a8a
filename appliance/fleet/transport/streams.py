"""The fleet's streams and subjects, and reading a stream in order from a known place."""

import asyncio
import json
from typing import Any, NamedTuple

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from exfilwatch.appliance.fleet.transport.link import TIMEOUT, Link, LinkError, api
from exfilwatch.sensor.errors import InputError

SAVED = "EXFILWATCH_SAVED"
NO_MESSAGE = 10037  # JetStream's code

_MOST_MESSAGES, _MOST_BYTES = 512, 4 << 20  # of one pull
_IDLE_NANOSECONDS = 30 * 10**9  # after which the server forgets a reader


def queries(partition: int) -> str:
    return f"EXFILWATCH_QUERIES_{partition}"


def reports(partition: int) -> str:
    return f"EXFILWATCH_REPORTS_{partition}"


def queries_subject(site: str, partition: int, partitions: int) -> str:
    """With the count in it, so that a sensor that splits otherwise finds no stream."""
    return f"exfilwatch.site.{site}.queries.{partition}.{partitions}"


def reports_subject(partition: int, partitions: int) -> str:
    return f"exfilwatch.reports.{partition}.{partitions}"


def site_of(subject: str) -> str:
    """The server has checked that the sender may use this subject."""
    return subject.split(".")[2]


def create(link: Link) -> None:
    """Make the streams, or give them the size in the settings. A full one refuses what is new."""
    settings, count = link.settings, link.settings.partitions
    existing = link.api("STREAM.NAMES", subject="exfilwatch.reports.>")["streams"] or []
    if existing and not link.api("STREAM.NAMES", subject=reports_subject(0, count))["streams"]:
        raise InputError(f"setting fleet.partitions: this fleet has {len(existing)}, not {count}")
    known = link.api("STREAM.NAMES", subject="exfilwatch.>")["streams"] or []
    bounded = {"max_bytes": settings.stream_megabytes << 20, "discard": "new"}
    configs: list[dict[str, Any]] = [
        {"name": SAVED, "subjects": ["exfilwatch.saved.>"], "max_msgs_per_subject": 1}
    ]
    for at in range(count):
        configs += [
            {"name": reports(at), "subjects": [reports_subject(at, count)], **bounded},
            {"name": queries(at), "subjects": [queries_subject("*", at, count)], **bounded},
        ]
    for config in configs:
        if config["name"] not in known:
            link.api(f"STREAM.CREATE.{config['name']}", **config, num_replicas=settings.replicas)
        elif "max_bytes" in config:
            found = link.api(f"STREAM.INFO.{config['name']}")["config"]
            if found["max_bytes"] != config["max_bytes"]:
                link.api(f"STREAM.UPDATE.{config['name']}", **found | bounded)


def trim(link: Link, stream: str, last: int) -> None:
    """Delete the messages up to this one."""
    if last > 0:
        link.api(f"STREAM.PURGE.{stream}", seq=last + 1)


class Message(NamedTuple):
    number: int  # in its stream, from 1
    subject: str
    arrived: float  # by the server's clock
    data: bytes


class Reader:
    """A pull consumer of its own, made anew from `position` whenever a delivery is in doubt."""

    def __init__(self, stream: str, position: int) -> None:
        self.stream, self.position = stream, position  # of the last message read
        self._consumer, self._delivered = "", 0

    async def pull(self, client: Client) -> list[Message]:
        """What is there now, up to a few megabytes."""
        consumer, self._consumer = self._consumer or await self._create(client), ""
        inbox, request = (
            client.new_inbox(),
            {"batch": _MOST_MESSAGES, "max_bytes": _MOST_BYTES, "no_wait": True},
        )
        replies = await client.subscribe(inbox)
        try:
            subject = f"$JS.API.CONSUMER.MSG.NEXT.{self.stream}.{consumer}"
            await client.publish(subject, json.dumps(request).encode(), inbox)
            messages = await self._receive(replies)
        finally:
            if client.is_connected:
                await replies.unsubscribe()
        self._consumer, self.position = consumer, messages[-1].number if messages else self.position
        return messages

    async def _create(self, client: Client) -> str:
        config = {
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": self.position + 1,
            "ack_policy": "none",
            "num_replicas": 1,
            "mem_storage": True,
            "inactive_threshold": _IDLE_NANOSECONDS,
        }
        made = await api(client, f"CONSUMER.CREATE.{self.stream}", stream_name=self.stream, config=config)
        self._delivered = 0
        return str(made["name"])

    async def _receive(self, replies: Subscription) -> list[Message]:
        messages: list[Message] = []
        while len(messages) < _MOST_MESSAGES:
            try:
                reply = await replies.next_msg(TIMEOUT)
            except asyncio.CancelledError:  # the library's way to say that the connection has closed
                raise LinkError("the connection was lost") from None
            if not reply.reply:  # the server's own word; a sender can forge headers, but not this
                status = reply.headers or {}
                if status.get("Status") in ("404", "408") or "MaxBytes" in status.get("Description", ""):
                    break
                raise LinkError(f"reading {self.stream} was interrupted")
            messages += self._accept(reply)
        return messages

    def _accept(self, reply: Msg) -> list[Message]:
        about, self._delivered = reply.metadata, self._delivered + 1
        if about.sequence.consumer != self._delivered:
            raise LinkError(f"a message of {self.stream} went astray, and is asked for again")
        # A replica that lags may start before the place that was asked for.
        message = Message(about.sequence.stream, reply.subject, about.timestamp.timestamp(), reply.data)
        return [message] if message.number > self.position else []
