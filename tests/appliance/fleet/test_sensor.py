"""What a sensor's credentials allow under the shipped configuration, and what it does with no link."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial

import pytest

from exfilwatch.appliance.fleet.sensor.sensor import Sensor, _source_state
from exfilwatch.appliance.fleet.sensor.spool import Spool
from exfilwatch.appliance.fleet.transport import streams
from exfilwatch.appliance.fleet.transport.link import Link, LinkError, store
from exfilwatch.appliance.service.sources import Feed
from exfilwatch.appliance.settings import Settings
from exfilwatch.detector.drift.diagnosis.quality import NO_ROOM
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.tally import Tally
from support.fleet import PARTITIONS, link_settings
from support.fleet_servers import PASSWORDS, certify, nats_cluster, pulled, succeeds, wait
from support.fleet_traffic import traffic
from support.resolvers import free_port

STREAM = streams.queries(0)


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    with nats_cluster(tmp_path_factory.mktemp("sensor") / "nats") as cluster:
        yield cluster


@pytest.fixture(scope="module")
def inside(nats):
    with closing(Link(link_settings(nats, "fleet"))) as link:
        wait(lambda: succeeds(streams.create, link), "the streams")
        yield link


@pytest.fixture
def paris(nats, inside):
    with closing(Link(link_settings(nats, "paris"))) as link:
        wait(lambda: succeeds(publish, link, "paris"), "a first message")
        yield link


def publish(link, site, partitions=PARTITIONS):
    link.call(partial(store, subject=streams.queries_subject(site, 0, partitions), data=b"x"))


def stored(link):
    return streams.info(link, STREAM).state.messages


@pytest.mark.parametrize(
    "subject", [streams.queries_subject("oslo", 0, PARTITIONS), f"$JS.API.STREAM.MSG.GET.{STREAM}"]
)
@pytest.mark.system
def test_a_sensor_publishes_only_as_its_site(paris, inside, subject):
    before = stored(inside)
    with pytest.raises(LinkError, match="permissions violation"):
        paris.call(lambda client: client.request(subject, json.dumps({"seq": 1}).encode(), 1))
    assert stored(inside) == before > 0


@pytest.mark.system
def test_a_sensor_hears_nothing_of_others(nats, inside):
    heard = []
    with (
        closing(Link(link_settings(nats, "paris"))) as link,
        closing(Link(link_settings(nats, "oslo"))) as oslo,
    ):
        for subject in (">", "exfilwatch.>", "_INBOX.>"):
            link.listen(subject, lambda _, data: heard.append(data))
        link.say("exfilwatch.site.paris.beat", b"")
        wait(lambda: succeeds(publish, oslo, "oslo"), "a message")
        messages = pulled(inside, streams.Reader(STREAM, 0), stored(inside))
        assert streams.site_of(messages[-1].subject) == "oslo"
        publish(link, "paris")
        wait(lambda: heard, "its own receipt")
    assert [json.loads(data)["seq"] for data in heard] == [stored(inside)]


@pytest.mark.system
def test_a_receipt_cannot_be_sent_into_the_fleet(paris, inside):
    before = stored(inside)
    own = streams.queries_subject("paris", 0, PARTITIONS)

    async def with_receipts_elsewhere(client):
        for elsewhere in (streams.queries_subject("oslo", 0, PARTITIONS), f"$JS.API.STREAM.PURGE.{STREAM}"):
            await client.publish(own, b"x", elsewhere)
        await asyncio.sleep(1)

    paris.call(with_receipts_elsewhere)
    publish(paris, "paris")
    assert stored(inside) == before + 3


@pytest.mark.system
def test_another_count_of_partitions_is_refused(nats, paris):
    with pytest.raises(LinkError, match=r"fleet\.partitions"):
        publish(paris, "paris", PARTITIONS + 1)
    with (
        closing(Link(link_settings(nats, "fleet", partitions=2))) as link,
        pytest.raises(InputError, match="has 4"),
    ):
        streams.create(link)


@pytest.mark.system
def test_streams_take_a_new_size_and_keep_their_messages(nats, paris, inside):
    before = streams.info(inside, STREAM)
    with closing(Link(link_settings(nats, "fleet", stream_megabytes=32))) as link:
        streams.create(link)
    after = streams.info(inside, STREAM)
    assert after.config == before.config.evolve(max_bytes=32 << 20)
    assert after.config.discard == "new"
    assert after.config.num_replicas == 3
    assert after.state.messages == before.state.messages


@pytest.mark.system
def test_a_wrong_password_or_certificate_or_no_tls_is_refused(nats, tmp_path):
    wrong = {
        "check fleet.user and fleet.password": {"password": PASSWORDS["oslo"]},
        "check fleet.ca_file": {"ca_file": certify(tmp_path)},
    }
    for cause, change in wrong.items():
        with pytest.raises(LinkError, match=cause):
            publish(Link(link_settings(nats, "paris", **change)), "paris")
    with socket.create_connection(nats.servers[0].split(":")) as plain:
        assert json.loads(plain.makefile().readline().removeprefix("INFO"))["tls_required"]


@pytest.mark.parametrize("wrong", [{"site": "oslo"}, {"site": "paris", "password": "x"}])
@pytest.mark.system
def test_files_are_not_spooled_with_wrong_credentials(nats, tmp_path, wrong):
    with Sensor(tmp_path, Settings(fleet=link_settings(nats, "paris", **wrong))) as sensor:
        with pytest.raises(InputError, match=r"check fleet\.user"):
            sensor.send([traffic()], Tally())
        assert not sensor.spool.queries


class Flood:
    """A source that can't wait."""

    name = "flood"

    def __init__(self):
        self.tally = Tally()

    def poll(self, timeout):
        if self.tally.queries >= 100_000:
            return None
        self.tally.queries += 5000
        return traffic().slice(0, 5000)

    def close(self):
        pass


