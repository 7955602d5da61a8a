"""A worker: stage one of the pipeline, for a share of the partitions.

    worker           follows the hub's model, and takes and gives up partitions as workers come and go
    held_partition   how far one partition has been read, reported and saved
    partition        sensors' messages in, a report out, with no I/O
    report_filter    which scored queries the hub needs; the rest reach the hub only as counts

No process hands out the partitions. Every worker works out the same shares from the heartbeats that it
hears, and takes a partition once the last holder has given it up or has been silent for a lease.

A worker keeps nothing on its own disk. A partition's checkpoint is in JetStream, with its place in the
stream, and is taken only when every report up to that place has been sent.
"""
