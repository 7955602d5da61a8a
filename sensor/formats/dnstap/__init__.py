"""dnstap: a resolver's own binary record of the DNS messages that it handles.

    bytes ─▶ frames ─▶ messages ─▶ exchanges ─▶ batch
               └─▶ replies to the handshake

`frames` is the reading end of Frame Streams. It checks each frame's length, follows the handshake, and
keeps an unfinished frame until the rest arrives. It does no I/O, so files and the listener in
`sources.dnstap` share it.

`messages` decodes many data frames in one call of a kernel. The kernel reads only the protobuf
fields that a query or response needs, and makes no Python object for a message. `hints` says what to
change on a server that sends no usable query.

A damaged message is counted and skipped. A damaged length ends the stream, since the next frame can't
be found.
"""