def test_the_spool_is_bounded_and_counts_what_it_drops(tmp_path, monkeypatch):
    monkeypatch.setattr("exfilwatch.appliance.fleet.sensor.sensor._DRAIN", 0.1)  # there is no link
    fleet = {"servers": [f"127.0.0.1:{free_port()}"], "site": "paris", "spool_megabytes": 1}
    with Sensor(tmp_path, Settings(fleet=fleet)) as sensor:
        sensor.feeds.append(Feed(Flood(), threading.Event(), False))
        thread = threading.Thread(target=sensor.watch)
        thread.start()
        try:
            wait(lambda: sensor.spool.queries + sensor.lost[NO_ROOM] == 100_000, "every query to be counted")
        finally:
            sensor.stop()
            thread.join()
    assert 0 < sensor.spool.queries < 80_000
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 7 << 20


def test_a_logs_first_position_is_saved_before_any_query(tmp_path, monkeypatch):
    monkeypatch.setattr(Link, "say", lambda *_: None)
    log = tmp_path / "dns.csv"
    log.touch()
    fleet = {"servers": [f"127.0.0.1:{free_port()}"], "site": "paris"}
    with Sensor(tmp_path / "state", Settings(fleet=fleet, follow=[log])) as sensor:
        sensor.open_sources()
    position, _ = Spool(tmp_path / "state", 1 << 20).bookmarks[str(log)]
    assert position["place"][0] == log.stat().st_ino


def test_a_sources_problem_goes_to_the_hub():
    assert _source_state("dns.log", Tally(problem="lines are lost")).failure == "lines are lost"


@pytest.mark.parametrize("command", [["worker"], ["sensor", "--state", "x"], ["run", "--state", "x"]])
@pytest.mark.process
def test_without_the_extra_a_command_says_what_to_install(command, tmp_path):
    script = "import sys; sys.modules['nats'] = None; from exfilwatch.appliance.cli.main import main; main()"
    (tmp_path / "a.toml").write_text("fleet.servers = ['127.0.0.1:1']")
    arguments = [sys.executable, "-P", "-c", script, *command, "--config", "a.toml"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.endswith("pip install 'exfilwatch[fleet]'\n")
