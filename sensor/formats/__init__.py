"""Decoders: bytes in, batches of queries out.

    capture/       pcap and pcapng, and the packets in them or from the tap
    dnstap/        protobuf messages in Frame Streams
    logs/          the plain table, and the text logs of resolvers and sensors
    payloads       the table of messages that both captures and dnstap fill
    exchanges      that table as queries and strays, by way of `dns_message` and `spare_bytes`
    byte_runs      fast copies and hashes for those kernels
    pairing        the queries that wait for their responses

No decoder opens a file or a socket. `sensor.sources` does that, and passes on a stream or chunks of
bytes, so one decoder serves both a replayed file and a live source. All decoders keep these rules:

- The queries are the same wherever the bytes are cut into chunks.
- A record that gives no query is counted in the `Tally`, under a reason that a user can read.
- Damage costs only the records that it touches, unless the next record can't be found.
- Memory is bounded, whatever the input claims about its own lengths.
- Attackers write the input, so a kernel that indexes it checks bounds (`checked_kernel`).
"""
