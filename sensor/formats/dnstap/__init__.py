"""dnstap: protobuf messages (`messages`) in Frame Streams (`frames`), from a file or a `listener`."""
