"""What a site's settings say about detection."""

from collections.abc import Sequence
from dataclasses import dataclass

from exfilwatch.detector.evidence.allowlist import Allow, refuse_whole_forwarders, reputation_services


@dataclass(frozen=True)
class Policy:
    """By default, only the shipped reputation services are allowed."""

    allowed: Sequence[Allow] = tuple(reputation_services())
    forwarders: Sequence[str] = ()

    def __post_init__(self) -> None:
        refuse_whole_forwarders(self.allowed, self.forwarders)
