"""Many sites, one model. The pipeline's two stages run apart, with JetStream between them.

    sensor     reads sources into a `spool`, and publishes them by `splitting` into partitions
    worker     stage one: each `partition` is scored, and by `choosing` cut down to `reports`
    hub        stage two: the service, whose `collector` reads the reports and does their `merging`,
               for `pooling`; a second hub waits on `standby`
    link       the connection; `streams` names what is on it, and `wire` is the form of messages
    beats      what each process says of itself every second; from these workers share the partitions
    saved      checkpoints and the model, kept in JetStream so that any process can take over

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
