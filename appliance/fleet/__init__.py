"""Many sites, one model. The pipeline's two stages run on different machines, joined by NATS JetStream.

    sensor      reads a site's sources, spools the queries, and publishes them in partitions by domain
    worker      stage one: scores its share of the partitions, and reports the queries that matter
    hub         stage two: the ordinary service, with the workers' reports as its input
    transport   the connection, the streams, the form of messages, heartbeats and saved checkpoints
    settings    the `[fleet]` table

A score needs only the traffic of one domain, which is why a partition can be scored by itself. Rules
that look across domains, such as one client's rotation, run in the hub.

Nothing is acknowledged message by message, since a score depends on all the queries before it. A
checkpoint holds its place in the stream, and whoever takes over reads on from there. Every query in
a report names its message, and the hub ignores those that it has had. So two workers on one
partition waste work and do no harm.
"""

from importlib.util import find_spec

from exfilwatch.sensor.errors import InputError


def require_extra() -> None:
    if not find_spec("nats"):
        raise InputError("a fleet needs two more libraries: pip install 'exfilwatch[fleet]'")
