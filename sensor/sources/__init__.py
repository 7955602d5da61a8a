"""Where queries come from: the files, sockets and interfaces whose bytes `sensor.formats` decodes.

Recorded traffic is an iterator of batches:

    files      one file or pipe, gzipped or not, recognised by its content
    merge      several files or `folders` as one stream in time order; `spill` sets batches aside for it

Live traffic is a `base.Source`, which the service polls:

    follow     a growing table or log; `rotation` finds the log's rotated copies
    arrivals   a folder into which logs keep arriving
    pihole     Pi-hole's database, which `files` reads too
    pipe       a named pipe or standard input; `followed` chooses among these four by the path
    syslog     messages over UDP and TCP
    tap        a network interface, through AF_PACKET
    dnstap     resolvers that connect to the socket that `listen_address` binds

What is on disk can wait for its reader, so it loses nothing and resumes from a saved position. The others
can't wait: each has a bounded buffer, and counts in its `Tally` what didn't fit.
Sources pass times on as they were written. `sensor.clock` decides which times are wild.
"""
