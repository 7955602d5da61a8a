"""One encoding inside another, as when a file is put in Base64 and then sent in hex."""

from exfilwatch.detector.payload.encodings import fitting
from exfilwatch.detector.payload.kinds import is_random, plausibility

DEEPEST = 3  # encodings inside the first
LEAST_INNER = 16  # characters
LEAST_OPAQUE = 150  # bytes; fewer random ones may be a token, which is better left as it was sent


def unwrap(data: bytes, outer: str) -> tuple[bytes, str]:
    """The data without any further encodings that cover all of it, and the names of all."""
    names = [outer]
    for _ in range(DEEPEST):
        text = data.translate(None, b"\r\n")
        parts = [part for part in text.split(b"=") if part]
        if len(text) < LEAST_INNER or not text.isascii() or b" " in text:
            break
        readings = [
            (b"".join(map(encoding.decode, parts)), encoding.name)
            for encoding in fitting(parts)
            if all(map(encoding.fits, parts))
        ]
        if not readings:
            break
        inner, name = max(readings, key=lambda reading: plausibility(reading[0]))
        # Lines of hashes or tokens decode to random bytes too, and are better left as text.
        opaque = len(inner) > LEAST_OPAQUE and b"\n" not in data.strip() and is_random(inner)
        if 2 * plausibility(inner) < len(inner) and not opaque:
            break
        data = inner
        names.append(name)
    return data, ", then ".join(names)
