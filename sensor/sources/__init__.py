"""Where queries come from: the files, sockets and interfaces whose bytes `sensor.formats` decodes.

Recorded traffic is an iterator of batches:

    files      one file or pipe, gzipped or not, recognised by its content
    merge      several files as one stream in time order; `spill` sets batches aside on disk for it

Live traffic is a `base.Source`, which the service polls:

    follow     a growing table or log; `rotation` finds the log's rotated copies
    tap        a network interface, through AF_PACKET
    dnstap     resolvers that connect to the socket that `listen_address` binds

A followed file can wait for its reader, so it loses nothing and resumes from a saved position. The tap
and dnstap can't wait: each has a bounded buffer, and counts in its `Tally` what didn't fit.
Sources pass times on as they were written. `sensor.clock` decides which times are wild.
"""
