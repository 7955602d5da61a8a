"""Names whose last label Unbound left out of its log, such as t.evil.???.

Only the label's length is known. It is not guessed from other names in the log, since a tunnel could
send those to have another owner's domain blocked. The analyst gives it.
"""

from exfilwatch.sensor import names

_UNKNOWN = b"?"

REFUSAL = (
    "Unbound left the last label out of its log; find it with `unbound-control dump_cache` or in a capture, "
    "and give it in the console or with --last-label"
)


def unknown_length(wire: bytes) -> int:
    """Of the last label; 0 if that is known."""
    labels = names.to_labels(wire)
    return len(labels[-1]) if labels and not labels[-1].strip(_UNKNOWN) else 0


def with_last_label(wire: bytes, label: bytes) -> bytes:
    return names.from_labels([*names.to_labels(wire)[:-1], label])
