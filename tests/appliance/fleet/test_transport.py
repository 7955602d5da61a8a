"""Streams and saved checkpoints, on the NATS of Debian 12 and of Debian 13."""

from contextlib import closing
from functools import partial

import pytest

from exfilwatch.appliance.fleet.transport import object_store, streams
from exfilwatch.appliance.fleet.transport.link import Link, LinkError, store
from exfilwatch.sensor.errors import InputError
from support.fleet import link_settings
from support.fleet_servers import nats_cluster, newer_nats, pulled, succeeds, wait

pytestmark = pytest.mark.system

STREAM = streams.queries(0)
SMALL = {"partitions": 1, "stream_megabytes": 16}


@pytest.fixture(scope="module", params=["2.9", "2.10"])
def nats(request, tmp_path_factory):
    server = newer_nats() if request.param == "2.10" else None
    with nats_cluster(tmp_path_factory.mktemp("transport") / "nats", server) as cluster:
        assert f"Version:  {request.param}." in cluster.log()
        yield cluster


@pytest.fixture(scope="module")
def link(nats):
    with closing(Link(link_settings(nats, "fleet", **SMALL))) as made:
        wait(lambda: succeeds(streams.create, made), "the streams")
        yield made


def send(link, data, message_id=""):
    subject = streams.queries_subject("paris", 0, 1)
    link.call(partial(store, subject=subject, data=data, message_id=message_id))


def make_anew(link):
    link.jetstream(lambda context: context.delete_stream(STREAM))
    wait(lambda: succeeds(streams.create, link), "the stream")
    return streams.epoch_of(streams.info(link, STREAM))


def test_a_full_stream_refuses_every_retry_until_it_has_room(link):
    epoch = make_anew(link)
    data = bytes(900_000)
    stored = 0
    while succeeds(send, link, data, f"batch-{stored}"):
        stored += 1
    for _ in range(3):
        with pytest.raises(LinkError, match="maximum bytes"):
            send(link, data, f"batch-{stored}")
    assert streams.info(link, STREAM).state.messages == stored
    streams.trim(link, STREAM, epoch, stored)
    wait(lambda: succeeds(send, link, data, f"batch-{stored}"), "room")
    assert streams.info(link, STREAM).state.messages == 1


def test_a_stream_that_is_made_anew_is_read_from_its_start_and_not_trimmed(link):
    old_epoch = make_anew(link)
    for _ in range(5):
        send(link, b"old")
    running = streams.Reader(STREAM, 0)
    assert len(pulled(link, running, 5)) == 5
    restored = streams.Reader(STREAM, running.position, running.epoch)
    make_anew(link)
    for _ in range(6):
        send(link, b"new")
    streams.trim(link, STREAM, old_epoch, 5)
    assert not succeeds(link.call, running.pull)  # its consumer went with the stream
    for reader in (running, restored):
        assert [message.data for message in pulled(link, reader, 6)] == [b"new"] * 6


def test_streams_that_nats_has_no_room_for_are_refused_with_their_size(nats, link):
    settings = link_settings(nats, "fleet", partitions=1, stream_megabytes=1 << 30)
    link.jetstream(lambda context: context.delete_stream(streams.reports(0)))
    with closing(Link(settings)) as other, pytest.raises(InputError, match="2,147,483,648 MiB"):
        streams.create(other)
    wait(lambda: succeeds(streams.create, link), "the streams")


def test_a_deposed_hub_cannot_save_over_its_successor(link):
    object_store.put(link, "late", b"first", (1,))
    object_store.put(link, "late", b"successor", (2,))
    with pytest.raises(LinkError, match="a later one"):
        object_store.put(link, "late", b"deposed", (1,))
    assert object_store.get(link, "late") == b"successor"


class Frozen:
    """A link that lets others act just before its first write."""

    def __init__(self, link, meanwhile):
        self.jetstream = link.jetstream
        self._link = link
        self._waiting = [meanwhile]

    def call(self, job):
        if self._waiting:
            self._waiting.pop()()
        return self._link.call(job)


@pytest.mark.parametrize("earlier", [0, 2])
def test_nor_can_a_hub_that_was_frozen_while_it_saved(link, earlier):
    name = f"frozen{earlier}"

    def succeed():
        for _ in range(3):
            object_store.put(link, name, b"successor", (2,))

    for _ in range(earlier):
        object_store.put(link, name, b"first", (1,))
    with pytest.raises(LinkError, match="wrong last sequence"):
        object_store.put(Frozen(link, succeed), name, b"deposed", (1,))
    assert object_store.get(link, name) == b"successor"
    assert object_store.rank_of(link, name) == (2,)
