"""Large values as compressed JSON."""

import json
import zlib
from collections.abc import Iterable
from typing import Any

from exfilwatch.detector.evidence.record import Evidence


def pack(value: Any) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode())


def unpack(data: bytes) -> Any:
    return json.loads(zlib.decompress(data))


def pack_evidence(evidence: Iterable[Evidence]) -> bytes:
    return pack([channel.to_dict() for channel in evidence])


def unpack_evidence(data: bytes) -> list[Evidence]:
    return [Evidence.from_dict(fields) for fields in unpack(data)]
