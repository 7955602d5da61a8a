"""Tunnels that are known by their framing.

Each module has `read(names)`, which takes one client's names and returns a `Reading`: the payloads,
and the names that are not the tool's, which go on to the next reader.

A tool is named only when its own bookkeeping adds up, such as sequence numbers that follow each
other, or when a fixed part of its handshake is there. A tool that was seen but sent nothing gives
one payload without data, so that the case can still name the tool.

The formats are from each tool's own description: dnscat2's `doc/protocol.md` and
`doc/command_protocol.md`, iodine's `doc/proto_00000500.txt` and `doc/proto_00000502.txt`, and
dns2tcp's `packet.h` and `queue.c`.
"""
