"""The columns of the archive's files. docs/archive.md explains each to users."""

import pyarrow as pa

SCHEMA = pa.schema(
    [
        ("ts", pa.timestamp("us", "UTC")),
        ("client", pa.string()),
        ("server", pa.string()),
        ("name", pa.binary()),
        ("domain", pa.string()),  # always a suffix of the name; searches rely on that
        ("has_domain", pa.bool_()),
        ("qtype", pa.uint16()),
        ("rcode", pa.int8()),
        ("answer_bytes", pa.uint16()),
        ("process", pa.string()),
        ("score", pa.float32()),
        ("echo", pa.bool_()),
        ("relayed", pa.bool_()),
        ("address", pa.binary(16)),
        ("live", pa.bool_()),
        ("serial", pa.int64()),
        ("part", pa.uint8()),  # see `parts`
    ]
)

# Bytes that stand for themselves in the column `domain`. Any other is spelled \DDD, even a dot in a label.
PLAIN = frozenset(range(0x21, 0x7F)) - frozenset(b'"().;\\@$')
