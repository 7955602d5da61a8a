"""What a fleet of the release leaves on a sensor's disk and in JetStream."""

import pytest

from exfilwatch.appliance.fleet.sensor.spool import Spool
from exfilwatch.appliance.fleet.settings import FleetSettings
from exfilwatch.appliance.fleet.transport.reports import COUNTS, Assembler
from exfilwatch.appliance.fleet.transport.streams import Message
from exfilwatch.appliance.fleet.worker.partition import Partition
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor import hosts
from exfilwatch.sensor.features.registry import HISTORY_FEATURES


def queries_of(batch):
    return [[query.ts, query.client, query.qname, query.qtype, query.server] for query in batch.to_queries()]


def strays_of(batch):
    found = []
    for stray in batch.strays:
        client = hosts.to_text(stray["client"], batch.aliases)
        server = hosts.to_text(stray["server"], batch.aliases)
        found.append([stray["ts"], client, server, stray["size"]])
    return found


def scored_of(report):
    return report.messages["counts"][:, COUNTS.index("scored")].tolist()


def assert_same_report(report, recorded):
    assert report.last == recorded["last"]
    assert scored_of(report) == recorded["scored"]
    assert queries_of(report.batch) == recorded["queries"]
    assert strays_of(report.batch) == recorded["strays"]
    assert report.rows["score"].tolist() == pytest.approx(recorded["scores"], abs=1e-6)
    for name, column in recorded["history"].items():
        found = report.rows["history"][:, HISTORY_FEATURES.index(name)]
        assert found.tolist() == pytest.approx(column, rel=1e-4), name


@pytest.fixture
def model(released):
    return Model.load(released / "first.model")


@pytest.fixture
def partition(released, model):
    data = (released / "fleet" / "partition.zip").read_bytes()
    return Partition.restore(data, model, FleetSettings(partitions=1))


@pytest.fixture
def messages(released, expected):
    """The sensor's, of which the partition has scored all but the last."""
    fleet = expected["fleet"]
    paths = sorted((released / "fleet" / "messages").iterdir())
    return [Message(int(path.stem), fleet["subject"], fleet["arrived"], path.read_bytes()) for path in paths]


def test_a_spool_gives_its_bookmarks_and_every_batch_in_order(released, expected):
    spool = Spool(released / "fleet" / "spool", 1 << 20)
    assert spool.bookmarks == expected["fleet"]["bookmarks"]
    assert len(spool) == len(expected["fleet"]["batches"])
    for recorded in expected["fleet"]["batches"]:
        _, batch = spool.oldest()
        assert queries_of(batch) == recorded["queries"]
        assert strays_of(batch) == recorded["strays"]
        spool.remove_oldest()


def test_a_partition_goes_on_with_its_position_and_history(partition, messages, model, expected):
    assert partition.position == messages[-2].number
    assert_same_report(partition.score(messages[-1:], model), expected["fleet"]["next_report"])


def test_a_partition_knows_a_message_that_is_sent_again(partition, messages, model):
    again = messages[0]._replace(number=messages[-1].number + 1)
    assert scored_of(partition.score([messages[-1], again], model)) == [3, 0]


def test_a_report_is_read_whole(released, expected):
    report = Assembler().add(1, (released / "fleet" / "worker.report").read_bytes())
    assert_same_report(report, expected["fleet"]["report"])
