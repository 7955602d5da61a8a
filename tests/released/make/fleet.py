"""What the release's sensor and worker keep and send."""

import io

from operation import LOG
from story import at, loud, strays

from exfilwatch.appliance.fleet import splitting, streams
from exfilwatch.appliance.fleet.partition import Partition
from exfilwatch.appliance.fleet.settings import FleetSettings
from exfilwatch.appliance.fleet.spool import Spool
from exfilwatch.appliance.service import checkpoint
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.columns import HISTORY_FEATURES
from exfilwatch.sensor.follow import Follower


def batch_contents(batch):
    queries = [
        [query.ts, query.client, query.qname, query.qtype, query.server] for query in batch.to_queries()
    ]
    packets = [
        [ts, hosts.to_text(client, batch.aliases), hosts.to_text(server, batch.aliases), size]
        for ts, client, server, size in batch.strays.tolist()
    ]
    return {"queries": queries, "strays": packets}


def report_contents(report):
    return batch_contents(report.batch) | {
        "last": report.last,
        "scored": report.messages["counts"][:, 0].tolist(),
        "scores": report.rows["score"].tolist(),
        "history": dict(zip(HISTORY_FEATURES, report.rows["history"].T.tolist(), strict=True)),
    }


def make_fleet(folder, model):
    """A sensor spools four batches. A worker scores three, and the fourth waits in the stream."""
    start = at(10, 21)
    odd = [Query(start + 30, "laptop-7", "caf\\195\\169.example.org", 28, "resolver-2")]
    odd.append(Query(start + 31, "2001:db8::5", "www.example.org", 0))
    batches = [
        Batch.from_queries(loud("branch.com", "10.1.0.5", start)),
        Batch.from_queries(odd).with_strays(strays("10.1.0.6", start + 32, 3)),
        Batch.join([]).with_strays(strays("10.1.0.6", start + 35, 2)),
        Batch.from_queries(loud("branch.com", "10.1.0.5", start + 40, 3)),
    ]
    follower = Follower(LOG)
    follower.poll(1)
    follower.close()
    bookmarks = {str(LOG): [follower.position, 0.0]}
    (folder / "spool").mkdir(parents=True)
    (folder / "messages").mkdir()
    spool = Spool(folder / "spool", 1 << 20)
    subject = streams.queries_subject("branch", 0, 1)
    arrived = start + 60
    messages = []
    for number, batch in enumerate(batches, 1):
        spool.add(batch, bookmarks)
        [data] = splitting.messages(batch, 1, "sender", number)[0]
        (folder / "messages" / f"{number}.message").write_bytes(data)
        messages.append(streams.Message(number, subject, arrived, data))
    partition = Partition(model, FleetSettings(partitions=1))
    report = partition.score(messages[:-1], model)
    [piece] = report.to_pieces()
    (folder / "worker.report").write_bytes(piece)
    buffer = io.BytesIO()
    checkpoint.pack(buffer, partition.snapshot())
    (folder / "partition.zip").write_bytes(buffer.getvalue())
    return {
        "batches": [batch_contents(batch) for batch in batches],
        "bookmarks": bookmarks,
        "subject": subject,
        "arrived": arrived,
        "report": report_contents(report),
        "next_report": report_contents(partition.score(messages[-1:], model)),
    }
