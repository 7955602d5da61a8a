"""The fleet's streams and subjects, and reading a stream in order from a known place.

A stream that is made anew, as after NATS has lost its storage, numbers its messages from 1 again. So a
number means something only together with its stream's epoch: the time at which the hub made the stream.
"""

import asyncio
import json
import time
from functools import partial
from typing import NamedTuple

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy, DiscardPolicy, StreamConfig, StreamInfo
from nats.js.errors import APIError, NotFoundError

from exfilwatch.appliance.fleet.settings import FleetSettings
from exfilwatch.appliance.fleet.transport.link import TIMEOUT, Link, LinkError, jetstream
from exfilwatch.sensor.errors import InputError

SAVED = "EXFILWATCH_SAVED"

_EPOCH = "epoch "  # a stream's description, before the number
_MOST_MESSAGES = 512  # of one pull
_MOST_BYTES = 4 << 20  # of one pull
_IDLE_SECONDS = 30  # after which the server forgets a reader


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
    link.jetstream(partial(_create, link.settings))


async def _create(settings: FleetSettings, context: JetStreamContext) -> None:
    count = settings.partitions
    first = await _config_of(context, reports(0))
    if first and first.subjects and first.subjects != [reports_subject(0, count)]:
        fleets_count = first.subjects[0].rpartition(".")[2]
        raise InputError(f"setting fleet.partitions: this fleet has {fleets_count}, not {count}")
    if not await _config_of(context, SAVED):
        await context.add_stream(
            name=SAVED,
            subjects=["exfilwatch.saved.>"],
            max_msgs_per_subject=1,
            num_replicas=settings.replicas,
        )
    for partition in range(count):
        subjects = {
            reports(partition): reports_subject(partition, count),
            queries(partition): queries_subject("*", partition, count),
        }
        for name, subject in subjects.items():
            try:
                await _create_bounded(settings, context, name, subject)
            except APIError as error:
                if "insufficient" in (error.description or ""):
                    raise _lack_of_room(settings) from None
                raise


def _lack_of_room(settings: FleetSettings) -> InputError:
    """JetStream reserves all of a stream's size as it makes the stream."""
    megabytes = 2 * settings.partitions * settings.stream_megabytes
    return InputError(
        f"setting fleet.stream_megabytes: NATS lacks the {megabytes:,} MiB that the streams reserve on each "
        "server that has a copy; lower the setting, or give JetStream more storage"
    )


async def _create_bounded(
    settings: FleetSettings, context: JetStreamContext, name: str, subject: str
) -> None:
    size = settings.stream_megabytes << 20
    config = await _config_of(context, name)
    if not config:
        await context.add_stream(
            name=name,
            description=f"{_EPOCH}{time.time_ns()}",
            subjects=[subject],
            max_bytes=size,
            discard=DiscardPolicy.NEW,
            num_replicas=settings.replicas,
        )
    elif config.max_bytes != size:
        await context.update_stream(config, max_bytes=size)


async def _config_of(context: JetStreamContext, stream: str) -> StreamConfig | None:
    try:
        return (await context.stream_info(stream)).config
    except NotFoundError:
        return None


def info(link: Link, stream: str) -> StreamInfo:
    return link.jetstream(lambda context: context.stream_info(stream))


def epoch_of(stream: StreamInfo) -> int:
    """The streams of release 0.1.0 have the epoch 0."""
    number = (stream.config.description or "").removeprefix(_EPOCH)
    return int(number) if number.isdecimal() else 0


def trim(link: Link, stream: str, epoch: int, last: int) -> None:
    """Delete the messages up to this one, unless the stream is of another epoch."""
    if last > 0 and epoch_of(info(link, stream)) == epoch:
        link.jetstream(lambda context: context.purge_stream(stream, seq=last + 1))


class Message(NamedTuple):
    number: int  # in its stream, from 1
    subject: str
    arrived: float  # by the server's clock
    data: bytes
    epoch: int = 0  # of its stream


class Reader:
    """A pull consumer of its own, made anew from `position` whenever a delivery is in doubt.
    A stream of another epoch is read from its start.

    The pull itself is not nats-py's `fetch`, which can't be limited in bytes.
    """

    def __init__(self, stream: str, position: int, epoch: int = 0) -> None:
        self.stream = stream
        self.epoch = epoch
        self.position = position  # of the last message read
        self._consumer = ""
        self._delivered = 0

    async def pull(self, client: Client) -> list[Message]:
        """What is there now, up to a few megabytes."""
        consumer = self._consumer or await self._create(client)
        self._consumer = ""  # unless this pull ends well, the next makes a new consumer
        inbox = client.new_inbox()
        request = {"batch": _MOST_MESSAGES, "max_bytes": _MOST_BYTES, "no_wait": True}
        replies = await client.subscribe(inbox)
        try:
            subject = f"$JS.API.CONSUMER.MSG.NEXT.{self.stream}.{consumer}"
            await client.publish(subject, json.dumps(request).encode(), inbox)
            messages = await self._receive(replies)
        finally:
            if client.is_connected:
                await replies.unsubscribe()
        self._consumer = consumer
        if messages:
            self.position = messages[-1].number
        return messages

    async def _create(self, client: Client) -> str:
        epoch = epoch_of(await jetstream(client).stream_info(self.stream))
        if epoch != self.epoch:
            self.epoch = epoch
            self.position = 0
        config = ConsumerConfig(
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=self.position + 1,
            ack_policy=AckPolicy.NONE,
            num_replicas=1,
            mem_storage=True,
            inactive_threshold=_IDLE_SECONDS,
        )
        made = await jetstream(client).add_consumer(self.stream, config)
        self._delivered = 0
        return made.name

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
        about = reply.metadata
        self._delivered = self._delivered + 1
        if about.sequence.consumer != self._delivered:
            raise LinkError(f"a message of {self.stream} went astray, and is asked for again")
        # A replica that lags may start before the place that was asked for.
        arrived = about.timestamp.timestamp()
        message = Message(about.sequence.stream, reply.subject, arrived, reply.data, self.epoch)
        return [message] if message.number > self.position else []
